"""Keeps consumers of `transcript` in step with the rows.

What consumers hold is tracked with or without a sink, so a conversation that was folded in silence
goes on to emit exactly what one that always emitted does.
"""

from turnfold.schemas.events import Part
from turnfold.schemas.outputs import TranscriptRecord
from turnfold.tables.changes import Changes
from turnfold.tables.history import History
from turnfold.tables.parts import DELIVERY_PART_ID, LoggedPart, seqs_of, show_event
from turnfold.tables.records import row_record
from turnfold.tables.row import NO_TURN, Row
from turnfold.tables.turns import Turns

LATE_DELTAS_SENT_AT_ONCE = 32
"""After its row's end nothing is sure to settle a delta. Past this many, only each doubling is sent."""


class Publisher:
    __slots__ = (
        "_conversation_id",
        "_due",
        "_history",
        "_reducer_version",
        "_turns",
        "_unsettled",
        "last_native",
    )

    def __init__(self, conversation_id: str, reducer_version: str, history: History, turns: Turns) -> None:
        self._conversation_id = conversation_id
        self._reducer_version = reducer_version
        self._history = history
        self._turns = turns
        self._unsettled: dict[Row, dict[LoggedPart, None]] = {}
        # Parts to send at the end of this event, so that their bodies are read together.
        self._due: list[tuple[Row, LoggedPart]] = []
        self.last_native: Row | None = None

    def refresh(self, row: Row, changed: bool, seq: int, changes: Changes | None) -> None:
        """Shows or withdraws a row, its parts and its delivery text. `changed` is about its own fields."""
        was_shown, had_delivery = row.shown, row.delivery_shown
        left_out = row.error is not None and row.is_empty_failure() and row is not self.last_native
        row.shown = row.turn_id != NO_TURN and not row.hidden and not left_out
        row.delivery_shown = row.shown and row.delivery_seq > 0 and row.shows_delivery()
        if changes is None:
            return
        conversation_id, message_id, records = self._conversation_id, row.message_id, changes.transcript
        if had_delivery and not row.delivery_shown:
            records[conversation_id, message_id, DELIVERY_PART_ID] = None
        if row.shown:
            if changed or not was_shown:
                shown = row_record(row, self._turns.by_id[row.turn_id])
                records[conversation_id, message_id, None] = TranscriptRecord(
                    conversation_id, seq, self._reducer_version, message_id, shown, None
                )
            if (row.parts and not was_shown) or (row.delivery_shown and not had_delivery):
                self._due += [(row, part) for part in row.visible_parts()]
        elif was_shown:
            for part_id in (*row.parts, None):
                records[conversation_id, message_id, part_id] = None

    def send_part(self, row: Row, part: LoggedPart, event: Part, changes: Changes) -> None:
        """Sends the part that `event` has just replaced."""
        if part.text_seq != part.seq:
            self._due.append((row, part))
            self.flush(event.seq, changes)
            return
        conversation_id, message_id = self._conversation_id, event.message_id
        shown = show_event(event, part.position, event.text)
        changes.transcript[conversation_id, message_id, event.part_id] = TranscriptRecord(
            conversation_id, event.seq, self._reducer_version, message_id, None, shown
        )

    def withdraw_part(self, row: Row, part: LoggedPart, changes: Changes | None) -> None:
        if row.shown and changes is not None:
            changes.transcript[self._conversation_id, row.message_id, part.part_id] = None

    def note_delta(self, row: Row, part: LoggedPart) -> None:
        """Sending a part for each delta would be quadratic, so it waits to be settled."""
        if row.has_ended():
            late = part.late_deltas = part.late_deltas + 1
            if late <= LATE_DELTAS_SENT_AT_ONCE or late.bit_count() == 1:
                part.unsettled = False
                self._due.append((row, part))
                return
        if not part.unsettled:
            part.unsettled = True
            self._unsettled.setdefault(row, {})[part] = None

    def settle(self, row: Row) -> None:
        for part in self._unsettled.pop(row, ()):
            if part.unsettled:
                part.unsettled = False
                self._due.append((row, part))

    def settle_all(self) -> None:
        for row in list(self._unsettled):
            self.settle(row)

    def flush(self, seq: int, changes: Changes | None) -> None:
        if not self._due:
            return
        due, self._due = self._due, []
        if changes is None:
            return
        parts = dict.fromkeys([part for row, part in due if row.shown])
        events = self._history.by_seq(seqs_of(parts))
        for part in parts:
            changes.transcript[self._conversation_id, part.message_id, part.part_id] = TranscriptRecord(
                self._conversation_id, seq, self._reducer_version, part.message_id, None, part.show(events)
            )
