"""What the parts of a running worker share."""

from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from turnfold.streams.engine.budget import Budget
from turnfold.streams.engine.metrics import Metrics
from turnfold.streams.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import TEAM_TABLE
from turnfold.streams.settings import WorkerSettings
from turnfold.tables.store import Store


@dataclass(frozen=True)
class Workspace:
    cluster: Cluster
    settings: WorkerSettings
    control: Control
    """Changed only between transactions."""
    schemas: Schemas
    store: Store
    budget: Budget
    metrics: Metrics
    team_tables: tuple[str, ...]
    topic_ids: dict[str, str]
    """Of the topics that the store is a copy of."""


def changelog_of(cluster: Cluster, table: str) -> str:
    return cluster.topic(TEAM_TABLE + table)


def read_topic_ids(cluster: Cluster, topics: list[str]) -> dict[str, str]:
    ids = {}
    for topic, answer in cluster.admin.describe_topics(
        TopicCollection(topics), request_timeout=REQUEST_TIMEOUT_S
    ).items():
        try:
            ids[topic] = str(answer.result().topic_id)
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise cluster.missing(topic) from failure
            raise
    return ids
