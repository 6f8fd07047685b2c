"""Reads a file of any format that turnfold knows."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.sources.batch import Batch, printable
from turnfold.streams.sources.layout import split_records
from turnfold.streams.sources.opening import (
    FilePath,
    arriving,
    name_of,
    open_binary,
    read_start,
    require_text,
)
from turnfold.streams.sources.translation import Translator

FORMATS = ("turnfold", "avro", "opencode", "kilo", "github")
AVRO_MAGIC = b"Obj\x01"


def read_file(
    path: FilePath,
    conversation_id: str | None = None,
    format: str | None = None,
    *,
    authorities: Collection[str] | None = None,
) -> Iterator[Batch]:
    """The events of a file, or of standard input for `-`, in batches of whatever has arrived.

    `conversation_id` is for formats that name none, and defaults to the file's stem. Without `format`,
    each record is known by its shape. Every event has passed `validate` under `authorities`.
    A bad record is a rejection in its batch; a file that cannot be read at all raises TurnfoldError.
    An empty file gives no batch.
    """
    if format is not None and format not in FORMATS:
        raise TurnfoldError(f"unknown format {format!r}; expected one of {', '.join(FORMATS)}")
    name = name_of(path)
    with open_binary(path) as file:
        chunks = arriving(file)
        start = read_start(chunks)
        chunks = itertools.chain([start], chunks)
        if start.startswith(AVRO_MAGIC) and format in (None, "avro"):
            from turnfold.streams.sources.avro import read_container

            yield from read_container(chunks, name, authorities)
            return
        if format == "avro" or start.startswith(AVRO_MAGIC):
            verb = "is not" if format == "avro" else "is"
            raise TurnfoldError(printable(f"{name} {verb} an Avro container; leave out --format"))
        require_text(start, name)
        translator = Translator(conversation_id or Path(name).stem, format, authorities)
        for records in split_records(chunks):
            batch = Batch(name)
            translator.translate(records, batch)
            if batch.events or batch.rejections or batch.skipped:
                yield batch
