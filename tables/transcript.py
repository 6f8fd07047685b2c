"""Folds every event but claims into rows and turns."""

from turnfold.schemas.events import Delivery, Delta, Message, Part, Removed, Revert, Role
from turnfold.tables.changes import Changes
from turnfold.tables.history import History
from turnfold.tables.parentage import Parentage
from turnfold.tables.parts import LoggedPart
from turnfold.tables.publisher import Publisher
from turnfold.tables.row import NO_TURN, Row, error_bytes
from turnfold.tables.timing import time_of
from turnfold.tables.turns import Turns

# Measured with tracemalloc; tests/tables/test_memory.py holds them to it.
_SESSION_BYTES = 1300
_ROW_BYTES = 800
_TURN_BYTES = 600
_PART_BYTES = 260
_REMOVAL_BYTES = 120


class Transcript:
    """Rows and their parts. A change of structure only touches them, and the session publishes those."""

    __slots__ = (
        "_awaited",
        "_parentage",
        "_removed",
        "hidden",
        "prompts",
        "publisher",
        "rewritten_seqs",
        "rows",
        "size",
        "turns",
    )

    def __init__(self, conversation_id: str, reducer_version: str, history: History) -> None:
        self.rows: dict[str, Row] = {}
        self.turns = Turns()
        self.publisher = Publisher(conversation_id, reducer_version, history, self.turns)
        self._parentage = Parentage(self.rows, self.turns)
        self._awaited: dict[str, Row] = {}  # parts that came before their message
        self._removed: set[str] = set()
        self.hidden: list[Row] = []  # empty unless a revert mark is set
        self.prompts: list[Row] = []  # in the order that they became native
        self.rewritten_seqs: list[int] = []  # reverts, and removals of a whole message
        self.size = _SESSION_BYTES  # estimated, for the whole session

    def apply_message(self, event: Message) -> Row | None:
        """Returns the row, unless it was removed or the event changed nothing."""
        row = self.rows.get(event.message_id) or self._new_row(event, event.role)
        if row is None:
            return None
        native = not (event.synthetic and row.role == "user")
        became_native = native and not row.native_seq
        if became_native:
            self._make_native(row, event.seq)

        turns, parent_id = self.turns, row.parent_id
        turn = turns.by_id[row.turn_id] if row.turn_id != NO_TURN else None
        changed = row.update(event, native) if turn is None else turn.update(row, event, native)
        if row.completed_at is not None or row.error is not None:
            self.publisher.settle(row)
        if turn is not None and not changed and not became_native:
            return None

        self.size += _kept_bytes(event)
        self._position(row, relink=row.parent_id is not parent_id)
        turns.touched[turns.by_id[row.turn_id]] = turns.touched_rows[row] = None
        return row

    def apply_delivery(self, event: Delivery) -> Row | None:
        """Returns the row, unless it is removed."""
        if event.status == "canceled":
            known = self.rows.get(event.message_id)
            if known is not None and known.native_seq:
                self.rewritten_seqs.append(event.seq)
            self._remove_message(event.message_id)
            return None
        row = self.rows.get(event.message_id) or self._new_row(event, "user")
        if row is None:
            return None
        if event.text is not None and not row.delivery_seq:
            row.delivery_seq = event.seq
        time = time_of(event)
        if row.queued_at is None or time < row.queued_at:
            row.queued_at = time
            self._position(row, relink=False)
            self.turns.touched_rows[row] = None
        return row

    def apply_revert(self, event: Revert) -> None:
        self.rewritten_seqs.append(event.seq)
        hidden = []
        if event.message_id is not None:
            start = self.rows.get(event.message_id)
            if start is None or not start.native_seq:
                return
            hidden = self.turns.native_rows_from(start)
        staying = set(hidden).intersection(self.hidden)
        for row in (*self.hidden, *hidden):
            if row not in staying:
                row.hidden = not row.hidden
                self.turns.touched_rows[row] = None
                if row.turn_id == row.message_id:
                    self.turns.touched[self.turns.by_id[row.turn_id]] = None
        self.hidden = hidden

    def apply_removed(self, event: Removed, changes: Changes | None) -> None:
        if event.part_id is None:
            self.rewritten_seqs.append(event.seq)
            self._remove_message(event.message_id)
        elif row := self.rows.get(event.message_id) or self._awaited_row(event.message_id):
            self.size += _REMOVAL_BYTES + len(event.part_id)
            if part := row.remove_part(event.part_id):
                self.publisher.withdraw_part(row, part, changes)
            self.publisher.refresh(row, False, event.seq, changes)

    def apply_part(self, event: Part, changes: Changes | None) -> None:
        row = self.rows.get(event.message_id) or self._awaited_row(event.message_id)
        if row is None:
            return
        part = row.parts.get(event.part_id) or self._new_part(row, event.part_id)
        if part is None:
            return
        was_output = part.is_output
        if not part.replace(event):
            return
        if part.is_output is not was_output:
            row.output_count += part.is_output - was_output
        # Only an empty failure and a delivery text depend on a row's parts.
        if row.error is not None or row.delivery_shown:
            self.publisher.refresh(row, False, event.seq, changes)
            self.publisher.flush(event.seq, changes)
        if changes is not None and row.shown:
            self.publisher.send_part(row, part, event, changes)

    def apply_delta(self, event: Delta, changes: Changes | None) -> LoggedPart | None:
        """Returns the part if, until another kind of event comes, its deltas need only be appended."""
        row = self.rows.get(event.message_id) or self._awaited_row(event.message_id)
        if row is None:
            return None
        part = row.parts.get(event.part_id)
        if part is None:
            part = None if event.offset else self._new_part(row, event.part_id)
            if part is None:
                return None
            part.is_output = True
            row.output_count += 1
            self.publisher.refresh(row, False, event.seq, changes)
        if not part.append(event):
            return None
        self.publisher.note_delta(row, part)
        self.publisher.flush(event.seq, changes)
        return None if row.has_ended() else part

    def _awaited_row(self, message_id: str) -> Row | None:
        """None if the message was removed."""
        row = self._awaited.get(message_id)
        if row is None and message_id not in self._removed:
            row = self._awaited[message_id] = Row(message_id)
            self.size += _ROW_BYTES + len(message_id)
        return row

    def _new_row(self, event: Message | Delivery, role: Role) -> Row | None:
        row = self._awaited_row(event.message_id)
        if row is not None:
            self.rows[row.message_id] = self._awaited.pop(row.message_id)
            row.role, row.first_seq, row.first_event_id = role, event.seq, event.event_id
            row.first_time = time_of(event)
        return row

    def _new_part(self, row: Row, part_id: str) -> LoggedPart | None:
        """None if that part was removed."""
        if row.removed_parts is not None and part_id in row.removed_parts:
            return None
        part = row.parts[part_id] = LoggedPart(row.message_id, part_id, row.part_count)
        row.part_count += 1
        self.size += _PART_BYTES + len(part_id)
        return part

    def _make_native(self, row: Row, seq: int) -> None:
        row.native_seq = seq
        if row.role == "user":
            self.prompts.append(row)
        if self.hidden:
            self._remove_hidden()

    def _position(self, row: Row, relink: bool) -> None:
        place = row.due_place()
        if row.turn_id == NO_TURN:
            row.place, relink = place, True
        elif place != row.place:
            self.turns.move(row, place)
        if relink:
            self._parentage.link(row)
            if row.turn_id == row.message_id:
                self.size += _TURN_BYTES

    def _remove_message(self, message_id: str) -> None:
        row = self.rows.get(message_id)
        if row is None:
            self._awaited.pop(message_id, None)
            self._removed.add(message_id)
            self.size += _REMOVAL_BYTES + len(message_id)
        elif row.hidden:
            self._remove_hidden()
        else:
            self._remove([row])

    def _remove_hidden(self) -> None:
        hidden, self.hidden = self.hidden, []
        self._remove(hidden)

    def _remove(self, rows: list[Row]) -> None:
        for row in rows:
            row.removed = True
            del self.rows[row.message_id]
            self._removed.add(row.message_id)
        self._parentage.unlink(rows)


def _kept_bytes(event: Message) -> int:
    """The length of the strings that a row may keep of it."""
    size = len(event.parent_id or "") + len(event.finish or "") + len(event.effort or "")
    size += len(event.model or "") + len(event.agent or "")
    return size if event.error is None else size + error_bytes(event.error)
