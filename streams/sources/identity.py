"""Ids for events whose source gives none."""

from hashlib import blake2b
from typing import Generic, TypeVar

import msgspec

Key = TypeVar("Key")
Value = TypeVar("Value")

REMEMBERED_MIN = 50_000

canonical_json = msgspec.json.Encoder(order="sorted").encode


def digest(*values: object) -> str:
    """96 bits that depend on the values alone, not on their whitespace, escapes or order of keys.

    Logs hold ids made from this. A change would admit every file a second time.
    """
    return blake2b(canonical_json(values), digest_size=12).hexdigest()


class Recent(Generic[Key, Value]):
    """A map that forgets what has not been used for long, so that an endless stream fits in memory."""

    def __init__(self, size: int = REMEMBERED_MIN) -> None:
        self._size = size
        self._young: dict[Key, Value] = {}
        self._old: dict[Key, Value] = {}

    def get(self, key: Key) -> Value | None:
        value = self._young.get(key)
        if value is None and (value := self._old.pop(key, None)) is not None:
            self.put(key, value)
        return value

    def put(self, key: Key, value: Value) -> None:
        if len(self._young) >= self._size:
            self._old, self._young = self._young, {}
        self._young[key] = value

    def forget(self, key: Key) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)
