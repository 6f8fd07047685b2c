"""Which turn a row belongs to."""

from collections.abc import Iterable

from turnfold.tables.row import Row
from turnfold.tables.turns import Turns


class Parentage:
    """Keeps each row in the turn that a walk through its parents reaches, without walking."""

    __slots__ = ("_children", "_rows", "_turns")

    def __init__(self, rows: dict[str, Row], turns: Turns) -> None:
        self._rows = rows
        self._turns = turns
        # Assistant rows by the parent that they name, present or not.
        self._children: dict[str, dict[str, Row]] = {}

    def link(self, row: Row) -> None:
        """Homes a row that is new, or has just named its parent, and every row below it."""
        if row.role == "assistant" and row.parent_id is not None and row.parent_id != row.message_id:
            siblings = self._children.get(row.parent_id)
            if siblings is None:
                siblings = self._children[row.parent_id] = {}
            siblings[row.message_id] = row
        self._home(row)

    def unlink(self, removed: Iterable[Row]) -> None:
        """Takes out rows that have left the table. Their children open turns of their own."""
        orphaned = []
        for row in removed:
            self._turns.evict(row)
            if row.parent_id in self._children:
                self._children[row.parent_id].pop(row.message_id, None)
            orphaned.append(self._children.pop(row.message_id, {}))
        for children in orphaned:
            for child in children.values():
                if not child.removed:
                    self._home(child)

    def _home(self, row: Row) -> None:
        family = self._family(row) if row.message_id in self._children else (row,)
        parent = (
            self._rows.get(row.parent_id) if row.role == "assistant" and row.parent_id is not None else None
        )
        if parent is None or parent is row:
            endless, turn_id = False, row.message_id
        else:
            endless, turn_id = parent.endless or parent in family, parent.turn_id
        for member in family:
            member.endless = endless
            self._turns.home(member, member.message_id if endless else turn_id)

    def _family(self, row: Row) -> list[Row]:
        """The row, then all whose walks pass through it."""
        family = [row]
        for member in family:
            if children := self._children.get(member.message_id):
                family += [child for child in children.values() if child is not row]
        return family
