"""A conversation's turns in order, and the outcomes that depend on that order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator

from turnfold.schemas.outputs import Outcome
from turnfold.tables.row import NO_TURN, Row
from turnfold.tables.turn import TurnKey, TurnState

_UNFILED = (False,) * 5
_BEFORE_ALL: TurnKey = (-(2**64), "")


class Turns:
    """Sorted indexes answer each rule's "last turn that..." without a walk over the conversation.

    They are plain lists: turns nearly always arrive in order, and a late one costs a block move.
    Change turns and rows freely, touch them, and call `refile` before the next question.
    """

    __slots__ = (
        "_all",
        "_answered",
        "_decided",
        "_frontier",
        "_native",
        "_open",
        "by_id",
        "idle_seq",
        "last",
        "last_answered",
        "last_native",
        "touched",
        "touched_rows",
    )

    def __init__(self) -> None:
        self.by_id: dict[str, TurnState] = {}
        self.idle_seq = 0
        # What this event has changed, as ordered sets.
        self.touched: dict[TurnState, None] = {}
        self.touched_rows: dict[Row, None] = {}

        self._all: list[TurnKey] = []
        self._native: list[TurnKey] = []  # has a native row
        self._answered: list[TurnKey] = []  # has an assistant row
        self._decided: list[TurnKey] = []  # its own rows or its ending say how it ended
        self._open: list[TurnKey] = []  # superseded, incomplete or running
        self._frontier = _BEFORE_ALL  # the key of the last answered turn
        self.last: TurnState | None = None
        self.last_native: TurnState | None = None
        self.last_answered: TurnState | None = None

    def __iter__(self) -> Iterator[TurnState]:
        return (self.by_id[turn_id] for _, turn_id in self._all)

    def home(self, row: Row, turn_id: str) -> None:
        """Puts a row in a turn, which it opens if the id is its own."""
        if row.turn_id == turn_id:
            return
        if row.turn_id != NO_TURN:
            self.evict(row)
        turn = self.by_id.get(turn_id)
        if turn is None:
            turn = self.by_id[turn_id] = TurnState(row)
        turn.add(row)
        self.touched[turn] = self.touched_rows[row] = None

    def evict(self, row: Row) -> None:
        turn = self.by_id[row.turn_id]
        turn.discard(row)
        self.touched[turn] = self.touched_rows[row] = None

    def move(self, row: Row, place: int) -> None:
        turn = self.by_id[row.turn_id]
        turn.discard(row)
        row.place = place
        turn.add(row)
        self.touched[turn] = None
        # Every sort key in a turn starts with its opener's.
        self.touched_rows.update(dict.fromkeys(turn.rows() if row is turn.opener else (row,)))

    def refile(self) -> None:
        moved = False
        for turn in self.touched:
            moved |= self._file(turn)
        if not moved:
            return
        self.last = self._last_of(self._all)
        self.last_native = self._last_of(self._native)
        self.last_answered = self._last_of(self._answered)
        frontier = _BEFORE_ALL if self.last_answered is None else self.last_answered.key
        if frontier != self._frontier:
            # The open turns that it passed are now superseded, or no longer.
            low, high = sorted((frontier, self._frontier))
            for _, turn_id in self._open[bisect_left(self._open, low) : bisect_left(self._open, high)]:
                self.touched[self.by_id[turn_id]] = None
            self._frontier = frontier

    def _file(self, turn: TurnState) -> bool:
        opener, filed = turn.opener, _UNFILED
        if opener.turn_id == opener.message_id:
            own = turn.own = turn.own_outcome()
            answered = turn.last is not None
            decided = own is not None and own != "queued"
            filed = (True, answered or opener.native_seq > 0, answered, decided, own is None)
        old_key = turn.key
        moved = opener.place != old_key[0] or not turn.sort_key
        if not moved and filed == turn.filed:
            return False
        if moved:
            turn.key, turn.sort_key = (opener.place, opener.message_id), opener.sort_key()
        indexes = (self._all, self._native, self._answered, self._decided, self._open)
        for index, was_in, is_in in zip(indexes, turn.filed, filed, strict=True):
            if was_in and (moved or not is_in):
                del index[bisect_left(index, old_key)]
            if is_in and (moved or not was_in):
                insort(index, turn.key)
        turn.filed = filed
        return True

    def _last_of(self, index: list[TurnKey]) -> TurnState | None:
        return self.by_id[index[-1][1]] if index else None

    def outcome(self, turn: TurnState) -> Outcome:
        if turn.own is not None:
            return turn.own
        if turn.key < self._frontier:
            return "superseded"
        if turn.last is not None and turn.last.first_seq < self.idle_seq:
            return "incomplete"
        return "running"

    def any_running(self) -> bool:
        """If any turn is running, then so is the last open one."""
        turn = self._last_of(self._open)
        return turn is not None and self.outcome(turn) == "running"

    def last_ended_has_failed(self) -> bool:
        """Whether the last turn that is neither queued nor running has failed."""
        decided = self._last_of(self._decided)
        if decided is None or decided.own != "failed":
            return False
        # Open turns after the frontier are running, and those before it are superseded.
        later = bisect_left(self._open, decided.key)
        return later == len(self._open) or self.outcome(self.by_id[self._open[later][1]]) == "running"

    def native_rows_from(self, row: Row) -> list[Row]:
        first = self.by_id[row.turn_id]
        rows = first.rows(row)
        for _, turn_id in self._native[bisect_right(self._native, first.key) :]:
            rows += [later for later in self.by_id[turn_id].rows() if later.native_seq]
        return rows
