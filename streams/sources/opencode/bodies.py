"""The type-specific fields of events, from OpenCode's messages and parts."""

from typing import Any

import msgspec

from turnfold.schemas.events import Error
from turnfold.streams.sources.identity import canonical_json
from turnfold.streams.sources.opencode import shapes
from turnfold.streams.sources.opencode.shapes import error_of, whole

Body = dict[str, Any]

STOP = "MessageAbortedError"
_OWN_FIELDS = frozenset(("id", "sessionID", "messageID", "type", "text", "mime", "url"))


def body_of(type: str, **fields: Any) -> Body:
    """Leaves out what is absent, so that a field added later does not change the ids of old events."""
    body = {name: value for name, value in fields.items() if value is not None}
    if "error" in body:
        body["error"] = msgspec.structs.asdict(body["error"])
    body["type"] = type
    return body


def message_body(info: shapes.MessageInfo, parent_id: str | None) -> Body:
    model = info.model or shapes.Model(info.provider_id, info.model_id)
    return body_of(
        "message",
        message_id=info.id,
        role=info.role,
        parent_id=parent_id,
        created_at=whole(info.time.created),
        completed_at=whole(info.time.completed),
        finish=info.finish if info.structured is None else "stop",
        error=error_of(info.error),
        model="/".join(filter(None, (model.provider_id, model.model_id))) if model.model_id else None,
        agent=info.agent or info.mode,
        effort=model.variant or info.variant,
        cost=info.cost,
        input_tokens=whole(info.tokens.input),
        output_tokens=whole(info.tokens.output),
    )


def part_body(fields: shapes.PartFields, part: dict[str, Any]) -> Body:
    rest = {name: value for name, value in part.items() if name not in _OWN_FIELDS}
    state = part.get("state") if fields.type == "tool" else None
    return body_of(
        "part",
        message_id=fields.message_id,
        part_id=fields.id,
        part_type=fields.type,
        text=fields.text,
        status=msgspec.convert(state, shapes.ToolState).status if state else None,
        mime=fields.mime,
        url=fields.url,
        data=canonical_json(rest).decode() if rest else None,
    )


def delivery_body(message: shapes.CloudMessage, status: str) -> Body:
    error = None
    if status == "failed":
        error = error_of(message.error or message.reason or {}, "DeliveryError")
        if error and "interrupted" in (message.reason, message.status):
            error = Error(STOP, error.message)
    return body_of(
        "delivery", message_id=message.message_id, status=status, text=message.content, error=error
    )
