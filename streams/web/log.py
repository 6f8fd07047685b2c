"""A conversation's committed log, read in slices so that no step holds the GIL or much memory for long."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice

from turnfold.schemas.events import Event
from turnfold.schemas.log import decode_entries, events_of
from turnfold.streams.engine.view import WorkerView
from turnfold.streams.web.problems import Problem
from turnfold.streams.web.threads import Threads

SLICE_ENTRIES = 1024
SLICE_BYTES = 1024 * 1024


class Log:
    """Its reads block, and belong on a thread."""

    def __init__(self, view: WorkerView, threads: Threads) -> None:
        self._view, self._threads = view, threads

    def refuse_erased(self, conversation_id: str) -> None:
        if conversation_id in self._view.control.erasures:
            raise Problem(410, "this conversation was erased", "id")

    def slices(self, conversation_id: str, after: int, until: int) -> Iterator[list[bytes]]:
        """The entries with `after < seq <= until`."""
        while after < until:
            self._threads.give_way()
            values = self._view.entries(
                conversation_id, after, min(after + SLICE_ENTRIES, until), SLICE_BYTES
            )
            self.refuse_erased(conversation_id)
            assert values, "only an erasure shortens a log"
            yield values
            after += len(values)

    def events(self, values: Sequence[bytes]) -> list[Event]:
        # A writer's schema is on `control` before its first event is logged.
        return events_of(values, self._view.control.schemas.get)

    def pick_entries(self, conversation_id: str, seqs: Sequence[int]) -> Iterator[bytes]:
        """The entries with these seqs, which ascend. Near ones share a read."""
        for _, group in groupby(seqs, key=lambda seq: seq // SLICE_ENTRIES):
            near = set(group)
            span = chain.from_iterable(self.slices(conversation_id, min(near) - 1, max(near)))
            yield from [value for seq, value in enumerate(span, min(near)) if seq in near]

    def pick(self, conversation_id: str, seqs: Sequence[int]) -> list[Event]:
        values = self.pick_entries(conversation_id, seqs)
        events: list[Event] = []
        while some := list(islice(values, SLICE_ENTRIES)):
            events += self.events(some)
        return events

    def seq_at(self, conversation_id: str, time: int, watermark: int) -> int:
        """The length of the longest start of the log that was admitted by then."""
        for values in self.slices(conversation_id, 0, watermark):
            for entry in decode_entries(values):
                if entry.admitted_at > time:
                    return entry.seq - 1
        return watermark
