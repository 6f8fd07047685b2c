"""Where a conversation goes: the same choice as Java's default partitioner."""

import struct
from functools import lru_cache

_MASK = 0xFFFFFFFF
_MULTIPLIER = 0x5BD1E995
_SEED = 0x9747B28C


def murmur2(data: bytes) -> int:
    """Kafka's murmur2 of a key, made positive as Kafka does it."""
    digest = _SEED ^ len(data)
    words = len(data) // 4
    for word in struct.unpack_from(f"<{words}I", data):
        mixed = word * _MULTIPLIER & _MASK
        digest = (digest * _MULTIPLIER ^ (mixed ^ mixed >> 24) * _MULTIPLIER) & _MASK
    if rest := data[4 * words :]:
        digest = (digest ^ int.from_bytes(rest, "little")) * _MULTIPLIER & _MASK
    digest = (digest ^ digest >> 13) * _MULTIPLIER & _MASK
    return (digest ^ digest >> 15) & 0x7FFFFFFF


@lru_cache(maxsize=32768)
def conversation_hash(conversation_id: str) -> int:
    return murmur2(conversation_id.encode())


def partition_of(conversation_id: str, count: int) -> int:
    """The conversation's partition in a topic of `count`, or its shard among `count` shards."""
    return conversation_hash(conversation_id) % count
