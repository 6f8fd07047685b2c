"""Turns records into valid events, each by the adapter that its shape calls for."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnfold.schemas.json_form import event_from_dict, event_from_json
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import validate
from turnfold.streams.sources.batch import Batch, Outcome
from turnfold.streams.sources.records import Records, parse, too_deep

if TYPE_CHECKING:
    from turnfold.streams.sources.opencode.adapter import OpenCodeAdapter


class Translator:
    """Reads one file. The adapters are imported when a record first needs them."""

    def __init__(self, conversation_id: str, format: str | None, authorities: Collection[str] | None) -> None:
        self._conversation_id = conversation_id
        self._format = "opencode" if format == "kilo" else format
        self._authorities = authorities

    def translate(self, records: Records, batch: Batch) -> None:
        authorities, add_event, add_line = self._authorities, batch.events.append, batch.lines.append
        is_named, may_be_native = self._format == "turnfold", self._format in (None, "turnfold")
        was_native = may_be_native
        for line, text in records:
            if isinstance(text, Rejected):
                batch.reject(line, text)
                continue
            if was_native or (may_be_native and b'"event_id"' in text):
                try:
                    event = event_from_json(text)
                    validate(event, authorities)
                except Rejected as rejected:
                    if is_named:
                        batch.reject(line, rejected)
                        continue
                else:
                    add_event(event)
                    add_line(line)
                    was_native = True
                    continue
            was_native = False
            self._adapt(line, text, batch)

    def _adapt(self, line: int, text: bytes, batch: Batch) -> None:
        try:
            for outcome in self._outcomes(text):
                batch.add(line, outcome, self._authorities)
        except Rejected as rejected:
            batch.reject(line, rejected)
        except RecursionError:
            batch.reject(line, too_deep())

    def _outcomes(self, text: bytes) -> Iterable[Outcome]:
        record = parse(text)
        if not isinstance(record, dict):
            raise Rejected("invalid", "expected a JSON object")
        if self._format is None and ("event_id" in record or "conversation_id" in record):
            return [event_from_json(text)]
        if self._format != "github" and (outcomes := self._opencode.read(record)) is not None:
            return outcomes
        if self._format != "opencode" and (outcome := self._from_github(record)) is not None:
            return [outcome]
        if self._format is None and "type" in record:
            return [event_from_dict(record)]
        raise Rejected("invalid", _UNRECOGNISED[self._format])

    @cached_property
    def _opencode(self) -> "OpenCodeAdapter":
        from turnfold.streams.sources.opencode.adapter import OpenCodeAdapter

        return OpenCodeAdapter(self._conversation_id)

    def _from_github(self, record: dict[str, Any]) -> Outcome | None:
        from turnfold.streams.sources.github import claim_of, event_name_of

        name = event_name_of(record)
        return claim_of(record, name, self._conversation_id, None) if name else None


_UNRECOGNISED = {
    None: 'no "type", "event_id" or "conversation_id", and not a record of OpenCode, Kilo or GitHub either',
    "opencode": "not a bus event, export or message of OpenCode or Kilo",
    "github": "not the payload of a GitHub webhook",
}
