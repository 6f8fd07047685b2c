"""Every topic's settings, and their creation."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from turnfold.schemas.control import Generation, Layout
from turnfold.schemas.events import DEFAULT_AUTHORITIES
from turnfold.schemas.fit import MESSAGE_BYTES_MAX
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control, read_control, write_control
from turnfold.streams.kafka.schemas import Schemas
from turnfold.tables.ranking import Ranking

DEFAULT_LAYOUT = Layout(shards=24, partitions=6, output_partitions=6)
REPLICAS = 3
DAY_MS = 24 * 3600 * 1000

TEAM_TABLE, TEAM_TOPIC = "table.", "app."
"""What comes between the prefix and the name of a team's changelog, and of its own topic."""

_EVERY: dict[str, object] = {
    "max.message.bytes": MESSAGE_BYTES_MAX,
    "unclean.leader.election.enable": "false",
    "segment.ms": DAY_MS,
}
# The longest lag bounds how long an erased record can stay.
_COMPACTED = {**_EVERY, "cleanup.policy": "compact", "max.compaction.lag.ms": 8 * DAY_MS}
_EVERY_CHANGE = {**_COMPACTED, "min.compaction.lag.ms": 7 * DAY_MS}
_EXPIRING = {**_EVERY, "cleanup.policy": "delete", "retention.bytes": -1}

CONFIGS: dict[str, dict[str, object]] = {
    "events": {**_EXPIRING, "retention.ms": 7 * DAY_MS, "message.timestamp.type": "LogAppendTime"},
    "log": _COMPACTED,
    "state": _EVERY_CHANGE,
    "conflicts": _EVERY_CHANGE,
    "provenance": _COMPACTED,
    "transcript": _COMPACTED,
    "turns": _COMPACTED,
    "conversations": _COMPACTED,
    "dead-letters": {**_EXPIRING, "retention.ms": 14 * DAY_MS},
    "control": _COMPACTED,
}


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int
    config: dict[str, str]


@dataclass(frozen=True)
class TopicReport:
    topic: str
    partitions: int
    created: bool
    differences: list[str] = field(default_factory=list)


def spec(cluster: Cluster, name: str, layout: Layout, generation: int = 0) -> TopicSpec:
    counts = {"events": layout.partitions, "log": layout.shards, "control": 1}
    partitions = layout.shards if name.startswith(TEAM_TABLE) else counts.get(name, layout.output_partitions)
    config = {key: str(value) for key, value in CONFIGS.get(name, _COMPACTED).items()}
    return TopicSpec(cluster.topic(name, generation), partitions, config)


def min_in_sync(replicas: int) -> int:
    """Two copies of every acknowledged record, where that still lets one broker fail."""
    return 2 if replicas > 2 else 1


def divisors(shards: int) -> list[int]:
    return [count for count in range(1, shards + 1) if shards % count == 0]


def read_configs(cluster: Cluster, topics: Iterable[str]) -> dict[str, dict[str, str]]:
    answers = cluster.admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic) for topic in topics])
    return {
        resource.name: {key: entry.value for key, entry in answer.result().items()}
        for resource, answer in answers.items()
    }


def existing_topics(cluster: Cluster) -> dict[str, int]:
    """The partition count of each topic under the prefix."""
    topics = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics
    return {
        name: len(topic.partitions) for name, topic in topics.items() if name.startswith(cluster.prefix + ".")
    }


def ensure(cluster: Cluster, specs: list[TopicSpec], replicas: int | None = None) -> list[TopicReport]:
    """Creates the topics that are missing, and compares the others with their settings."""
    counts = existing_topics(cluster)
    if missing := [topic for topic in specs if topic.name not in counts]:
        _create(cluster, missing, replicas)
    configs = (
        read_configs(cluster, present) if (present := [t.name for t in specs if t.name in counts]) else {}
    )
    reports = []
    for topic in specs:
        if topic.name not in counts:
            reports.append(TopicReport(topic.name, topic.partitions, created=True))
            continue
        found = {"partitions": str(counts[topic.name]), **configs[topic.name]}
        wanted = {"partitions": str(topic.partitions), **topic.config}
        differences = [
            f"{key} is {found.get(key)}, not {value}"
            for key, value in wanted.items()
            if found.get(key) != value
        ]
        reports.append(TopicReport(topic.name, counts[topic.name], False, differences))
    return reports


def _create(cluster: Cluster, specs: list[TopicSpec], replicas: int | None) -> None:
    replicas = replicas or min(REPLICAS, len(cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S).brokers))
    in_sync = {"min.insync.replicas": str(min_in_sync(replicas))}
    topics = [
        NewTopic(topic.name, topic.partitions, replicas, config=topic.config | in_sync) for topic in specs
    ]
    for answer in cluster.admin.create_topics(topics, request_timeout=6 * REQUEST_TIMEOUT_S).values():
        try:
            answer.result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
    # Brokers learn of a topic a moment after the controller has made it.
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while (
        not {topic.name for topic in specs} <= existing_topics(cluster).keys() and time.monotonic() < deadline
    ):
        time.sleep(0.02)
    for topic in specs:
        cluster.ends(topic.name, range(topic.partitions))


def team_names(tables: Iterable[str], topics: Iterable[str]) -> list[str]:
    return [*(TEAM_TABLE + name for name in tables), *(TEAM_TOPIC + name for name in topics)]


def is_a_teams(name: str) -> bool:
    return name.startswith((TEAM_TABLE, TEAM_TOPIC))


def team_topics(cluster: Cluster, topics: Collection[str]) -> dict[str, str]:
    """Those of `topics` that are a team's, each with its kind."""
    return {
        topic: kind
        # No team may take the name "log", so that one belongs to a pipeline with a longer prefix.
        for kind in (TEAM_TABLE, TEAM_TOPIC)
        if cluster.topic(kind + "log") not in topics
        for topic in topics
        if re.fullmatch(re.escape(cluster.topic(kind)) + r"[\w-]+", topic)
    }


def require_topics(cluster: Cluster, control: Control, team: list[str], retired: Collection[str]) -> None:
    """What a worker checks before it starts. A team's topics are created if they are missing."""
    counts = existing_topics(cluster)
    names = {topic.removeprefix(f"{cluster.prefix}.") for topic in team_topics(cluster, counts)}
    if unwritten := sorted(names.difference(team, retired)):
        raise TurnfoldError(
            f"no agent of this worker writes {', '.join(map(cluster.topic, unwritten))}, which would miss "
            f"its events for good; pass the team's --app, or add to --retired: {','.join(unwritten)}"
        )
    for name in *CONFIGS, *team:
        topic = spec(cluster, name, control.layout, control.generation.number)
        if topic.name not in counts and name in team:
            _create(cluster, [topic], None)
        elif topic.name not in counts:
            raise cluster.missing(topic.name)
        elif counts[topic.name] < topic.partitions:
            raise TurnfoldError(
                f"{topic.name} has {counts[topic.name]} partitions, not {topic.partitions}; add the rest"
            )


def create_generation(cluster: Cluster, layout: Layout, generation: int) -> list[TopicReport]:
    return ensure(cluster, [spec(cluster, name, layout, generation) for name in FOLDED_TOPICS])


def _first_layout(
    counts: dict[str, int], cluster: Cluster, partitions: int | None, shards: int | None, outputs: int | None
) -> Layout:
    """Topics that were made by other means, such as Strimzi, give the defaults."""
    shards = shards or counts.get(cluster.topic("log"), DEFAULT_LAYOUT.shards)
    outputs = outputs or counts.get(cluster.topic("state"), DEFAULT_LAYOUT.output_partitions)
    fitting = max(count for count in divisors(shards) if count <= DEFAULT_LAYOUT.partitions)
    partitions = partitions or counts.get(cluster.topic("events"), fitting)
    if shards % partitions:
        valid = ", ".join(map(str, divisors(shards)))
        raise TurnfoldError(f"{partitions} partitions do not divide {shards} shards; use one of {valid}")
    layout = Layout(shards, partitions, outputs)
    for topic in (spec(cluster, name, layout) for name in CONFIGS):
        if counts.get(topic.name, topic.partitions) != topic.partitions:
            raise TurnfoldError(
                f"{topic.name} has {counts[topic.name]} partitions, not {topic.partitions}; "
                "delete it, or ask for the count that it has"
            )
    return layout


def create_topics(
    cluster: Cluster,
    partitions: int | None = None,
    shards: int | None = None,
    authorities: tuple[str, ...] | None = None,
    replicas: int | None = None,
    team: Iterable[str] = (),
    output_partitions: int | None = None,
) -> list[TopicReport]:
    """Safe to repeat. The arguments count only the first time; later, a different one is reported."""
    counts = existing_topics(cluster)
    control = read_control(cluster, required=False) if cluster.topic("control") in counts else Control()
    layout = (
        control.layout
        if control.complete
        else _first_layout(counts, cluster, partitions, shards, output_partitions)
    )
    names = [*CONFIGS, *team]
    specs = [spec(cluster, name, layout, control.generation.number) for name in names]
    reports = dict(zip(names, ensure(cluster, specs, replicas), strict=True))
    if not control.complete:
        ranking = Ranking(authorities or DEFAULT_AUTHORITIES)
        control.layout, control.generation = (
            layout,
            Generation(0, ranking.authorities, ranking.reducer_version),
        )
        write_control(cluster, control.layout, control.generation)
    Schemas(cluster, control).publish_own(control.generation.number)

    if partitions not in (None, layout.partitions):
        reports["events"].differences.append(
            f"in use with {layout.partitions} partitions; see `turnfold topics grow`"
        )
    if shards not in (None, layout.shards):
        reports["log"].differences.append(f"in use with {layout.shards} shards, which cannot change")
    if output_partitions not in (None, layout.output_partitions):
        reports["state"].differences.append("the outputs are in use, and their partitions cannot change")
    if authorities not in (None, control.generation.authorities):
        reports["control"].differences.append("in use with other authorities; see `turnfold rebuild`")
    return list(reports.values())
