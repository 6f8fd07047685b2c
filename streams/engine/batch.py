"""One poll's records on their way through the agents."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from turnfold.schemas.codec import EVENTS, Writers
from turnfold.schemas.events import Event
from turnfold.streams.engine.arrived import Arrived
from turnfold.streams.engine.transaction import Folded, Transaction
from turnfold.tables.changes import Changes


class Group(NamedTuple):
    """One conversation's events and their places among the records, in the order of arrival."""

    places: list[int]
    events: list[Any]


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
            yield partition, _grouped(order, list(islice(events, len(order))))

    def new_events(self) -> list[Event]:
        """Those that were admitted, until they are logged."""
        return [event for folded, new in self.grown for event in folded.conversation.history.recent[-new:]]

    def release(self) -> None:
        """Frees its records before the next poll. An agent's loop holds on to the batch for longer."""
        self.arrived, self.changes, self.admitted = Arrived(), Changes(), []


def _grouped(places: list[int], events: list[Any]) -> Groups:
    groups: Groups = {}
    end = 0
    for name, run in groupby(map(getattr, events, repeat("conversation_id"), repeat(None))):
        span = slice(end, end := end + len(list(run)))
        if group := groups.get(name):
            group.places.extend(places[span])
            group.events.extend(events[span])
        else:
            groups[name] = Group(places[span], events[span])
    for name, group in groups.items():
        if (order := sorted(group.places)) != group.places:  # It came under several keys.
            by_place = dict(zip(*group, strict=True))
            groups[name] = Group(order, [by_place[at] for at in order])
    return groups


def picker(places: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """What takes these places out of a column."""
    return itemgetter(*places) if len(places) > 1 else lambda column: [column[at] for at in places]
