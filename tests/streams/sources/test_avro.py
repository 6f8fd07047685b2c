import copy
import io
import json

import fastavro
import pytest

from turnfold.schemas.codec import EVENTS
from turnfold.schemas.events import Delta
from turnfold.streams.errors import TurnfoldError

SCHEMA = json.loads(EVENTS.schema_text)
BODY = ("turnfold.Delta", {"message_id": "m", "part_id": "p", "text": "é"})


def container(*event_ids, schema=SCHEMA, **options):
    rows = [{"conversation_id": "c", "event_id": each, "admitted_at": 5, "body": BODY} for each in event_ids]
    file = io.BytesIO()
    fastavro.writer(file, schema, rows, **options)
    return file.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_every_codec_is_read(files, codec):
    result = files.read(container("a", "b", codec=codec))
    assert result.events == [Delta("c", each, "m", "p", "é", admitted_at=5) for each in "ab"]
    assert result.lines == [1, 2]


def test_a_later_releases_field_is_passed_over(files):
    later = copy.deepcopy(SCHEMA)
    later["fields"].insert(1, {"name": "trace", "type": "string", "default": "t"})
    assert files.read(container("a", "b", schema=later)).events == files.read(container("a", "b")).events


def test_a_bad_record_costs_only_itself(files):
    result = files.read(container("a", "", "BAD!", "d").replace(b"BAD!", b"\xff" * 4))
    assert (result.ids, list(result.rejections)) == (["a", "d"], [2, 3])


def test_a_container_cut_short_keeps_its_whole_blocks(files):
    result = files.read(container("a", "b", "c", sync_interval=1)[:-20])
    assert result.ids == ["a", "b"]
    assert "cannot read the container" in result.rejections[3]


def test_another_schema_is_refused_by_name(files):
    other = {"type": "record", "name": "Order", "namespace": "shop", "fields": []}
    with pytest.raises(TurnfoldError, match=r'"shop.Order"; expected turnfold.Event'):
        files.read(container(schema=other))


def test_a_damaged_header_and_a_wrong_format_are_named(files):
    with pytest.raises(TurnfoldError, match="header is damaged"):
        files.read(container("a")[:100])
    with pytest.raises(TurnfoldError, match="is not an Avro container"):
        files.read("{}", format="avro")
