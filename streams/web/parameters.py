"""Each route's query parameters: what is parsed, and what the OpenAPI file describes."""

from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import FieldInfo, fields

from turnfold.schemas.validation import ID_BYTES_MAX, quoted
from turnfold.streams.history.folding import AsOf
from turnfold.streams.web.problems import Problem
from turnfold.tables.attachments import ATTACHMENT_COUNT, AttachmentMode

WAIT_S_MAX = 60
READ_WAIT_S = 5
PAGE_MAX = 1000

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=WAIT_S_MAX)]
Id = Annotated[str, Meta(min_length=1, max_length=ID_BYTES_MAX)]
Q = TypeVar("Q", bound=Struct)


def _says(description: str) -> Meta:
    return Meta(description=description)


class Parameters(Struct, kw_only=True, frozen=True):
    pass


class Write(Parameters, frozen=True, kw_only=True):
    wait: Annotated[Seconds | None, _says("Seconds to wait for each event's fate.")] = None


class Webhook(Write, frozen=True, kw_only=True):
    conversation: Annotated[Id, _says("The conversation that gets the claim.")]


class Read(Parameters, frozen=True, kw_only=True):
    wait: Annotated[Seconds, _says("Seconds to wait for a true answer, before a 503.")] = READ_WAIT_S


class Listing(Read, frozen=True, kw_only=True):
    attention: Annotated[bool | None, _says("Only those that do, or do not, need attention.")] = None
    conflicts: Annotated[bool | None, _says("Only those with, or without, an open conflict.")] = None
    prefix: Annotated[str, _says("Only ids that start with this.")] = ""
    limit: Annotated[int, Meta(ge=1, le=PAGE_MAX, description="The size of a page.")] = 50
    cursor: Annotated[str | None, _says("The `next` of the page before.")] = None


class Current(Read, frozen=True, kw_only=True):
    min_watermark: Annotated[Count, _says("Waits until this seq has been committed.")] = 0
    conversation: Annotated[
        Id | None, _says("Stands in for the id in the path, where browsers drop `.` and `..`.")
    ] = None


class Changes(Current, frozen=True, kw_only=True):
    after: Annotated[Count, _says("Starts after this seq. The header Last-Event-ID overrides it.")] = 0
    until: Annotated[Count | None, _says("Ends the stream with this seq.")] = None


class Moment(Current, frozen=True, kw_only=True):
    as_of: Annotated[str | None, _says("A seq, or a time of admission in ISO 8601 with an offset.")] = None


class ContextQuery(Moment, frozen=True, kw_only=True):
    input: Annotated[Id | None, _says("The event to be answered, which comes last.")] = None
    since: Annotated[
        Count | None, _says("Only what follows the context of this watermark, if that still holds.")
    ] = None
    attachments: Annotated[AttachmentMode, _says("How the model gets files.")] = "direct"
    attachment_count: Annotated[Count, _says("How many of the newest attachments.")] = ATTACHMENT_COUNT
    budget_bytes: Annotated[Count | None, _says("Drops the oldest turns to fit, but no standing claim.")] = (
        None
    )


class ResumeQuery(Moment, frozen=True, kw_only=True):
    input: Annotated[Id, _says("The event to be answered.")]
    watermark: Annotated[Count | None, _says("As stored with the runtime's session.")] = None
    projection_hash: Annotated[str | None, _says("As stored with the runtime's session.")] = None
    reducer_version: Annotated[str | None, _says("As stored with the runtime's session.")] = None


class RetryQuery(Moment, frozen=True, kw_only=True):
    model: Annotated[str | None, _says("The caller's live selection, as provider/model.")] = None
    agent: Annotated[str | None, _says("The caller's live selection.")] = None
    effort: Annotated[str | None, _says("The caller's live selection.")] = None


class SubjectQuery(Moment, frozen=True, kw_only=True):
    type: Annotated[str, _says("The subject's type.")]
    id: Annotated[str, _says("The subject's id.")]


class ReplyQuery(Moment, frozen=True, kw_only=True):
    message: Annotated[str, _says("The reply's message id.")]


@cache
def _fields_of(kind: type[Struct]) -> dict[str, FieldInfo]:
    return {field.name: field for field in fields(kind)}


def parse_query(raw: str, kind: type[Q]) -> Q:
    """An unknown name is refused: a misspelt `min_watermark` must not pass for a fresh read."""
    known, values = _fields_of(kind), {}
    for name, text in _pairs(raw) if raw else ():
        if name not in known:
            raise Problem(
                400, f"unknown parameter {quoted(name)}; expected {', '.join(known) or 'none'}", name
            )
        if name in values:
            raise Problem(400, f'"{name}" is given twice', name)
        if text or known[name].required:
            values[name] = parse_value(name, text, known[name].type)
    try:
        return kind(**values)
    except TypeError:
        missing = next(name for name, field in known.items() if field.required and name not in values)
        raise Problem(400, f'"{missing}" is required', missing) from None


def _pairs(raw: str) -> list[tuple[str, str]]:
    try:
        raw.encode()
        return parse_qsl(raw, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Problem(400, "the query is not percent-encoded UTF-8", "query") from None


def parse_value(name: str, text: str, kind: Any) -> Any:
    try:
        value = msgspec.convert(text, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = str(error).replace(" | null", "").removesuffix(", got `str`")
        raise Problem(400, f'"{name}" is {quoted(text)}: {cause}', name) from None
    return value


def parse_as_of(text: str) -> AsOf:
    try:
        return AsOf.of(text)
    except ValueError as error:
        advice = "; in a URL, write + as %2B" if " " in text else ""
        raise Problem(400, f'"as_of" is no seq or time: {error}{advice}', "as_of") from None
