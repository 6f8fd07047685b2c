"""Turns records into valid events, each by the adapter that its shape calls for."""

from collections.abc import Collection

from turnfold.schemas.json_form import event_from_json
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate
from turnfold.streams.sources.batch import Batch
from turnfold.streams.sources.records import Records


class Translator:
    def __init__(self, conversation_id: str, format: str | None, authorities: Collection[str] | None) -> None:
        self._authorities = authorities

    def translate(self, records: Records, batch: Batch) -> None:
        for line, text in records:
            try:
                if isinstance(text, Rejected):
                    raise text
                event = event_from_json(text)
                validate(event, self._authorities)
            except Rejected as rejected:
                batch.reject(line, rejected)
            else:
                batch.events.append(event)
                batch.lines.append(line)
