"""What signals say: whether the session is busy, and how its turns ended."""

from turnfold.schemas.events import CloseReason, Delivery, Error, Signal
from turnfold.schemas.outputs import Outcome
from turnfold.tables.row import Row
from turnfold.tables.timing import time_of
from turnfold.tables.turn import TurnState
from turnfold.tables.turns import Turns

_CLOSES: dict[CloseReason | None, Outcome] = {
    "completed": "completed",
    "error": "failed",
    "interrupted": "stopped",
    "superseded": "superseded",
}


class Signals:
    __slots__ = ("_busy", "_latest_time", "_rows", "_turns", "started_seq")

    def __init__(self, rows: dict[str, Row], turns: Turns) -> None:
        self._rows = rows
        self._turns = turns
        self._latest_time: int | None = None
        self._busy: bool | None = None  # unknown until the first `busy`
        self.started_seq = 0  # the latest `busy`

    def busy(self) -> bool:
        return self._turns.any_running() if self._busy is None else self._busy

    def apply(self, event: Signal) -> None:
        if event.signal in ("busy", "idle"):
            self._apply_activity(event)
            return
        turn = self._addressee(event.message_id)
        if event.signal == "stop_requested":
            if turn is not None:
                turn.stop_requested = True
            return
        if event.signal == "error" or event.reason == "error":
            # A retry that fails before its first row reaches no turn, yet it is a new failure of the last.
            failing = self._turns.last if turn is None and event.message_id is None else turn
            if failing is not None:
                failing.note_failure(event.seq, self.started_seq)
        if turn is None:
            return
        if event.signal == "error":
            self._fail(turn, event.error, time_of(event))
        elif turn.last is not None or event.reason in ("error", "interrupted"):
            turn.end(_CLOSES[event.reason], event.error, time_of(event))
            self._turns.touched[turn] = None

    def apply_failed_delivery(self, event: Delivery, row: Row) -> None:
        turn = self._turns.by_id[row.turn_id]
        # A prompt that never reached the runtime fails once for each time that it is sent.
        turn.note_failure(event.seq, self.started_seq if row.native_seq else event.seq)
        self._fail(turn, event.error, time_of(event))

    def _fail(self, turn: TurnState, error: Error | None, time: int) -> None:
        turn.end("stopped" if turn.is_stop(error) else "failed", error, time)
        self._turns.touched[turn] = None

    def _apply_activity(self, event: Signal) -> None:
        time, turns = time_of(event), self._turns
        if self._latest_time is not None and time < self._latest_time:
            return
        self._latest_time = time
        if event.signal == "busy":
            self._busy, self.started_seq = True, event.seq
            return
        if self._busy:
            self._busy = False
        if turns.last_answered is not None and turns.outcome(turns.last_answered) == "running":
            turns.touched[turns.last_answered] = None
        turns.idle_seq = event.seq

    def _addressee(self, message_id: str | None) -> TurnState | None:
        turns = self._turns
        if message_id is not None:
            row = self._rows.get(message_id)
            return None if row is None else turns.by_id[row.turn_id]
        # Only the last turn with an assistant row can be running: it supersedes the others.
        if turns.last_answered is not None and turns.outcome(turns.last_answered) == "running":
            return turns.last_answered
        if turns.last_native is not None and turns.outcome(turns.last_native) in ("running", "incomplete"):
            return turns.last_native
        return None
