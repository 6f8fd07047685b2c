import pyarrow.parquet

from tests.streams.operations.support import claim, drain, run, run_and_kill, set_configs, verify
from tests.workers import eventually
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.topics import team_topics
from turnfold.streams.operations.kept import kept_topics
from turnfold.tables.store import Store

APP = ("--app", "tests.streams.operations.apps")
COMPACT_AT_ONCE = {
    "segment.ms": "200",
    "min.compaction.lag.ms": "0",
    "max.compaction.lag.ms": "200",
    "delete.retention.ms": "0",
    "file.delete.delay.ms": "0",
}
# No letter repeats or occurs near them, so lz4 finds no match that would hide one from a search of the files.
SECRET, KEPT = "QWZXJKVBGFHM", "YUPLRSTNDCAE"


def holds(folder, marker):
    try:
        return any(marker.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    except FileNotFoundError:  # A compaction is under way.
        return True


def conversation(name, marker):
    """Puts the marker into keys and values of every output but `conversations`."""
    subject = {"type": "pull_request", "id": marker}
    prompt = {"conversation_id": name, "message_id": marker}
    reply = {"conversation_id": name, "message_id": f"{marker}-reply"}
    return [
        claim(name, "e1", "open", subject=subject, text=marker),
        claim(name, "e2", "closed", subject=subject),
        {**prompt, "event_id": "e3", "type": "message", "role": "user"},
        {**prompt, "event_id": "e4", "type": "part", "part_id": "p", "part_type": "text", "text": marker},
        {
            **reply,
            "event_id": "e5",
            "type": "message",
            "role": "assistant",
            "parent_id": marker,
            "finish": "stop",
            "completed_at": 2000,
        },
    ]


def exported(pipeline):
    run(pipeline, "export", pipeline.folder / "export", "--processes", 1)
    files = (pipeline.folder / "export").rglob("*.parquet")
    return str([pyarrow.parquet.read_table(path).to_pylist() for path in files])


def test_after_compaction_nothing_of_it_is_left_and_its_events_stay_out(pipeline, kafka):
    cluster = pipeline.cluster
    away = pipeline.worker(*APP, name="away")
    # One id starts with the other, and both are in the same partitions.
    neighbour = next(
        n
        for n in map("c{}".format, range(99))
        if read_control(cluster).shard_of(n) == read_control(cluster).shard_of("c")
    )
    pipeline.send([*conversation("c", SECRET), *conversation(neighbour, KEPT)])
    drain(pipeline)
    away.stop()
    run(pipeline, "rebuild", "--yes")
    owner = pipeline.worker(*APP, name="owner").ready()
    topics = [each.topic for each in kept_topics(cluster)]

    def topics_with(marker):
        return {t for t in topics if any(holds(path, marker) for path in kafka.data_dir().glob(f"{t}-*"))}

    with_text = {topic for topic in topics if ".conversations" not in topic}
    assert len(with_text) == 1 + 2 * 5 + 2
    assert topics_with(SECRET) == with_text
    assert SECRET in exported(pipeline)
    assert holds(away.state_dir, SECRET)
    eventually(lambda: holds(owner.state_dir, SECRET))

    run_and_kill(pipeline, "order", "erase", "c", "--yes")
    run_and_kill(pipeline, "tombstones", "erase", "c", "--yes")
    assert "partly erased" in run(pipeline, "erase", "c", input="y\n")

    assert read_control(cluster).erasures["c"].finished
    assert not holds(owner.state_dir, SECRET)
    assert SECRET not in (export := exported(pipeline))
    assert KEPT in export
    assert {r.key(): r.value() is None for r in pipeline.records("conversations")} == {
        b"c": True,
        neighbour.encode(): False,
    }
    pipeline.send([*conversation("c", SECRET), claim("c", "bad", authority=SECRET)])
    verify(pipeline)
    assert owner.metric('turnfold_events_total{fate="erased"}') == 6
    assert pipeline.read("dead-letters") == []
    returned = pipeline.worker(*APP, name="away")

    set_configs(cluster, topics, COMPACT_AT_ONCE)
    eventually(lambda: run(pipeline, "erase", "--sweep") and not topics_with(SECRET))
    eventually(lambda: topics_with(KEPT) == with_text)  # The cleaner may be swapping a file.
    returned.ready().stop()
    assert (holds(returned.state_dir, SECRET), holds(returned.state_dir, KEPT)) == (False, True)
    verify(pipeline)


def test_with_no_worker_it_needs_no_acknowledgement_and_is_safe_to_repeat(pipeline):
    assert "NOT in the log" in run(pipeline, "erase", "a", "b", "--yes")
    assert "already erased" in run(pipeline, "erase", "a", "--yes")
    assert "is no conversation id" in run(pipeline, "erase", "", "--yes", status=2)

    assert {name: e.finished for name, e in read_control(pipeline.cluster).erasures.items()} == {
        "a": True,
        "b": True,
    }


def test_a_key_that_began_a_file_leaves_the_manifest_too(tmp_path):
    store = Store(tmp_path, 4 << 20, 4 << 20)
    store.put_rows(0, "texts", {("c", "texts", SECRET.encode()): b"1"}, 1)
    store.close()
    store = Store(tmp_path, 4 << 20, 4 << 20)
    assert any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("MANIFEST*"))

    store.erase(0, "c")

    assert not holds(tmp_path, SECRET)
    store.close()


def test_a_pipeline_whose_prefix_looks_like_a_team_topic_is_left_alone(pipeline):
    ours, theirs = (pipeline.cluster.topic(name) for name in ("table.texts", "app.state"))

    assert list(team_topics(pipeline.cluster, [ours, theirs, pipeline.cluster.topic("app.log")])) == [ours]
