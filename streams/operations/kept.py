"""The compacted topics that hold conversations, of every generation and of the teams."""

import re
from dataclasses import dataclass

from turnfold.schemas.control import Layout
from turnfold.schemas.keys import Key, encode_key, key_prefix
from turnfold.streams.kafka.cluster import FOLDED_TOPICS, Cluster
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.topics import TEAM_TABLE, TEAM_TOPIC, existing_topics, team_topics

_BLANK_FIELDS: dict[str, Key] = {
    "log": (0,),
    "state": ("", ""),
    "conflicts": ("", ""),
    "provenance": ("",),
    "transcript": ("", None),
    "turns": ("",),
    TEAM_TABLE: (None,),
    TEAM_TOPIC: (None,),
}


@dataclass(frozen=True)
class KeptTopic:
    topic: str
    kind: str
    """The name without prefix and generation, or TEAM_TABLE or TEAM_TOPIC."""

    def partition_for(self, conversation_id: str, layout: Layout) -> int:
        by_shard = self.kind in ("log", TEAM_TABLE)
        return partition_of(conversation_id, layout.shards if by_shard else layout.output_partitions)

    def start_of_keys(self, conversation_id: str) -> bytes:
        return conversation_id.encode() if self.kind == "conversations" else key_prefix(conversation_id)

    def blank_key(self, conversation_id: str) -> bytes:
        """A key of the shape that consumers expect, with nothing in it but the conversation's id."""
        if self.kind == "conversations":
            return conversation_id.encode()
        return encode_key((conversation_id, *_BLANK_FIELDS[self.kind]))


def kept_topics(cluster: Cluster) -> list[KeptTopic]:
    topics = existing_topics(cluster)
    folded = re.compile(rf"{re.escape(cluster.prefix)}\.({'|'.join(FOLDED_TOPICS)})(\.g\d+)?")
    kinds = {topic: found[1] for topic in topics if (found := folded.fullmatch(topic))}
    kinds |= {cluster.topic("log"): "log", **team_topics(cluster, topics)}
    return [KeptTopic(topic, kind) for topic, kind in sorted(kinds.items())]
