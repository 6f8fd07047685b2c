"""Takes in another writer's schema, which anyone who can reach the registry may have written."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import fastavro

from turnfold.schemas.framing import canonical_form
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.rows import spelled_out
from turnfold.schemas.validation import quoted

SCHEMA_CHARACTERS_MAX = 1024 * 1024
TYPES_MAX = 2000
DEPTH_MAX = 16


class Writer(NamedTuple):
    canonical_form: str
    schema: Any


@lru_cache(maxsize=256)
def writer_of(schema_text: str) -> Writer | Rejected:
    """Refuses a schema under which a few bytes could cost much time or memory."""
    try:
        if len(schema_text) > SCHEMA_CHARACTERS_MAX:
            raise _Unfit("is over 1 MiB")
        canonical = canonical_form(schema_text)
        schema: Any = fastavro.parse_schema(json.loads(canonical))
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise _Unfit("is not a record")
        _Walk(schema["__named_schemas"]).check(schema, depth=0, repeated=False)
    except _Unfit as error:
        return Rejected("undecodable", f"the writer's schema {error}")
    except Exception as error:  # fastavro raises whatever the text happens to cause
        return Rejected("undecodable", f"the writer's schema is not Avro: {quoted(str(error))}")
    return Writer(canonical, spelled_out(schema, for_reading=True))


class _Unfit(Exception):
    pass


class _Walk:
    """Visits a schema with its names spelled out, as a reader does."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._types = 0

    def check(self, schema: Any, depth: int, repeated: bool) -> None:
        self._types += 1
        if self._types > TYPES_MAX or depth > DEPTH_MAX:
            raise _Unfit(f"is recursive, nested over {DEPTH_MAX} deep, or has over {TYPES_MAX:,} types")
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        if isinstance(schema, list):
            inner = [branch for branch in schema if branch != "null"]
        elif schema["type"] in ("array", "map"):
            inner, repeated = [schema.get("items", schema.get("values"))], True
        else:
            inner = [field["type"] for field in schema.get("fields", ())]
            if repeated and (schema["type"] == "null" or schema.get("fields") == []):
                raise _Unfit("repeats a type that takes no bytes")
        for each in inner:
            self.check(each, depth + 1, repeated)
