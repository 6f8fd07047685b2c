"""One turn: its rows in order, and the evidence of how it ended."""

from bisect import bisect_left, insort

from msgspec import Struct, field

from turnfold.schemas.events import Error, Message
from turnfold.schemas.outputs import Outcome
from turnfold.tables.provenance import Basis, basis_of
from turnfold.tables.row import NO_TURN, Row
from turnfold.tables.usage import Usage

STOP_ERROR_NAME = "MessageAbortedError"

TurnKey = tuple[int, str]
"""The opener's place and id."""


class Ending(Struct, frozen=True, gc=False):
    outcome: Outcome
    error: Error | None
    time: int


class TurnState(Struct, eq=False, gc=False):
    """It outlives the re-homing of its opener, since endings, stop requests and bases stay under that id."""

    opener: Row
    usage: Usage = field(default_factory=Usage)
    followers: list[tuple[int, str, Row]] = field(default_factory=list)
    """Every row but the opener, sorted, as (place, id, row)."""
    last: Row | None = None
    """The last assistant row."""
    steps: int = 0

    ending: Ending | None = None
    stop_requested: bool = False
    retry_due: bool = False
    retries: int = 0
    basis: Basis | None = None
    failure_seq: int = 0
    """The latest evidence of a failure."""
    relapses: int = 0
    """How often it was started again, and failed again."""

    # Where `Turns` has filed it, and whether consumers hold it.
    key: TurnKey = (0, "")
    sort_key: str = ""
    own: Outcome | None = None
    """`own_outcome()` as filed."""
    filed: tuple[bool, ...] = (False,) * 5
    shown: bool = False

    def add(self, row: Row) -> None:
        row.turn_id = self.opener.message_id
        if row is not self.opener:
            insort(self.followers, (row.place, row.message_id, row))
        if row.role == "assistant":
            self._count(row, 1)

    def discard(self, row: Row) -> None:
        row.turn_id = NO_TURN
        if row is not self.opener:
            del self.followers[bisect_left(self.followers, (row.place, row.message_id))]
        if row.role == "assistant":
            self._count(row, -1)

    def _count(self, step: Row, sign: int) -> None:
        self.steps += sign
        self.usage.count(step, sign)
        self.last = self.followers[-1][2] if self.followers else self.opener if self.steps else None

    def update(self, row: Row, event: Message, native: bool) -> bool:
        """`Row.update` for one of its rows, with the sums kept right."""
        if row.role != "assistant":
            return row.update(event, native)
        self.usage.count(row, -1)
        changed = row.update(event, native)
        self.usage.count(row, 1)
        return changed

    def rows(self, start: Row | None = None) -> list[Row]:
        """In order, from the opener or from `start`."""
        if start is None or start is self.opener:
            return [self.opener, *(row for _, _, row in self.followers)]
        first = bisect_left(self.followers, (start.place, start.message_id))
        return [row for _, _, row in self.followers[first:]]

    def begin_step(self, event: Message) -> Basis:
        """A new assistant row clears the ending. A retry also clears the stop request, and reads again."""
        self.ending = None
        if self.retry_due:
            self.retry_due = self.stop_requested = False
            self.retries += 1
            self.basis = None
        if self.basis is None:
            self.basis = basis_of(event)
        return self.basis

    def is_stop(self, error: Error | None) -> bool:
        return self.stop_requested or (error is not None and error.name == STOP_ERROR_NAME)

    def end(self, outcome: Outcome, error: Error | None, time: int) -> None:
        if outcome in ("failed", "stopped"):
            self.retry_due = True
        if outcome != "failed":
            error = None
        elif error is None and self.ending is not None:
            # A close repeats a failure without its cause.
            error = self.ending.error
        self.ending = Ending(outcome, error, time)

    def note_failure(self, seq: int, started_seq: int) -> None:
        """One failure is often reported several times. It is another only after a new start."""
        if 0 < self.failure_seq < started_seq:
            self.relapses += 1
        self.failure_seq = seq

    def last_row_outcome(self) -> Outcome | None:
        """Lines 1 and 2 of the table of outcomes."""
        last = self.last
        if last is None:
            return None
        if last.error is not None:
            return "stopped" if last.stopped else "failed"
        if last.completed_at is not None and last.finish != "tool-calls":
            return "failed" if last.finish == "error" else "completed"
        return None

    def own_outcome(self) -> Outcome | None:
        """Lines 1 to 4: all that needs no other turn and no idle."""
        if outcome := self.last_row_outcome():
            return outcome
        if self.ending is not None:
            return self.ending.outcome
        if self.last is None and not self.opener.native_seq:
            return "queued"
        return None
