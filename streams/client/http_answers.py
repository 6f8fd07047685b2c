"""The answers of the HTTP API that the rules have no record for. The OpenAPI file is made from them too."""

from typing import Literal

from msgspec import Struct

from turnfold.schemas.events import Error, Kind, Subject
from turnfold.schemas.outputs import Outcome, Provenance, RetryPlan, Summary, TranscriptPart, TranscriptRow
from turnfold.tables.context import ResumeAnswer
from turnfold.tables.projection import ClaimClass

ReceiptStatus = Literal["accepted", "admitted", "duplicate", "rejected", "unknown"]


class Receipt(Struct, omit_defaults=True):
    """The fate of one event. `seq` is that of its first admission."""

    event_id: str | None
    status: ReceiptStatus
    seq: int | None = None
    reason: str | None = None


class Receipts(Struct):
    """One receipt for each event, in the order of the request."""

    receipts: list[Receipt]


class ConversationPage(Struct):
    """Newest first. `next` is the `cursor` of the following page, if there is one."""

    conversations: list[Summary]
    next: str | None


class Resumption(Struct):
    """Whether a runtime's stored session can take the input."""

    answer: ResumeAnswer


class SnapshotSubject(Struct):
    """A subject with the claims that stand."""

    type: str
    id: str
    status: Literal["current", "conflicting"]
    states: list[str]
    event_ids: list[str]


class SnapshotClaim(Struct, rename={"claim_class": "class"}):
    """A claim and its class."""

    event_id: str
    seq: int
    claim_class: ClaimClass
    kind: Kind
    authority: str
    subject: Subject | None
    state: str | None
    version: int | None
    time: int
    text: str | None


class SnapshotRow(TranscriptRow):
    """A row of the transcript, with its parts."""

    message_id: str
    parts: list[TranscriptPart]


class SnapshotTurn(Struct):
    """A turn and how it ended."""

    turn_id: str
    sort_key: str
    outcome: Outcome
    error: Error | None
    retry: RetryPlan | None
    model: str | None
    agent: str | None
    started_at: int | None
    ended_at: int | None
    steps: int
    retries: int
    cost: float | None
    input_tokens: int | None
    output_tokens: int | None


class Snapshot(Struct):
    """Everything that is true of a conversation, as `turnfold replay --json` prints it."""

    conversation_id: str
    watermark: int
    projection_hash: str
    reducer_version: str
    busy: bool
    attention: bool
    open_conflicts: int
    reverted: bool
    subjects: list[SnapshotSubject]
    claims: list[SnapshotClaim]
    transcript: list[SnapshotRow]
    turns: list[SnapshotTurn]
    retry: RetryPlan | None
    provenance: list[Provenance]


class ProblemDocument(Struct, omit_defaults=True):
    """An error (RFC 9457). `field` names the parameter or header at fault."""

    title: str
    status: int
    detail: str
    field: str | None = None
