"""Says where plain data departs from a record's type. It shows enum values, and never free text."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args

from msgspec import inspect

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import unknown

_EXPECTED: dict[type, tuple[tuple[type, ...], str]] = {
    inspect.StrType: ((str,), "text"),
    inspect.LiteralType: ((str,), "text"),
    inspect.IntType: ((int,), "a whole number"),
    inspect.FloatType: ((int, float), "a number"),
    inspect.BoolType: ((bool,), "true or false"),
    inspect.ListType: ((list, tuple), "a list"),
    inspect.StructType: ((Mapping,), "an object"),
}
_FOUND = {
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a fractional number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def event_mismatch(obj: Any) -> Rejected:
    """Why `obj`, which was refused as an event, is none."""
    return next(event_mismatches(obj), Rejected("invalid", "a field holds a value of the wrong type"))


def event_mismatches(obj: Any) -> Iterator[Rejected]:
    types = _event_types()
    if not isinstance(obj, Mapping):
        yield Rejected("invalid", f"an event is a JSON object, not {_found(obj)}")
    elif (tag := obj.get("type")) is None:
        yield Rejected("invalid", f'missing field "type"; expected one of {", ".join(types)}')
    elif not isinstance(tag, str):
        yield Rejected("invalid", f'"type" is {_found(tag)}; expected one of {", ".join(types)}')
    elif tag not in types:
        yield unknown("type", tag, types)
    else:
        yield from _in_fields(obj, types[tag], "")


@cache
def _event_types() -> dict[str, inspect.StructType]:
    described = inspect.multi_type_info(get_args(Event))
    return {str(kind.tag): kind for kind in described if isinstance(kind, inspect.StructType)}


def _in_fields(obj: Mapping[str, Any], kind: inspect.StructType, path: str) -> Iterator[Rejected]:
    for field in kind.fields:
        value = obj.get(field.name)
        if value is not None:
            yield from _in_value(value, field.type, path + field.name)
        elif field.required:
            yield Rejected("invalid", f'missing field "{path}{field.name}"')


def _in_value(value: Any, kind: inspect.Type, path: str) -> Iterator[Rejected]:
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    classes, expected = _EXPECTED[type(kind)]
    if not isinstance(value, classes) or (isinstance(value, bool) and bool not in classes):
        yield Rejected("invalid", f'"{path}" is {_found(value)}; expected {expected}')
    elif isinstance(kind, inspect.LiteralType) and value not in kind.values:
        yield unknown(path, str(value), map(str, kind.values))
    elif isinstance(kind, inspect.IntType) and not -(2**63) <= value < 2**63:  # type: ignore[operator]
        yield Rejected("invalid", f'"{path}" is out of range; expected a whole number of 64 bits')
    elif isinstance(kind, inspect.StructType):
        yield from _in_fields(value, kind, f"{path}.")  # type: ignore[arg-type]
    elif isinstance(kind, inspect.ListType):
        for index, item in enumerate(value):  # type: ignore[arg-type,var-annotated]
            yield from _in_value(item, kind.item_type, f"{path}[{index}]")
    elif isinstance(value, str) and value.encode(errors="replace").decode() != value:
        yield Rejected("invalid", f'"{path}" holds half of a surrogate pair, which UTF-8 cannot carry')


def _found(value: Any) -> str:
    return _FOUND.get(type(value), f"a {type(value).__name__}")
