"""Record keys. One of several fields is a compact JSON array that starts with the conversation's id."""

from collections.abc import Callable

from msgspec import Raw, json

Key = tuple[str | int | None, ...]

encode_key: Callable[[Key], bytes] = json.Encoder().encode
decode_key: Callable[[bytes], Key] = json.Decoder(Key).decode


def key_prefix(conversation_id: str) -> bytes:
    """How every array key of this conversation starts, and no other's."""
    return encode_key((conversation_id,))[:-1]


def conversation_of_prefix(prefix: bytes) -> str:
    return json.decode(prefix[1:], type=str)


def scoped_key(conversation_id: str, key: bytes) -> bytes:
    """[conversation, key], for a team's key that is JSON already."""
    return b"%b,%b]" % (key_prefix(conversation_id), key)


def split_scoped_key(scoped: bytes) -> tuple[str, bytes]:
    conversation_id, key = json.decode(scoped, type=tuple[str, Raw])
    return conversation_id, bytes(key)
