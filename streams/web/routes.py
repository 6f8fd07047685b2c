"""Every route, once: requests are dispatched by this table, and the OpenAPI file is made from it."""

from dataclasses import dataclass
from typing import Any, Literal

from turnfold.schemas.events import Event
from turnfold.streams.client import http_answers as answers
from turnfold.streams.web import parameters
from turnfold.streams.web.receipts import RECEIPTS_PATH, Sent
from turnfold.tables.context import Context
from turnfold.tables.explanation import ReplyExplanation, SubjectExplanation
from turnfold.tables.retry import SelectedRetry

CONVERSATION = "/v1/conversations/{id}"


@dataclass(frozen=True)
class Route:
    name: str
    path: str
    summary: str
    query: type[parameters.Parameters]
    answer: Any
    body: Any = None
    access: Literal["read", "write", "signature"] = "read"

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


ROUTES = (
    Route(
        "send",
        "/v1/events",
        "Write events, as an array or as JSON Lines",
        parameters.Write,
        answers.Receipts,
        list[Event],
        "write",
    ),
    Route(
        "github",
        "/v1/sources/github",
        "Take one signed delivery of a GitHub webhook",
        parameters.Webhook,
        answers.Receipts,
        dict[str, Any],
        "signature",
    ),
    Route(
        "receipts",
        RECEIPTS_PATH,
        "Between workers: the fates of events that are already on Kafka",
        parameters.Read,
        answers.Receipts,
        list[Sent],
    ),
    Route(
        "conversations",
        "/v1/conversations",
        "List conversations",
        parameters.Listing,
        answers.ConversationPage,
    ),
    Route("snapshot", CONVERSATION, "Everything that is true of it", parameters.Moment, answers.Snapshot),
    Route("context", f"{CONVERSATION}/context", "What a model should read", parameters.ContextQuery, Context),
    Route(
        "resume",
        f"{CONVERSATION}/resume",
        "Whether a stored session can take an input",
        parameters.ResumeQuery,
        answers.Resumption,
    ),
    Route(
        "retry",
        f"{CONVERSATION}/retry",
        "The retry plan under a selection, or null",
        parameters.RetryQuery,
        SelectedRetry | None,
    ),
    Route(
        "explain_subject",
        f"{CONVERSATION}/explain/subject",
        "Why each claim about a subject won or lost",
        parameters.SubjectQuery,
        SubjectExplanation,
    ),
    Route(
        "explain_reply",
        f"{CONVERSATION}/explain/reply",
        "What a reply was built on",
        parameters.ReplyQuery,
        ReplyExplanation,
    ),
    Route(
        "changes",
        f"{CONVERSATION}/changes",
        "Server-sent events: each `data` is an admitted event, and each `id` its seq",
        parameters.Changes,
        Event,
    ),
)
