"""Makes an event, and its place in the order, from a row's columns."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple, get_args

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted, validate
from turnfold.streams.sources.dumps.times import TimeSpelling
from turnfold.streams.sources.identity import canonical_json
from turnfold.streams.sources.records import event_of, parse

LAST = 2**63 - 1
"""Where a NULL sorts."""

_NESTED_COLUMNS = {"subject_type", "subject_id", "error_name", "error_message"}
_TIMES = ("created_at", "ts", "observed_at", "occurred_at", "admitted_at", "completed_at")
_COLUMNS = {
    *("id", "ts", "turn_seq", "type", "body"),
    *(name for kind in get_args(Event) for name in kind.__struct_fields__),
    *_NESTED_COLUMNS,
}
_COLUMN_OF = {name.replace("_", ""): name for name in _COLUMNS} | {"payload": "body"}
_NOT_A_LETTER = re.compile(r"[\W_]+")
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(?:\.(?!000$)0*)?")  # 1.000 may be a thousand
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
_TRUTH = dict.fromkeys(("true", "t", "yes", "1"), True) | dict.fromkeys(("false", "f", "no", "0"), False)


class Order(NamedTuple):
    """SQLite compares these, and puts a number before any text."""

    seq: int
    created_at: int
    ts: int
    turn_seq: int
    id: int | str


@lru_cache(maxsize=1024)
def column_named(heading: str) -> str | None:
    """`Created At`, `createdAt` and `CREATED_AT` are one column. None for one that is not read."""
    return _COLUMN_OF.get(_NOT_A_LETTER.sub("", heading).lower())


def read_row(row: dict[str, Any], spelling: TimeSpelling) -> tuple[Order, Event]:
    """`row` holds no NULL, and is used up. Raises Rejected."""
    _convert(row, _CONVERSIONS)
    times = _read_times(row, spelling)
    for column in _NESTED_COLUMNS & row.keys():
        name, _, inner = column.partition("_")
        row.setdefault(name, {}).setdefault(inner, row[column])
    if "body" in row:
        # The column says when the row was stored. Where the body is apart, a message's own time is in it.
        row.pop("created_at", None)
        body = {name: value for name, value in row["body"].items() if value is not None}
        times = _read_times(body, spelling) | times
        row = row | body | {name: row[name] for name in ("conversation_id", "ts") if name in row}
    if "ts" in row:
        row["observed_at"] = row["ts"]
    if "id" in row:
        row.setdefault("event_id", row["id"])
    elif "event_id" not in row:
        raise Rejected("invalid", 'the row has no "id"; for a recording, use `turnfold send`')
    event = event_of(row)
    validate(event, None)
    return _order(row, times, event), event


def _order(row: dict[str, Any], times: dict[str, int], event: Event) -> Order:
    # What `tail log` printed was sequenced already, and keeps its order.
    seq = row.get("seq") if "admitted_at" in row else None
    ts = times.get("ts", times.get("observed_at", times.get("admitted_at", LAST)))
    row_id = str(row.get("id", event.event_id))
    order = Order(
        seq=_small(seq),
        created_at=times.get("created_at", ts),
        ts=ts,
        turn_seq=_small(row.get("turn_seq")),
        id=int(row_id) if _PLAIN_NUMBER.fullmatch(row_id) else row_id,
    )
    if order.created_at == order.turn_seq == LAST:
        raise Rejected("invalid", 'the row has no "created_at", "ts" or "turn_seq" to be ordered by')
    return order


def _small(number: Any) -> int:
    return number if type(number) is int and abs(number) < LAST else LAST


def _read_times(row: dict[str, Any], spelling: TimeSpelling) -> dict[str, int]:
    """Leaves milliseconds in the row, and returns microseconds."""
    times = {name: row[name] for name in _TIMES if name in row}
    if times:
        _convert(times, dict.fromkeys(times, spelling.microseconds))
        for name, microseconds in times.items():
            row[name] = microseconds // 1000
    return times


def _convert(row: dict[str, Any], conversions: Mapping[str, Callable[[Any], Any]]) -> None:
    for name, value in row.items():
        if conversion := conversions.get(name):
            try:
                row[name] = conversion(value)
            except ValueError as error:
                raise Rejected("invalid", f'"{name}": {error}') from None


def _whole_number(value: Any) -> int:
    if number := _WHOLE_NUMBER.fullmatch(str(value)):
        return int(number[1])
    raise ValueError(f"{quoted(str(value))} is not a whole number")


def _number(value: Any) -> float:
    with suppress(ValueError):
        if isfinite(number := float(str(value))):
            return number
    raise ValueError(f"{quoted(str(value))} is not a number; expected one such as 0.25")


def _truth(value: Any) -> Any:
    return _TRUTH.get(str(value).lower(), value)


def _text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _word(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _json(value: Any) -> Any:
    return parse(value.encode()) if isinstance(value, str) else value


def _json_object(value: Any) -> dict[str, Any]:
    if isinstance(parsed := _json(value), dict):
        return parsed
    raise ValueError("expected a JSON object")


def _json_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical_json(value).decode()


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys((name for name in _COLUMNS if name == "id" or name.endswith("_id")), _text),
    **dict.fromkeys(("type", "kind", "role", "status", "signal", "reason"), _word),
    **dict.fromkeys(("seq", "turn_seq", "version", "offset", "basis_watermark"), _whole_number),
    **dict.fromkeys(("input_tokens", "output_tokens"), _whole_number),
    **dict.fromkeys(("body", "subject", "error"), _json_object),
    "attachments": _json,
    "data": _json_text,
    "cost": _number,
    "synthetic": _truth,
}
