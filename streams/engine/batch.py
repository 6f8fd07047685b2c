"""One poll's records on their way through the agents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from turnfold.schemas.codec import EVENTS, Writers
from turnfold.schemas.events import Event
from turnfold.streams.engine.arrived import Arrived
from turnfold.streams.engine.transaction import Folded, Transaction
from turnfold.tables.changes import Changes

Group = dict[int, Any]
"""One conversation's events, by their places among the records."""
Groups = dict[str | None, Group]
"""By conversation. Under None are the undecodable records, each a Rejected."""


class Batch:
    def __init__(self, transaction: Transaction, arrived: Arrived) -> None:
        self.transaction, self.arrived = transaction, arrived
        self.admitted: list[int] = []
        """The places of the events that were admitted, conversation by conversation."""
        self.grown: list[tuple[Folded, int]] = []
        """Those conversations, each with its number of new events."""
        self.changes = Changes()
        self.deferred: dict[int, tuple[int, str | None]] = {}
        """Partitions to read again from an offset, after waking the long conversation that is named."""
        self.spoiled: set[str] = set()
        """Conversations on which an agent raised, so that the transaction may hold half of an event."""

    def decode(self, writers: Writers) -> Iterator[tuple[int, Groups]]:
        """Each partition's records by conversation.

        Those with one key are decoded side by side, so that folding reads memory in order.
        """
        orders = {number: [*chain(*places.values())] for number, places in self.arrived.by_key.items()}
        values = picker([*chain(*orders.values())])(self.arrived.values)
        events = iter(EVENTS.decode(values, writers))
        for partition, order in orders.items():
            groups: Groups = defaultdict(dict)
            for at, event in zip(order, events, strict=False):
                groups[getattr(event, "conversation_id", None)][at] = event
            yield partition, groups

    def new_events(self) -> list[Event]:
        """Those that were admitted, until they are logged."""
        return [event for folded, new in self.grown for event in folded.conversation.history.recent[-new:]]

    def release(self) -> None:
        """Frees its records before the next poll. An agent's loop holds on to the batch for longer."""
        self.arrived, self.changes, self.admitted = Arrived(), Changes(), []


def picker(places: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """What takes these places out of a column."""
    return itemgetter(*places) if len(places) > 1 else lambda column: [column[at] for at in places]
