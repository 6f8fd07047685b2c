"""One conversation: admission to its log, and the state folded from that log."""

from collections.abc import Iterable

from turnfold.schemas.events import Claim, Delta, Event, Part
from turnfold.schemas.outputs import RetryPlan, Summary
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import quoted, same_body
from turnfold.tables.changes import Changes
from turnfold.tables.history import Archive, History
from turnfold.tables.parts import LoggedPart
from turnfold.tables.projection import Projection
from turnfold.tables.ranking import Ranking
from turnfold.tables.session import Session
from turnfold.tables.transcript import Transcript

# Measured with tracemalloc; tests/tables/test_memory.py holds them to it.
_CONVERSATION_BYTES = 800
_EVENT_BYTES = 100


class Conversation:
    """A pure function of the events admitted, in their order.

    It holds no reference cycle, so dropping it frees it at once. It is not safe to share between
    threads, even for reading. If a rule raises, drop it and fold the log again.
    """

    __slots__ = (
        "_recent",
        "_released_bytes",
        "_seqs",
        "_session",
        "_stream",
        "_stream_bytes",
        "_stream_message_id",
        "_stream_part_id",
        "_stream_start",
        "_transcript",
        "admitted_at",
        "conversation_id",
        "history",
        "projection",
        "ranking",
    )

    def __init__(self, conversation_id: str, ranking: Ranking, archive: Archive | None = None) -> None:
        self.conversation_id = conversation_id
        self.ranking = ranking
        self.admitted_at = 0  # the latest so far
        self.history = History(archive)
        self.projection = Projection(ranking)
        self._recent = self.history.recent
        self._seqs: dict[str, int] = {}
        self._session: Session | None = None
        self._transcript: Transcript | None = None  # the session's, one step nearer
        self._released_bytes = _CONVERSATION_BYTES
        # Most events are deltas that continue the one before. Such a run is only measured here,
        # and its part learns of it when it ends: reaching the part would cost several cache misses.
        self._stream: LoggedPart | None = None
        self._stream_message_id: str | None = None
        self._stream_part_id: str | None = None
        self._stream_start = self._stream_bytes = 0

    def admit(self, event: Event, changes: Changes | None = None) -> bool:
        """Gives a valid event its `seq`, and folds it. Returns False for a repeat.

        Raises Rejected, with nothing changed, if the id was used for something else.
        With no `changes` no record is built, and the state ends the same.
        """
        seqs = self._seqs
        seq = len(seqs) + 1
        if seqs.setdefault(event.event_id, seq) != seq:
            self._check_repeat(event, seqs[event.event_id])
            return False
        admitted_at = event.admitted_at
        if admitted_at is None:
            admitted_at = self.admitted_at if event.observed_at is None else event.observed_at
            event.admitted_at = admitted_at
        if admitted_at > self.admitted_at or seq == 1:
            self.admitted_at = admitted_at
        event.seq = seq
        self._recent.append(event)

        if (
            type(event) is Delta
            and event.part_id == self._stream_part_id
            and event.message_id == self._stream_message_id
            and (event.offset is None or event.offset == self._stream_bytes)
        ):
            self._stream_bytes += len(event.text.encode())
            return True

        if self._stream is not None:
            self._end_stream(self._stream, seq)
        if type(event) is Claim:
            self.projection.apply(event, changes)
        elif type(event) is Part:
            (self._transcript or self.session.transcript).apply_part(event, changes)
        elif type(event) is not Delta:
            (self._session or self.session).apply(event, changes)
        elif part := (self._transcript or self.session.transcript).apply_delta(event, changes):
            self._stream, self._stream_message_id, self._stream_part_id = (
                part,
                event.message_id,
                event.part_id,
            )
            self._stream_start, self._stream_bytes = seq + 1, part.text_bytes
        return True

    def _end_stream(self, part: LoggedPart, before_seq: int) -> None:
        if self._stream_start < before_seq:
            part.extend(range(self._stream_start, before_seq), self._stream_bytes)
        self._stream = self._stream_part_id = self._stream_message_id = None

    def _check_repeat(self, event: Event, first_seq: int) -> None:
        if not same_body(event, self.history.event(first_seq)):
            raise Rejected(
                "id_reused",
                f"event_id {quoted(event.event_id)} was admitted at seq {first_seq} with other content"
                " (id_reused); give a new event a new id",
            )

    @property
    def watermark(self) -> int:
        """The last seq applied."""
        return len(self._seqs)

    @property
    def session(self) -> Session:
        """With every delta applied. It is made when first needed: many conversations hold only claims."""
        if self._stream is not None:
            self._end_stream(self._stream, self.watermark + 1)
        if self._session is None:
            self._session = Session(
                self.conversation_id, self.ranking.reducer_version, self.history, self.projection
            )
            self._transcript = self._session.transcript
        return self._session

    @property
    def retry(self) -> RetryPlan | None:
        """The plan on offer, as recorded. `retry.select_retry` applies a caller's selection."""
        return None if self._session is None else self._session.retry

    @property
    def busy(self) -> bool:
        return self._session is not None and self._session.status()[0]

    def seq_of(self, event_id: str) -> int | None:
        return self._seqs.get(event_id)

    def events(self, seqs: Iterable[int]) -> list[Event]:
        """Admitted events, in the order asked for, whether released or not."""
        wanted = list(seqs)
        found = self.history.by_seq(wanted)
        return [found[seq] for seq in wanted]

    def release(self, seq: int) -> None:
        """Drops the events up to `seq` from memory. The archive must have them by now."""
        history, recent = self.history, self._recent
        count = min(seq - history.released, len(recent))
        if count > 0:
            # One id stands for the rest, since measuring each would slow every event.
            self._released_bytes += count * (_EVENT_BYTES + len(recent[count - 1].event_id))
            history.released += count
            del recent[:count]

    @property
    def size(self) -> int:
        """An estimate of the bytes held once every event is released."""
        size, recent = self._released_bytes + self.projection.size, self._recent
        if recent:
            size += len(recent) * (_EVENT_BYTES + len(recent[-1].event_id))
        return size if self._transcript is None else size + self._transcript.size

    def summary(self) -> Summary:
        busy, attention = (False, False) if self._session is None else self._session.status()
        projection, watermark = self.projection, len(self._seqs)
        return Summary(
            self.conversation_id,
            watermark,
            self.ranking.reducer_version,
            watermark,
            projection.hash(),
            busy,
            attention,
            projection.open_conflicts,
            self.admitted_at,
        )
