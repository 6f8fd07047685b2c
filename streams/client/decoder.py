"""Turns one topic's Kafka messages into what a consumer yields."""

from itertools import compress
from typing import Any

from confluent_kafka import Message
from msgspec import DecodeError, Struct, json

from turnfold.schemas.codec import CODECS
from turnfold.schemas.keys import Key, decode_key, key_prefix, split_scoped_key
from turnfold.schemas.log import NewerLogFormat, events_of
from turnfold.schemas.rejection import Rejected, RejectionCode
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.schemas import Schemas
from turnfold.streams.kafka.topics import is_a_teams

_UNTRUSTED_KEYS = ("events", "dead-letters")


class Tombstone(Struct, frozen=True, tag_field="type", tag="tombstone"):
    """Forget what you hold under this key. It was hidden, removed or erased."""

    conversation_id: str | None
    """None only on `control`."""
    key: Key
    """Such as (conversation, message, part). docs/topics.md gives each topic's."""


class Unreadable(Struct, frozen=True, tag_field="type", tag="unreadable"):
    """A record of `events` that is no event. A worker sends it to the dead letters."""

    partition: int
    offset: int
    code: RejectionCode
    reason: str
    conversation_id: None = None


class TeamRecord(Struct, frozen=True):
    """What a team's agent wrote to its table or topic."""

    conversation_id: str
    key: Any
    value: Any


class Decoder:
    """Leaves out other conversations, if one is named, and erased ones, of which only tombstones come."""

    def __init__(self, name: str, cluster: Cluster, control: Control, conversation: str | None) -> None:
        self._name, self._control, self._conversation = name, control, conversation
        self._writers = Schemas(cluster, control)

    def decode(self, messages: list[Any]) -> tuple[list[Any], list[Any]]:
        """The messages that are kept, and the record of each."""
        if self._conversation is not None and self._name not in _UNTRUSTED_KEYS:
            whole, prefix = self._conversation.encode(), key_prefix(self._conversation)
            messages = [m for m in messages if (key := m.key()) and (key == whole or key.startswith(prefix))]
        records = self._records(messages)
        if self._name != "control" and (self._conversation is not None or self._control.erasures):
            wanted = list(map(self._is_wanted, records))
            return list(compress(messages, wanted)), list(compress(records, wanted))
        return messages, records

    def _is_wanted(self, record: Any) -> bool:
        if self._conversation not in (None, record.conversation_id):
            return False
        return type(record) is Tombstone or record.conversation_id not in self._control.erasures

    def _records(self, messages: list[Any]) -> list[Any]:
        values: list[Any] = list(map(Message.value, messages))
        if self._name != "events" and not all(values) and None in values:
            present = iter(self._records([m for m in messages if m.value() is not None]))
            return [self._tombstone(m) if m.value() is None else next(present) for m in messages]
        if is_a_teams(self._name):
            return list(map(_team_record, messages))
        if self._name == "log":
            try:
                return events_of(values, self._writers)
            except (NewerLogFormat, Rejected) as error:
                raise TurnfoldError(f"at or after {_place(messages[0])}: {error}") from None
        records = CODECS[self._name].decode(values, self._writers)
        if Rejected in set(map(type, records)):
            return list(map(self._explained, messages, records))
        return records

    def _explained(self, message: Any, record: Any) -> Any:
        if type(record) is not Rejected:
            return record
        if self._name == "events":
            return Unreadable(message.partition(), message.offset(), record.code, record.reason)
        raise _foreign(message, record.reason)

    def _tombstone(self, message: Any) -> Tombstone:
        if is_a_teams(self._name):
            deleted = _team_record(message)
            return Tombstone(deleted.conversation_id, (deleted.conversation_id, deleted.key))
        raw = message.key() or b""
        try:
            key = (raw.decode(),) if self._name in ("conversations", "dead-letters") else decode_key(raw)
            return Tombstone(None if self._name == "control" else str(key[0]), key)
        except (DecodeError, UnicodeDecodeError, IndexError):
            raise _foreign(message, "the tombstone's key is malformed") from None


def _team_record(message: Any) -> TeamRecord:
    try:
        conversation_id, key = split_scoped_key(message.key() or b"")
        return TeamRecord(
            conversation_id,
            json.decode(key),
            json.decode(b"null" if message.value() is None else message.value()),
        )
    except (DecodeError, UnicodeDecodeError):
        raise TurnfoldError(f"{_place(message)} is not JSON; read it with a plain Kafka consumer") from None


def _place(message: Any) -> str:
    return f"offset {message.offset()} of {message.topic()} partition {message.partition()}"


def _foreign(message: Any, reason: str) -> TurnfoldError:
    return TurnfoldError(
        f"{_place(message)} cannot be read ({reason}); "
        "upgrade turnfold if a newer one wrote it, and let only workers write this topic"
    )
