"""One message of the transcript."""

from sys import getsizeof

from msgspec import Struct, field

from turnfold.schemas.events import Error, Message, Role
from turnfold.tables.parts import DELIVERY_PART_ID, LoggedPart
from turnfold.tables.provenance import Basis
from turnfold.tables.timing import CLOCK_SKEW_MS_MAX, time_of

UNPLACED = 2**63
"""Above every time. A row with no place sorts at this plus its first seq."""
NO_TURN = "\ud800"
"""No id is this, since ids are UTF-8. One may well be empty."""


class Row(Struct, eq=False, gc=False):
    """It names its turn by id, so that a conversation holds no reference cycle."""

    message_id: str
    role: Role = "user"

    # The event that first showed it. The seq is 0 while only its parts are known.
    first_seq: int = 0
    first_event_id: str = ""
    first_time: int = 0
    native_seq: int = 0
    """The event that made it native, or 0 while it is synthetic."""

    parent_id: str | None = None
    turn_id: str = NO_TURN
    endless: bool = False
    """The walk through its parents never ends."""
    place: int = 0
    created_at: int | None = None
    created_place: int | None = None
    queued_at: int | None = None

    completed_at: int | None = None
    finish: str | None = None
    error: Error | None = None
    error_at: int | None = None
    stopped: bool = False
    model: str | None = None
    agent: str | None = None
    effort: str | None = None
    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    basis: Basis | None = None

    parts: dict[str, LoggedPart] = field(default_factory=dict)
    part_count: int = 0
    """Removed ones too, so that positions are never reused."""
    output_count: int = 0
    removed_parts: set[str] | None = None
    delivery_seq: int = 0
    """The first delivery with text, or 0."""

    hidden: bool = False
    removed: bool = False
    # What consumers hold.
    shown: bool = False
    delivery_shown: bool = False

    def update(self, event: Message, native: bool) -> bool:
        """A field that the event leaves out keeps its value. True if anything changed."""
        changed = False
        if event.parent_id is not None and self.parent_id is None:
            self.parent_id, changed = event.parent_id, True
        if event.created_at is not None and self.created_at is None and native:
            self.created_at, changed = event.created_at, True
            time = time_of(event)
            is_ahead = event.observed_at is not None and event.created_at - time > CLOCK_SKEW_MS_MAX
            self.created_place = time if is_ahead else event.created_at
        # Spelled out: a loop over the names would double the cost of a message.
        if event.completed_at is not None and event.completed_at != self.completed_at:
            self.completed_at, changed = event.completed_at, True
        if event.finish is not None and event.finish != self.finish:
            self.finish, changed = event.finish, True
        if event.error is not None and event.error != self.error:
            self.error, changed = event.error, True
        if event.model is not None and event.model != self.model:
            self.model, changed = event.model, True
        if event.agent is not None and event.agent != self.agent:
            self.agent, changed = event.agent, True
        if event.effort is not None and event.effort != self.effort:
            self.effort, changed = event.effort, True
        if event.cost is not None and event.cost != self.cost:
            self.cost, changed = event.cost, True
        if event.input_tokens is not None and event.input_tokens != self.input_tokens:
            self.input_tokens, changed = event.input_tokens, True
        if event.output_tokens is not None and event.output_tokens != self.output_tokens:
            self.output_tokens, changed = event.output_tokens, True
        return changed

    def due_place(self) -> int:
        if self.native_seq:
            return self.first_time if self.created_place is None else self.created_place
        return UNPLACED + self.first_seq if self.queued_at is None else self.queued_at

    def sort_key(self) -> str:
        """Place, then id, in hexadecimal: plain ASCII compares alike in every language."""
        return ((self.place + UNPLACED).to_bytes(9) + self.message_id.encode()).hex()

    def has_ended(self) -> bool:
        return self.completed_at is not None or self.error is not None

    def is_empty_failure(self) -> bool:
        """A failed step that left nothing behind."""
        return (
            self.error is not None and not self.stopped and not self.output_count and self.role == "assistant"
        )

    def remove_part(self, part_id: str) -> LoggedPart | None:
        if self.removed_parts is None:
            self.removed_parts = set()
        self.removed_parts.add(part_id)
        part = self.parts.pop(part_id, None)
        if part is not None:
            part.unsettled = False
            self.output_count -= part.is_output
        return part

    def shows_delivery(self) -> bool:
        """A row without parts shows its first delivery text."""
        return (
            bool(self.delivery_seq) and not self.parts and DELIVERY_PART_ID not in (self.removed_parts or ())
        )

    def visible_parts(self) -> list[LoggedPart]:
        if self.shows_delivery():
            return [LoggedPart(self.message_id, DELIVERY_PART_ID, 0, text_seq=self.delivery_seq)]
        return list(self.parts.values())


def error_bytes(error: Error | None) -> int:
    return 0 if error is None else getsizeof(error.name) + getsizeof(error.message)
