"""Brings new rules or authorities to a running pipeline, as the next generation of its outputs."""

from confluent_kafka import KafkaError, KafkaException

from turnfold.schemas.control import Generation, Rebuild
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control, read_control, write_control
from turnfold.streams.kafka.group import read_workers
from turnfold.streams.kafka.log_copy import scratch_store
from turnfold.streams.kafka.topics import create_generation, existing_topics
from turnfold.streams.kafka.transactions import TransactionalProducer
from turnfold.streams.operations.orders import refuse_during
from turnfold.streams.operations.refolding import Refolding, generation_topics, rebuild_id
from turnfold.streams.operations.waiting import Watcher, persist, wait_for_acknowledgements
from turnfold.tables.ranking import Ranking

SHORT_TAIL_ENTRIES = 20_000
"""The workers fold what is left in one transaction each, while their events wait."""


def plan_rebuild(control: Control, authorities: tuple[str, ...] | None = None) -> Rebuild:
    """The unfinished rebuild if there is one, else the next. Raises if it cannot be done now."""
    ranking = Ranking(authorities or (control.rebuild or control.generation).authorities)
    if control.rebuild is None:
        refuse_during(control, "growth", "erasure")
        return Rebuild(control.generation.number + 1, ranking.authorities, ranking.reducer_version)
    if control.rebuild.reducer_version != ranking.reducer_version:
        way_out = "" if _has_switched(control) else ", or run `turnfold rebuild --abandon`"
        raise TurnfoldError(
            f"a rebuild to other rules is unfinished ({control.rebuild.reducer_version}, authorities "
            f"{','.join(control.rebuild.authorities)}); finish it from its own release{way_out}"
        )
    return control.rebuild


def rebuild(cluster: Cluster, order: Rebuild, watcher: Watcher | None = None) -> None:
    """Starts it or goes on with it, and returns when the new generation lacks nothing."""
    watcher, control, group = watcher or Watcher(), read_control(cluster), rebuild_id(cluster)
    if plan_rebuild(control, order.authorities) != order:
        raise TurnfoldError("another rebuild has ended in the meantime; see `turnfold status`")
    # Without its ACL, reading the group's offsets would only time out. This call names the cause.
    persist(lambda: cluster.describe_group(group), watcher)
    if control.rebuild is None:
        _place(cluster, control, order, watcher)
    if not _has_switched(control):
        watcher.step(f"folding the log into generation {order.number}")
        persist(lambda: _fold_and_switch(cluster, order, watcher), watcher)
    watcher.step("switching the workers")
    control = persist(lambda: read_control(cluster), watcher)
    ends = dict(enumerate(control.generation.log_positions))
    wait_for_acknowledgements(
        cluster,
        control.position,
        range(control.layout.partitions),
        watcher,
        done_without_workers=lambda: cluster.ends(cluster.topic("log")) == ends,
    )
    # Only now may shards move, or another generation follow: no partition owes this one anything.
    persist(lambda: _end(cluster, order), watcher)


def _has_switched(control: Control) -> bool:
    return control.rebuild is not None and control.rebuild.number == control.generation.number


def _place(cluster: Cluster, control: Control, order: Rebuild, watcher: Watcher) -> None:
    """Kafka has no compare-and-set, so it looks again for an order that was placed at the same moment."""
    for report in create_generation(cluster, control.layout, order.number):
        if report.partitions < control.layout.output_partitions:
            raise TurnfoldError(f"{report.topic} exists with too few partitions; delete it, or add the rest")
    persist(lambda: write_control(cluster, order), watcher)
    control = persist(lambda: read_control(cluster), watcher)
    try:
        refuse_during(control, "growth", "erasure")
    except TurnfoldError:
        _end(cluster, order)
        raise


def _end(cluster: Cluster, order: Rebuild) -> None:
    if read_control(cluster).rebuild == order:
        write_control(cluster, end_rebuild=True)


def _fold_and_switch(cluster: Cluster, order: Rebuild, watcher: Watcher) -> None:
    if _has_switched(control := _still_ordered(cluster, order)):
        return
    with scratch_store() as store:
        refolding = Refolding(cluster, control, order, store)
        tails = refolding.tails()
        while any(tails.values()):
            refolding.fold(tails, watcher)
            before, tails = sum(tails.values()), persist(refolding.tails, watcher)
            if (left := sum(tails.values())) <= SHORT_TAIL_ENTRIES and read_workers(cluster):
                break
            if left > max(before, SHORT_TAIL_ENTRIES):
                watcher.step(f"the log grows faster than it is folded: {left:,} entries behind")
        positions = tuple(offset for _, offset in sorted(refolding.positions.items()))
        if not _has_switched(_still_ordered(cluster, order)):
            write_control(
                cluster, Generation(order.number, order.authorities, order.reducer_version, positions)
            )


def _still_ordered(cluster: Cluster, order: Rebuild) -> Control:
    if (control := read_control(cluster)).rebuild != order:
        raise TurnfoldError("another command has finished or abandoned this rebuild; see `turnfold status`")
    return control


def plan_abandon(cluster: Cluster) -> list[str]:
    """The topics that `abandon` would delete. Raises if there is nothing to abandon, or it is too late."""
    control = read_control(cluster)
    if _has_switched(control):
        raise TurnfoldError(
            f"generation {control.generation.number} is already in force; finish with `turnfold rebuild`, "
            "then rebuild again to go back"
        )
    existing = existing_topics(cluster)
    topics = [name for name in generation_topics(cluster, control.generation.number + 1) if name in existing]
    if not (topics or control.rebuild):
        raise TurnfoldError("there is no unfinished rebuild")
    return topics


def abandon(cluster: Cluster) -> None:
    """Stops a rebuild that has not switched, even one that is running, and deletes what it wrote."""
    topics, in_force = plan_abandon(cluster), read_control(cluster).generation
    TransactionalProducer(cluster, rebuild_id(cluster), []).close()
    write_control(cluster, end_rebuild=True)
    if read_control(cluster).generation != in_force:
        raise TurnfoldError("the rebuild switched before it could be abandoned; rebuild again to go back")
    answers = cluster.admin.delete_topics(topics, request_timeout=6 * REQUEST_TIMEOUT_S) if topics else {}
    for answer in answers.values():
        try:
            answer.result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
