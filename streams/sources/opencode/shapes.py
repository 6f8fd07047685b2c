"""The fields that turnfold reads of OpenCode's and Kilo's objects. All others are let through unread."""

from typing import Any

from msgspec import Struct, field

from turnfold.schemas.events import CloseReason, Error, Long, PartStatus, Role


class OfSession(Struct, kw_only=True):
    session_id: str | None = field(name="sessionID", default=None)


class Model(Struct):
    provider_id: str | None = field(name="providerID", default=None)
    model_id: str | None = field(name="modelID", default=None)
    variant: str | None = None


class Times(Struct):
    created: float | None = None
    updated: float | None = None
    completed: float | None = None


class Tokens(Struct):
    input: float | None = None
    output: float | None = None


class MessageInfo(OfSession, kw_only=True):
    id: str
    role: Role
    parent_id: str | None = field(name="parentID", default=None)
    time: Times = field(default_factory=Times)
    finish: str | None = None
    structured: Any = None
    error: Any = None
    agent: str | None = None
    mode: str | None = None
    """What old versions call the agent."""
    model: Model | None = None
    """A prompt's. A reply has the three fields below."""
    provider_id: str | None = field(name="providerID", default=None)
    model_id: str | None = field(name="modelID", default=None)
    variant: str | None = None
    cost: float | None = None
    tokens: Tokens = field(default_factory=Tokens)


class MessageUpdated(OfSession):
    info: MessageInfo


class PartUpdated(OfSession):
    part: dict[str, Any]


class PartFields(OfSession):
    id: str
    type: str
    message_id: str = field(name="messageID")
    text: str | None = None
    mime: str | None = None
    url: str | None = None


class ToolState(Struct):
    status: PartStatus | None = None


class PartDelta(OfSession):
    message_id: str = field(name="messageID")
    part_id: str = field(name="partID")
    delta: str
    part_field: str = field(name="field", default="text")


class MessageRemoved(OfSession):
    message_id: str = field(name="messageID")


class PartRemoved(MessageRemoved):
    part_id: str = field(name="partID")


class Status(Struct):
    type: str


class StatusChanged(OfSession):
    status: Status


class SessionFailed(OfSession):
    error: Any = None


class TurnClosed(OfSession):
    reason: CloseReason


class RevertMark(Struct):
    message_id: str = field(name="messageID")


class SessionInfo(Struct):
    id: str | None = None
    parent_id: str | None = field(name="parentID", default=None)
    revert: RevertMark | None = None
    time: Times = field(default_factory=Times)


class SessionUpdated(OfSession):
    info: SessionInfo


class CloudMessage(OfSession):
    message_id: str = field(name="messageId")
    content: str | None = None
    error: Any = None
    reason: str | None = None
    status: str | None = None


class ListedMessage(Struct):
    info: MessageInfo
    parts: list[Any] = []


def whole(number: float | None) -> Long | None:
    """JavaScript has one kind of number."""
    return None if number is None else int(number)


def error_of(error: Any, default_name: str = "UnknownError") -> Error | None:
    """Takes any shape, since a failure must not be lost for the way its details are written."""
    if error is None:
        return None
    if not isinstance(error, dict):
        return Error(default_name, error if isinstance(error, str) else None)
    name, message = error.get("name"), text_at(error, "data", "message") or text_at(error, "message")
    return Error(name if name and isinstance(name, str) else default_name, message)


def text_at(value: Any, *path: str) -> str | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None
