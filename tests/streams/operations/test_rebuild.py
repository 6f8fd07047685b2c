from tests.faults.traffic import Traffic
from tests.streams.operations import launcher
from tests.streams.operations.support import claim, drain, launch, run, run_and_kill, some_events, verify
from tests.workers import eventually
from turnfold.schemas.codec import CODECS
from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.streams.kafka.control import read_control
from turnfold.streams.kafka.reading import read_topic
from turnfold.streams.kafka.topics import existing_topics
from turnfold.streams.operations import rebuild
from turnfold.tables.ranking import Ranking

REVERSED = DEFAULT_AUTHORITIES[::-1]
REBUILD = ("rebuild", "--authorities", ",".join(REVERSED), "--yes")


def read(pipeline, name, generation):
    runs = read_topic(pipeline.cluster, pipeline.cluster.topic(name, generation))
    return CODECS[name].decode([record.value() for _, records in runs for record in records])


def watermarks(records):
    return {record.conversation_id: record.seq for record in records}


def test_under_traffic_and_through_kills_it_gives_each_record_of_a_replay_once(pipeline):
    cluster = pipeline.cluster
    pipeline.worker().ready()
    pipeline.send([*some_events(5000, seed=7), *some_events(5000, "sessions", seed=8)])
    with Traffic(cluster).flowing(1000):
        drain(pipeline)
        run_and_kill(pipeline, "commit", *REBUILD)
        assert 0 < sum(watermarks(read(pipeline, "conversations", 1)).values()) < 9000
        run_and_kill(pipeline, "records", "rebuild", "--yes")
        assert "other rules is unfinished" in run(pipeline, "rebuild", "--authorities", "human", status=2)
        run_and_kill(pipeline, "order", "rebuild", "--yes")
        assert "already in force" in run(pipeline, "rebuild", "--abandon", "--yes", status=2)
        assert "generation 1 is in force" in run(pipeline, "rebuild", "--yes")

    control = read_control(cluster)
    assert (control.rebuild, control.generation.number, control.generation.authorities) == (None, 1, REVERSED)
    verify(pipeline)
    old, new = read(pipeline, "state", 0), read(pipeline, "state", 1)
    assert {record.reducer_version for record in old} == {Ranking().reducer_version}
    assert {record.reducer_version for record in new} == {Ranking(REVERSED).reducer_version}
    assert len({(record.conversation_id, record.seq) for record in new}) == len(new)
    # The old topics were served at least as far as the command folded.
    positions = control.generation.log_positions
    folded = sum(record.offset() < positions[record.partition()] for record in pipeline.records("log"))
    assert sum(watermarks(read(pipeline, "conversations", 0)).values()) >= folded


def test_the_workers_fold_what_was_logged_between_the_last_pass_and_the_switch(pipeline, monkeypatch):
    events = [
        event
        for pair in zip(some_events(600), some_events(600, "sessions", 2), strict=True)
        for event in pair
    ]
    pipeline.worker()
    pipeline.send(events[:400])
    drain(pipeline)
    write_control = rebuild.write_control

    def late(cluster, *settings, **options):
        if settings and getattr(settings[0], "log_positions", None):
            pipeline.send(events[400:800])
            drain(pipeline)
        return write_control(cluster, *settings, **options)

    monkeypatch.setattr(rebuild, "write_control", late)
    run(pipeline, *REBUILD)

    at_the_switch = watermarks(pipeline.read("log"))
    assert watermarks(read(pipeline, "conversations", 1)) == at_the_switch
    pipeline.send(events[800:])
    verify(pipeline)
    assert watermarks(read(pipeline, "conversations", 0)) == at_the_switch


def test_a_worker_of_a_later_release_stands_by_and_takes_over_at_the_switch(pipeline):
    later = {launcher.RULES_VERSION: "99"}
    old, new = pipeline.worker(), pipeline.worker(name="new", env=later, command=launcher.COMMAND)
    pipeline.send([claim("c", "e1")])
    drain(pipeline)
    assert (old.metric("turnfold_standby"), new.metric("turnfold_standby")) == (0, 1)

    result = launch(pipeline, later, "rebuild", "--yes")
    pipeline.send([claim("c", "e2", "merged", observed_at=2000)])
    drain(pipeline)

    assert result.returncode == 0, result.stderr
    assert "Start workers of this release first" in result.stdout
    eventually(lambda: (old.metric("turnfold_standby"), new.metric("turnfold_standby")) == (1, 0))
    changes = [(change.after, change.reducer_version[:3]) for change in read(pipeline, "state", 1)]
    assert changes == [(("open",), "99-"), (("merged",), "99-")]


def test_an_abandoned_rebuild_leaves_nothing_and_the_next_needs_no_worker(pipeline):
    worker = pipeline.worker()
    pipeline.send(some_events(500))
    drain(pipeline)
    worker.stop()
    topics = existing_topics(pipeline.cluster)
    run_and_kill(pipeline, "commit", *REBUILD)

    run(pipeline, "rebuild", "--abandon", "--yes")

    eventually(lambda: existing_topics(pipeline.cluster) == topics)
    assert "no unfinished rebuild" in run(pipeline, "rebuild", "--abandon", "--yes", status=2)
    run(pipeline, *REBUILD)
    assert watermarks(read(pipeline, "conversations", 1)) == watermarks(pipeline.read("log"))
    verify(pipeline)
