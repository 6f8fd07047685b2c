import json
from pathlib import Path

import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker
from msgspec import inspect

import turnfold.schemas
from tests.schemas.samples import events_schema
from turnfold.schemas.codec import CODECS
from turnfold.schemas.framing import canonical_form
from turnfold.schemas.log import LOG_FORMAT

RELEASED = sorted(Path(__file__).with_name("released").glob("*/*.avsc"))
PRIMITIVES = {
    "string": inspect.StrType,
    "bytes": inspect.BytesType,
    "boolean": inspect.BoolType,
    "double": inspect.FloatType,
    "int": inspect.IntType,
    "long": inspect.IntType,
    "null": inspect.NoneType,
}


def assert_alike(schema, python, unsent=()):
    if isinstance(schema, str):
        assert isinstance(python, PRIMITIVES[schema])
    elif isinstance(schema, list):
        assert schema[0] == "null"
        for branch, kind in zip(reversed(schema), python.types, strict=True):
            assert_alike(branch, kind)
    elif schema["type"] == "enum":
        assert sorted(schema["symbols"]) == sorted(python.values)
        assert "default" not in schema, "an unknown value is rejected, never defaulted"
    elif schema["type"] == "array":
        assert_alike(schema["items"], python.item_type)
    else:
        fields = {field.name: field for field in python.fields if field.name not in unsent}
        assert sorted(field["name"] for field in schema["fields"]) == sorted(fields)
        for field in schema["fields"]:
            assert field["doc"]
            assert_alike(field["type"], fields[field["name"]].type)
            if isinstance(field["type"], list):
                assert field["default"] is None


def incompatibilities(one, other):
    one, other = avro.schema.parse(one), avro.schema.parse(other)
    pairs = (one, other), (other, one)
    return [
        why for pair in pairs for why in ReaderWriterCompatibilityChecker().get_compatibility(*pair).messages
    ]


def test_every_schema_file_has_a_codec_and_a_released_copy():
    files = {path.stem for path in Path(turnfold.schemas.__file__).parent.glob("*.avsc")}
    assert files == set(CODECS) == {path.stem for path in RELEASED}


@pytest.mark.parametrize("name", CODECS)
def test_structs_have_the_documented_fields_and_types_of_their_schemas(name):
    codec = CODECS[name]
    assert set(codec.shapes) == set(codec.structs)
    for struct, shape in codec.shapes.items():
        assert_alike(shape.schema, inspect.type_info(struct), unsent=["seq"] if name == "events" else [])


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_schemas_are_compatible_both_ways_with_every_release(released):
    assert incompatibilities(CODECS[released.stem].schema_text, released.read_text()) == []


def test_a_new_required_field_or_enum_value_would_be_incompatible():
    with_field, _ = events_schema()
    with_field["fields"].append({"name": "tenant", "type": "string"})
    with_symbol, bodies = events_schema()
    bodies["Message"]["fields"][1]["type"]["symbols"].append("system")
    for changed in with_field, with_symbol:
        assert incompatibilities(json.dumps(changed), CODECS["events"].schema_text)


def test_the_layouts_that_are_read_without_a_writers_schema_stay_as_released():
    """`control` holds the writers' schemas, so it cannot look up its own. A format fixes the log's."""
    fixed = [path for path in RELEASED if path.stem == "control" or (path.stem, LOG_FORMAT) == ("log", 1)]
    for path in fixed:
        assert canonical_form(CODECS[path.stem].schema_text) == canonical_form(path.read_text())
