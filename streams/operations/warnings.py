"""What `status` warns of. Each warning is one line that says what to do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from confluent_kafka import KafkaException
from confluent_kafka.admin import TopicMetadata

from turnfold.schemas.control import Layout
from turnfold.schemas.fit import MESSAGE_BYTES_MAX
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, is_denied
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.topics import CONFIGS, REPLICAS, min_in_sync, read_configs, team_topics
from turnfold.streams.operations.growth import valid_counts
from turnfold.streams.operations.orders import unfinished_orders
from turnfold.streams.operations.waiting import NO_WORKER, named
from turnfold.tables.ranking import Ranking

if TYPE_CHECKING:
    from turnfold.streams.operations.status import PartitionStatus

Config = Mapping[str, str]


def read_warnings(
    cluster: Cluster, control: Control, workers: list[str], partitions: list["PartitionStatus"]
) -> list[str]:
    warnings = [] if workers else [NO_WORKER]
    warnings += unfinished_orders(control).values()
    warnings += _of_added_partitions(cluster, control.layout, len(partitions))
    in_force, own = control.generation.reducer_version, Ranking(control.generation.authorities)
    if own.reducer_version != in_force:
        warnings.append(
            f"the rules in force are {in_force} and this release has {own.reducer_version}, so its workers "
            "stand by; run `turnfold rebuild` from this release to switch to them"
        )
    if expired := [status.partition for status in partitions if status.offset < status.start]:
        warnings.append(
            f"input in {named(expired)} expired before it was read; "
            "start the workers once with --skip-expired, then send those events again"
        )
    return [*warnings, *_of_topics(cluster, control, partitions)]


def _of_added_partitions(cluster: Cluster, layout: Layout, count: int) -> Iterator[str]:
    if count > (used := layout.growing_to or layout.partitions):
        valid = valid_counts(layout)
        target = next((each for each in valid if each >= count), layout.shards)
        advice = f"run `turnfold topics grow {target}`" if target > used else "there are no shards for them"
        yield (
            f"{cluster.topic('events')} has {count} partitions, of which {used} own shards; "
            f"the others pass their events on, and nothing is lost; {advice}"
        )


def _of_topics(cluster: Cluster, control: Control, partitions: list["PartitionStatus"]) -> Iterator[str]:
    metadata = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S)
    names = {cluster.topic(name, control.generation.number): name for name in CONFIGS}
    names |= dict.fromkeys(team_topics(cluster, metadata.topics), "team")
    if missing := [topic for topic in names if topic not in metadata.topics]:
        yield f"{', '.join(missing)}: missing, or hidden by ACLs; run `turnfold topics create`"
    try:
        configs = read_configs(cluster, [topic for topic in names if topic not in missing])
    except KafkaException as failure:
        if not is_denied(failure.args[0]):
            raise
        yield "the topics' settings were not checked; allow DescribeConfigs on them"
        return
    topics_by_fault = defaultdict(list)
    for topic, config in sorted(configs.items()):
        for fault in (
            *_of_settings(names[topic], config),
            *replication_faults(metadata.topics[topic], config, len(metadata.brokers)),
        ):
            topics_by_fault[fault].append(topic)
    yield from (f"{', '.join(topics)}: {fault}" for fault, topics in topics_by_fault.items())

    retention_s = int(configs[cluster.topic("events")]["retention.ms"]) / 1000
    if late := [each.partition for each in partitions if 0 < retention_s / 2 < (each.lag_seconds or 0)]:
        yield (
            f"the lag of {named(late)} is past half the retention of {cluster.topic('events')}; "
            "raise its retention.ms now, then add workers"
        )


def _of_settings(name: str, config: Config) -> Iterator[str]:
    policies = {policy.strip() for policy in config["cleanup.policy"].split(",")}
    if name in ("events", "dead-letters"):
        if "compact" in policies:
            yield "compaction would drop records that share a key; set cleanup.policy=delete"
    elif "delete" in policies and (config["retention.ms"], config["retention.bytes"]) != ("-1", "-1"):
        yield "records can expire, and must not; set cleanup.policy=compact"
    elif "compact" not in policies:
        yield "nothing can be erased without compaction; set cleanup.policy=compact"
    if name == "events" and config["message.timestamp.type"] != "LogAppendTime":
        yield "admission times come from producers' clocks; set message.timestamp.type=LogAppendTime"
    if name == "events" and config["retention.bytes"] != "-1":
        yield "a burst can push out events that are not yet read; set retention.bytes=-1"
    if config["unclean.leader.election.enable"] == "true":
        yield "a stale replica can become leader and lose records; set unclean.leader.election.enable=false"
    if int(config["max.message.bytes"]) < MESSAGE_BYTES_MAX:
        yield f"a large event would stop a worker; set max.message.bytes={MESSAGE_BYTES_MAX}"


def replication_faults(topic: TopicMetadata, config: Config, brokers: int) -> Iterator[str]:
    partitions = topic.partitions.values()
    replicas = min((len(partition.replicas) for partition in partitions), default=0)
    required = int(config["min.insync.replicas"])
    if replicas < min(REPLICAS, brokers):
        yield f"only {replicas} of {brokers} brokers hold a copy; reassign it to {min(REPLICAS, brokers)}"
    if required < min_in_sync(replicas):
        yield f"one broker's loss can lose records; set min.insync.replicas={min_in_sync(replicas)}"
    if any(len(partition.isrs) < min(required, replicas) for partition in partitions):
        yield "too few replicas are in sync to take writes; bring the missing brokers back"
    elif any(len(partition.isrs) < len(partition.replicas) for partition in partitions):
        yield "a replica is out of sync; look for a broker that is down or slow"
