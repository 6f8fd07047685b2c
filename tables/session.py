"""The agent's side of a conversation: its transcript, outcomes, retry plan and replies."""

from turnfold.schemas.events import Delivery, Event, Message, Removed, Revert, Signal
from turnfold.schemas.outputs import Provenance, RetryPlan, Turn
from turnfold.tables.changes import Changes
from turnfold.tables.history import History
from turnfold.tables.projection import Projection
from turnfold.tables.provenance import BasisReader, Reply
from turnfold.tables.records import turn_record
from turnfold.tables.retry import plan_for
from turnfold.tables.row import Row, error_bytes
from turnfold.tables.signals import Signals
from turnfold.tables.timing import time_of
from turnfold.tables.transcript import Transcript
from turnfold.tables.turn import TurnState


class Session:
    __slots__ = (
        "_basis_reader",
        "_conversation_id",
        "_reducer_version",
        "_status",
        "replies",
        "retry",
        "signals",
        "transcript",
        "turns",
    )

    def __init__(
        self, conversation_id: str, reducer_version: str, history: History, projection: Projection
    ) -> None:
        self._conversation_id = conversation_id
        self._reducer_version = reducer_version
        self.transcript = Transcript(conversation_id, reducer_version, history)
        self.turns = self.transcript.turns
        self.signals = Signals(self.transcript.rows, self.turns)
        self.replies: dict[str, Reply] = {}
        self.retry: RetryPlan | None = None
        self._basis_reader = BasisReader(projection)
        self._status: tuple[bool, bool] | None = None

    def status(self) -> tuple[bool, bool]:
        """Whether it is busy, and whether it needs attention."""
        if self._status is None:
            busy = self.signals.busy()
            self._status = (
                busy,
                not busy and not self.transcript.hidden and self.turns.last_ended_has_failed(),
            )
        return self._status

    def provenance(self, reply: Reply) -> Provenance:
        return self._basis_reader.record(self._conversation_id, self._reducer_version, reply)

    def turn_record(self, turn: TurnState, seq: int) -> Turn:
        outcome = self.turns.outcome(turn)
        return turn_record(self._conversation_id, seq, self._reducer_version, turn, outcome, self.retry)

    def apply(self, event: Event, changes: Changes | None) -> None:
        """Takes the events that can change rows and turns: all but claims, parts and deltas."""
        transcript = self.transcript
        if type(event) is Message:
            if row := transcript.apply_message(event):
                self._note_progress(row, event, changes)
        elif type(event) is Signal:
            self.transcript.size += error_bytes(event.error)
            self.signals.apply(event)
            if event.signal in ("idle", "turn_closed"):
                transcript.publisher.settle_all()
        elif type(event) is Delivery:
            self._apply_delivery(event, changes)
        elif type(event) is Removed:
            transcript.apply_removed(event, changes)
        elif type(event) is Revert:
            transcript.apply_revert(event)
        self._status = None
        turns = self.turns
        turns.refile()
        if self.retry is not None or (turns.last is not None and turns.last.own == "failed"):
            self._offer_retry()
        self._publish_rows(event.seq, changes)
        if turns.touched:
            self._publish_turns(event.seq, changes)

    def _apply_delivery(self, event: Delivery, changes: Changes | None) -> None:
        row = self.transcript.apply_delivery(event)
        if row is None:
            return
        if event.status == "failed":
            self.transcript.size += error_bytes(event.error)
            self.signals.apply_failed_delivery(event, row)
        if row not in self.turns.touched_rows:
            self.transcript.publisher.refresh(row, False, event.seq, changes)

    def _note_progress(self, row: Row, event: Message, changes: Changes | None) -> None:
        """A row's first appearance, its first error and its end each count once."""
        turn = self.turns.by_id[row.turn_id]
        if row.role == "assistant" and row.basis is None:
            row.basis = turn.begin_step(event)
        if row.error is not None and row.error_at is None:
            row.error_at, row.stopped = time_of(event), turn.is_stop(row.error)
            if row.role == "assistant":
                turn.retry_due = True
                turn.note_failure(event.seq, self.signals.started_seq)
        if row.basis is not None and row.has_ended() and row.message_id not in self.replies:
            prompt_event_id = turn.opener.first_event_id if turn.opener.role == "user" else None
            reply = Reply(event.seq, row.message_id, row.turn_id, prompt_event_id, row.basis)
            self.replies[row.message_id] = reply
            if changes is not None:
                changes.provenance.append(self.provenance(reply))

    def _offer_retry(self) -> None:
        last, plan = self.turns.last, None
        has_failed = last is not None and last.opener.role == "user" and last.own == "failed"
        if last is not None and has_failed and not self.transcript.hidden and not self.signals.busy():
            plan = plan_for(self._conversation_id, last)
        if plan != self.retry:
            for offer in (self.retry, plan):
                if offer is not None:
                    self.turns.touched[self.turns.by_id[offer.message_id]] = None
            self.retry = plan

    def _publish_rows(self, seq: int, changes: Changes | None) -> None:
        publisher, touched = self.transcript.publisher, self.turns.touched_rows
        turn = self.turns.last_native
        before, after = publisher.last_native, None if turn is None else turn.last or turn.opener
        if before is not after:
            # An empty failure shows only while it is the last native row.
            publisher.last_native = after
            for row in (before, after):
                if row is not None and row.error is not None and row not in touched:
                    publisher.refresh(row, False, seq, changes)
        for row in touched:
            publisher.refresh(row, True, seq, changes)
            if row.removed:
                publisher.settle(row)
        touched.clear()
        publisher.flush(seq, changes)

    def _publish_turns(self, seq: int, changes: Changes | None) -> None:
        touched = self.turns.touched
        for turn in touched:
            opener, was_shown = turn.opener, turn.shown
            turn.shown = opener.turn_id == opener.message_id and not opener.hidden
            if changes is not None and (turn.shown or was_shown):
                record = self.turn_record(turn, seq) if turn.shown else None
                changes.turns[self._conversation_id, opener.message_id] = record
            if opener.removed:
                del self.turns.by_id[opener.message_id]
        touched.clear()
