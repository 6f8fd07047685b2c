"""Each table's Parquet columns, which follow from the typed records, and the way there and back."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, get_args

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from msgspec import Struct, inspect

from turnfold.schemas.events import Event
from turnfold.schemas.outputs import (
    Conflict,
    Provenance,
    StateChange,
    TranscriptPart,
    TranscriptRow,
    Turn,
)

TIMESTAMP = pa.timestamp("ms", "UTC")
TIME_MIN, TIME_MAX = -62_135_596_800_000, 253_402_300_799_999
"""The years 1 to 9999. One value beyond them, such as nanoseconds sent by mistake, fails a whole query."""
ODD_TIMES = "odd_times"
"""The column of `events` that keeps such values, as a JSON object."""

_TOPIC_ONLY = ("truncated", "whole_at")
_PRIMITIVES = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
}
_EVENT_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    match kind:
        case inspect.UnionType():
            return _arrow_type(kind.types[0])
        case inspect.ListType() | inspect.VarTupleType():
            return pa.list_(_arrow_type(kind.item_type))
        case inspect.StructType():
            return pa.struct({field.name: _arrow_type(field.type) for field in kind.fields})
    return _PRIMITIVES[type(kind)]


def _columns(*structs: type[Struct], without: Iterable[str] = ()) -> dict[str, pa.DataType]:
    fields = (field for struct in structs for field in _arrow_type(inspect.type_info(struct)))
    return {field.name: field.type for field in fields if field.name not in (*without, *_TOPIC_ONLY)}


_TEXT, _WHOLE = pa.string(), pa.int64()
_PLACE = {"conversation_id": _TEXT, "seq": _WHOLE, "admitted_at": _WHOLE}
_AS_JSON = {
    "events": _PLACE | {"event_id": _TEXT, "type": _TEXT} | _columns(*_EVENT_TYPES.values()),
    "state_changes": _PLACE | _columns(StateChange),
    "conflicts": _PLACE | _columns(Conflict),
    "provenance": _PLACE | _columns(Provenance),
    "turns": _columns(Turn, without=("seq", "reducer_version")) | {"duration_ms": _WHOLE},
    "messages": {"conversation_id": _TEXT, "message_id": _TEXT}
    | _columns(TranscriptRow)
    | {"text": _TEXT, "parts": pa.list_(pa.struct(_columns(TranscriptPart)))},
}


def _is_time(column: str) -> bool:
    return column.endswith("_at")


def schema_of(table: str) -> pa.Schema:
    columns = {name: TIMESTAMP if _is_time(name) else kind for name, kind in _AS_JSON[table].items()}
    return pa.schema(columns | ({ODD_TIMES: _TEXT} if table == "events" else {}))


def _read_json(lines: bytes, schema: pa.Schema) -> pa.Table:
    """Arrow reads JSON several times faster than it reads Python's objects, but no line of over 1 MB."""
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return pa.Table.from_pylist(msgspec.json.Decoder().decode_lines(lines), schema)


def from_json_lines(table: str, lines: bytes) -> pa.Table:
    rows = _read_json(lines, pa.schema(_AS_JSON[table]))
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    odd: dict[int, dict[str, int]] = {}
    for name in filter(_is_time, rows.column_names):
        is_odd = pc.or_(pc.less(rows[name], TIME_MIN), pc.greater(rows[name], TIME_MAX))
        for index in pc.indices_nonzero(is_odd).to_pylist():
            odd.setdefault(index, {})[name] = rows[name][index].as_py()
        columns[name] = pc.if_else(is_odd, None, rows[name]).cast(TIMESTAMP)
    if table == "events":
        kept = [msgspec.json.encode(odd[n]) if n in odd else None for n in range(len(rows))] if odd else None
        columns[ODD_TIMES] = pa.array(kept, _TEXT) if kept else pa.nulls(len(rows), _TEXT)
    return pa.table(columns, schema_of(table))


def events_in(rows: pa.Table) -> list[Event]:
    """The events that rows of `events` were made from, by seq."""
    events: list[Event] = []
    for tag, kind in _EVENT_TYPES.items():
        of_type = rows.filter(pc.field("type") == tag)
        names = kind.__struct_fields__
        columns = [(of_type[name].cast(_WHOLE) if _is_time(name) else of_type[name]) for name in names]
        found: list[dict[str, Any]] = [
            dict(zip(names, values, strict=True))
            for values in zip(*(column.to_pylist() for column in columns), strict=True)
        ]
        for index in pc.indices_nonzero(of_type[ODD_TIMES].is_valid()).to_pylist() if found else ():
            found[index] |= msgspec.json.decode(of_type[ODD_TIMES][index].as_py())
        events += msgspec.convert(found, list[kind])  # type: ignore[valid-type]
    return sorted(events, key=attrgetter("seq"))
