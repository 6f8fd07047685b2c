"""A conversation's turns in order, and the outcomes that depend on that order."""

from collections.abc import Iterator

from sortedcontainers import SortedList

from turnfold.schemas.outputs import Outcome
from turnfold.tables.row import Row
from turnfold.tables.turn import TurnKey, TurnState

_UNFILED = (False,) * 5
_BEFORE_ALL: TurnKey = (-(2**64), "")


class Turns:
    """Sorted indexes answer each rule's "last turn that..." without a walk over the conversation.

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

        self._all = SortedList()
        self._native = SortedList()  # has a native row
        self._answered = SortedList()  # has an assistant row
        self._decided = SortedList()  # its own rows or its ending say how it ended
        self._open = SortedList()  # superseded, incomplete or running, as other turns and idles have it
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
        self.evict(row)
        turn = self.by_id.get(turn_id)
        if turn is None:
            turn = self.by_id[turn_id] = TurnState(row)
        turn.add(row)
        self.touched[turn] = self.touched_rows[row] = None

    def evict(self, row: Row) -> None:
        if row.turn_id:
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
            for _, turn_id in self._open.irange(low, high, inclusive=(True, False)):
                self.touched[self.by_id[turn_id]] = None
            self._frontier = frontier

    def _file(self, turn: TurnState) -> bool:
        opener = turn.opener
        filed = _UNFILED
        if turn.exists():
            own, answered = turn.own_outcome(), turn.last is not None
            filed = (
                True,
                answered or opener.native_seq > 0,
                answered,
                own not in (None, "queued"),
                own is None,
            )
        key = (opener.place, opener.message_id)
        same_key = key == turn.key
        if same_key and filed == turn.filed:
            return False
        indexes = (self._all, self._native, self._answered, self._decided, self._open)
        for index, was_in, is_in in zip(indexes, turn.filed, filed, strict=True):
            if was_in and not (is_in and same_key):
                index.remove(turn.key)
            if is_in and not (was_in and same_key):
                index.add(key)
        turn.key, turn.filed = key, filed
        return True

    def _last_of(self, index: SortedList) -> TurnState | None:
        return self.by_id[index[-1][1]] if index else None

    def outcome(self, turn: TurnState) -> Outcome:
        if own := turn.own_outcome():
            return own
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
        if decided is None or decided.own_outcome() != "failed":
            return False
        # Open turns after the frontier are running, and those before it are superseded.
        later = self._open.irange(decided.key, self._frontier)
        return all(self.outcome(self.by_id[turn_id]) == "running" for _, turn_id in later)

    def last_native_row(self) -> Row | None:
        turn = self.last_native
        return None if turn is None else turn.last or turn.opener

    def native_rows_from(self, row: Row) -> list[Row]:
        first = self.by_id[row.turn_id]
        rows = list(first.rows(row))
        for _, turn_id in self._native.irange(first.key, inclusive=(False, True)):
            rows += [later for later in self.by_id[turn_id].rows() if later.native_seq]
        return rows
