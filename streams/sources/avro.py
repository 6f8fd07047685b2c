"""Reads an Avro container of events. A record's number stands in for its line."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import fastavro

from turnfold.schemas.codec import EVENTS
from turnfold.schemas.framing import single_object_header
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted
from turnfold.schemas.writers import Writer, writer_of
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import Batch, printable
from turnfold.streams.sources.opening import as_file

_EVENT_FIELDS = {"body", "conversation_id", "event_id"}


def read_container(
    chunks: Iterator[bytes], name: str, authorities: Collection[str] | None
) -> Iterator[Batch]:
    try:
        blocks = fastavro.block_reader(as_file(chunks))
    except Exception as error:  # fastavro raises whatever the bytes happen to cause
        raise TurnfoldError(printable(f"{name}: the Avro header is damaged: {_cause(error)}")) from None
    schema_text = blocks.metadata["avro.schema"]
    writer = _event_writer(schema_text, name)
    header = single_object_header(schema_text)
    number = 0
    while True:
        batch = Batch(name)
        try:
            if (block := next(blocks, None)) is None:
                return
            values = [header + record for record in _records_of(block, writer)]
        except Exception as error:
            batch.reject(number + 1, f"cannot read the container from this record on: {_cause(error)}")
            yield batch
            return
        for outcome in EVENTS.decode(values, lambda _: schema_text):
            number += 1
            batch.add(number, outcome, authorities)
        yield batch


def _event_writer(schema_text: str, name: str) -> Writer:
    schema = json.loads(schema_text)
    described = schema if isinstance(schema, dict) else {}
    fields = {field["name"] for field in described.get("fields", ())}
    if str(described.get("name")).rpartition(".")[2] != "Event" or not fields >= _EVENT_FIELDS:
        names = filter(None, (described.get("namespace"), described.get("name")))
        found = quoted(".".join(map(str, names)) or schema_text)
        raise TurnfoldError(printable(f"{name} holds Avro records of {found}; expected turnfold.Event"))
    writer = writer_of(schema_text)
    if isinstance(writer, Rejected):
        raise TurnfoldError(printable(f"{name}: {writer}"))
    return writer


def _records_of(block: Any, writer: Writer) -> Iterator[bytes]:
    """Only finds where each ends. The codec judges them, so that a bad one costs only itself."""
    stream = block.bytes_
    data, start = stream.getvalue(), 0
    for _ in range(block.num_records):
        fastavro.schemaless_reader(stream, writer.schema, None, handle_unicode_errors="replace")
        if (end := stream.tell()) == start:
            raise ValueError("its records take no bytes")
        yield data[start:end]
        start = end
    if start != len(data):
        raise ValueError("a block is longer than its records")


def _cause(error: Exception) -> str:
    return "it is cut short" if isinstance(error, EOFError) else quoted(str(error) or type(error).__name__)
