"""The records that workers write. Each topic's `.avsc` file documents its fields."""

from typing import Literal

from msgspec import Struct

from turnfold.schemas.events import Error, PartStatus, Role, Subject
from turnfold.schemas.rejection import RejectionCode

DecidedBy = Literal["authority", "kind", "version", "time", "admission"]
ConflictStatus = Literal["opened", "grown", "resolved"]
BasisKind = Literal["declared", "inferred"]
Outcome = Literal["queued", "running", "completed", "failed", "stopped", "superseded", "incomplete"]


class LogEntry(Struct, gc=False):
    format: int
    conversation_id: str
    seq: int
    admitted_at: int
    origin_partition: int
    origin_offset: int
    event: bytes


class _Position(Struct, gc=False):
    conversation_id: str
    seq: int
    reducer_version: str


class Output(_Position, kw_only=True):
    """What every folded record carries. `seq` is the event that made it."""

    truncated: bool = False
    whole_at: str | None = None


class StateChange(Output):
    subject: Subject
    before: tuple[str, ...]
    after: tuple[str, ...]
    event_id: str
    decided_by: DecidedBy


class Conflict(Output):
    subject: Subject
    status: ConflictStatus
    states: tuple[str, ...]
    event_ids: tuple[str, ...]
    event_ids_omitted: int
    event_id: str
    resolved_by: str | None


class Provenance(Output):
    message_id: str
    turn_id: str
    basis: BasisKind
    watermark: int
    projection_hash: str
    event_ids: tuple[str, ...]
    event_ids_omitted: int
    stale_subjects: tuple[Subject, ...]


class TranscriptRow(Struct, gc=False):
    role: Role
    turn_id: str
    sort_key: str
    synthetic: bool
    parent_id: str | None
    created_at: int | None
    queued_at: int | None
    completed_at: int | None
    finish: str | None
    error: Error | None
    stopped: bool
    model: str | None
    agent: str | None
    effort: str | None
    cost: float | None
    input_tokens: int | None
    output_tokens: int | None


class TranscriptPart(Struct, gc=False):
    part_id: str
    position: int
    part_type: str
    text: str | None
    status: PartStatus | None
    mime: str | None
    url: str | None
    data: str | None


class TranscriptRecord(Output):
    """A row or one of its parts, never both."""

    message_id: str
    row: TranscriptRow | None
    part: TranscriptPart | None


class RetryPlan(Struct, frozen=True, gc=False):
    message_id: str
    resend: bool
    revert_to: str | None
    model: str | None
    agent: str | None
    effort: str | None
    token: str


class Turn(Output):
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


class Summary(Output):
    """A record of `conversations`."""

    watermark: int
    projection_hash: str
    busy: bool
    attention: bool
    open_conflicts: int
    updated_at: int


class Header(Struct, gc=False):
    name: str
    value: bytes | None


class DeadLetter(Struct, gc=False):
    conversation_id: str | None
    event_id: str | None
    reducer_version: str
    code: RejectionCode
    reason: str
    partition: int
    offset: int
    appended_at: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    truncated: bool = False
    whole_at: str | None = None
