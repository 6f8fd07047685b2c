"""The events that producers send. `events.avsc` documents each field."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Long = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]

Kind = Literal["historical_observation", "state_change", "current_state_assertion"]
Role = Literal["user", "assistant"]
PartStatus = Literal["pending", "running", "completed", "error"]
DeliveryStatus = Literal["queued", "sent", "failed", "canceled"]
SignalName = Literal["busy", "idle", "error", "stop_requested", "turn_closed"]
CloseReason = Literal["completed", "error", "interrupted", "superseded"]

DEFAULT_AUTHORITIES = ("human", "delegated_task", "automation", "runtime", "source_control")
"""Weakest first."""


class Subject(Struct, frozen=True, order=True, gc=False):
    type: str
    id: str


class Attachment(Struct, frozen=True, gc=False):
    id: str
    mime: str
    url: str


class Error(Struct, frozen=True, gc=False):
    name: str
    message: str | None = None


class _Identity(Struct, gc=False):
    conversation_id: str
    event_id: str


class Envelope(_Identity, kw_only=True, tag_field="type", omit_defaults=True, forbid_unknown_fields=True):
    """The fields of every event. Admission sets `admitted_at` and `seq`. `json_form` judges unknown ones."""

    observed_at: Long | None = None
    occurred_at: Long | None = None
    source: str | None = None
    admitted_at: Long | None = None
    seq: int = 0


class Claim(Envelope, tag="claim"):
    kind: Kind
    authority: str
    subject: Subject | None = None
    state: str | None = None
    version: Long | None = None
    revision: str | None = None
    text: str | None = None
    attachments: list[Attachment] | None = None


class Message(Envelope, tag="message"):
    message_id: str
    role: Role
    parent_id: str | None = None
    created_at: Long | None = None
    completed_at: Long | None = None
    finish: str | None = None
    error: Error | None = None
    model: str | None = None
    agent: str | None = None
    effort: str | None = None
    synthetic: bool | None = None
    basis_watermark: Long | None = None
    cost: float | None = None
    input_tokens: Long | None = None
    output_tokens: Long | None = None


class Part(Envelope, tag="part"):
    message_id: str
    part_id: str
    part_type: str
    text: str | None = None
    status: PartStatus | None = None
    mime: str | None = None
    url: str | None = None
    data: str | None = None


class Delta(Envelope, tag="delta"):
    message_id: str
    part_id: str
    text: str
    offset: Long | None = None


class Removed(Envelope, tag="removed"):
    message_id: str
    part_id: str | None = None


class Delivery(Envelope, tag="delivery"):
    message_id: str
    status: DeliveryStatus
    text: str | None = None
    error: Error | None = None


class Signal(Envelope, tag="signal"):
    signal: SignalName
    message_id: str | None = None
    error: Error | None = None
    reason: CloseReason | None = None


class Revert(Envelope, tag="revert"):
    message_id: str | None = None


Event = Claim | Message | Part | Delta | Removed | Delivery | Signal | Revert
