"""A team's own tables and topics. Both belong to the conversation of the record that its agent holds."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, cast

import faust
from faust.serializers import codecs
from faust.stores.base import SerializedStore

from turnfold.schemas.validation import EVENT_BYTES_MAX
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.topics import TEAM_TOPIC
from turnfold.tables.store import RowKey

if TYPE_CHECKING:
    from turnfold.streams.engine.app import App


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,80}", name) or name == "log":
        raise TurnfoldError(
            f'"{name}" cannot name a table or topic; use letters, digits, "_" and "-", and not "log"'
        )
    return name


def _within_limit(key: bytes, value: bytes | None) -> bytes | None:
    if len(key) + len(value or b"") > EVENT_BYTES_MAX:
        raise ValueError("a table's row or a topic's record is over 8 MiB")
    return value


class RowStore(SerializedStore[Any, Any]):
    """Reads through the open and the committing transaction to RocksDB. Writes go to the open one."""

    @property
    def _app(self) -> "App":
        return cast("App", self.app)

    def _row_key(self, key: bytes) -> RowKey:
        return self._app.conversation_id, self.table_name, key

    def _get(self, key: bytes) -> bytes | None:
        row, transaction = self._row_key(key), self._app.transaction
        for pending in transaction, transaction.previous:
            if pending is not None and row in pending.team_rows:
                return pending.team_rows[row]
        return self._app.workspace.store.row(transaction.touched[row[0]].shard, row)

    def _set(self, key: bytes, value: bytes | None) -> None:
        row = self._row_key(key)
        self._app.transaction.team_rows[row] = _within_limit(key, value)
        self._app.transaction.input_bytes += len(value or b"")

    def _del(self, key: bytes) -> None:
        self._set(key, None)

    def _contains(self, key: bytes) -> bool:
        return self._get(key) is not None

    def _iteritems(self) -> Iterator[tuple[bytes, bytes]]:
        scope, transaction = self._row_key(b"")[:2], self._app.transaction
        keys = self._app.workspace.store.row_keys(transaction.touched[scope[0]].shard, *scope)
        for pending in transaction, transaction.previous:
            if pending is not None:
                keys.update(row[2] for row in pending.team_rows if row[:2] == scope)
        return iter([(key, value) for key in sorted(keys) if (value := self._get(key)) is not None])

    def _iterkeys(self) -> Iterator[bytes]:
        return (key for key, _ in self._iteritems())

    def _itervalues(self) -> Iterator[bytes]:
        return (value for _, value in self._iteritems())

    def _size(self) -> int:
        return len(list(self._iteritems()))

    def _clear(self) -> None:
        for key in self._iterkeys():
            self._del(key)

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise TurnfoldError("a table is restored from its changelog; it has no backups of its own")

    reset_state = backup_partition = restore_backup = _unsupported


class StagedTable(faust.Table[Any, Any]):
    """A table whose changelog the transaction writes, not Faust."""

    def on_key_set(self, key: Any, value: Any) -> None:
        self._sensor_on_set(self, key, value)

    def on_key_del(self, key: Any) -> None:
        self._sensor_on_del(self, key)

    def on_clear(self) -> None:
        """The store's own `clear` stages each deletion."""

    def using_window(self, *_: Any, **__: Any) -> NoReturn:
        raise TurnfoldError("a table cannot be windowed; put the window's start in its key")


class TeamTable(StagedTable):
    def _new_store(self) -> RowStore:
        return RowStore(
            "turnfold://",
            self.app,
            self,
            key_type=self.key_type,
            value_type=self.value_type,
            key_serializer="json",
            value_serializer="json",
        )


class TeamTopic(faust.Topic):
    """Its records are JSON unless it is given a serializer, and are keyed by [conversation, key]."""

    async def send(self, *, key: Any = None, value: Any = None, **unsupported: Any) -> Any:
        if unsupported:
            raise TurnfoldError(f"send() takes key and value only, not {', '.join(unsupported)}")
        app = cast("App", self.app)
        encoded_key = b"null" if key is None else codecs.dumps("json", key)
        encoded = None if value is None else self.prepare_value(value, None)[0]
        record = (
            TEAM_TOPIC + self.get_topic_name(),
            app.conversation_id,
            encoded_key,
            _within_limit(encoded_key, encoded),
        )
        app.transaction.team_records.append(record)
        app.transaction.input_bytes += len(encoded or b"")

    def send_soon(self, **_: Any) -> NoReturn:
        raise TurnfoldError("send_soon() would leave the transaction; use `await topic.send(...)`")
