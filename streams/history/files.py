"""History in files, which is admitted as it is read."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from turnfold.schemas.events import Event
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.folding import Fold, Log
from turnfold.streams.history.sorting import Sorter
from turnfold.streams.history.source import Progress, no_progress
from turnfold.streams.sources.batch import Batch
from turnfold.tables.ranking import Ranking

T = TypeVar("T")

_LINES_MAX = 1 << 40
_IDS_SUGGESTED = 3
_conversation_of = attrgetter("conversation_id")


@dataclass
class FileSource:
    """Can be read once. `reject` hears the file, the line and the reason of each reused event id."""

    batches: Iterable[Batch]
    ranking: Ranking
    reject: Callable[[str, int, object], None]
    only: str | None = None
    progress: Progress = no_progress
    count: int = field(default=0, init=False)
    _files: list[str] = field(default_factory=list, init=False)

    def map(self, work: Callable[[Fold], T]) -> Iterator[T]:
        with self.sorted() as events:
            done = 0
            for conversation_id in events.conversation_ids():
                with Fold(
                    Log(conversation_id, events.batches(conversation_id), self.refuse), self.ranking
                ) as fold:
                    result = work(fold)
                    # What a file's rejections are does not depend on where the work stopped.
                    done += fold.run().watermark
                self.progress("Folding", done, self.count)
                yield result

    @contextmanager
    def sorted(self) -> Iterator[Sorter[Event]]:
        """Until an event is admitted, its `seq` holds its file and line, for `refuse`."""
        others: dict[str, None] = {}
        with Sorter[Event](Event) as sorter:
            for batch in self.batches:
                if self._files[-1:] != [batch.file]:
                    self._files.append(batch.file)
                events, start = batch.events, (len(self._files) - 1) * _LINES_MAX
                for event, line in zip(events, batch.lines, strict=True):
                    event.seq = start + line
                if self.only is not None:
                    if len(others) <= _IDS_SUGGESTED:
                        others |= dict.fromkeys(map(_conversation_of, events))
                    events = [event for event in events if event.conversation_id == self.only]
                sorter.add(map(_conversation_of, events), events)
                self.count += len(events)
                self.progress("Reading", self.count, None)
            if self.only is not None and not self.count:
                raise TurnfoldError(
                    f"there is no conversation {quoted(self.only)} in the files{_hint(others)}"
                )
            yield sorter

    def refuse(self, event: Event, rejected: Rejected) -> None:
        file, line = divmod(event.seq, _LINES_MAX)
        self.reject(self._files[file], line, rejected)


def _hint(conversation_ids: dict[str, None]) -> str:
    if not conversation_ids:
        return ""
    more = " and others" if len(conversation_ids) > _IDS_SUGGESTED else ""
    return f"; they hold {', '.join(map(quoted, islice(conversation_ids, _IDS_SUGGESTED)))}{more}"
