"""Takes a request to its route: who is asking, about what, and whether there is room for it."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from turnfold.streams.engine.view import WorkerView
from turnfold.streams.settings import WorkerSettings
from turnfold.streams.web.calls import Call
from turnfold.streams.web.changes import Changes
from turnfold.streams.web.commits import Commits
from turnfold.streams.web.folds import Folds
from turnfold.streams.web.listing import Listing
from turnfold.streams.web.log import Log
from turnfold.streams.web.owners import Owners
from turnfold.streams.web.pages import page_at
from turnfold.streams.web.parameters import parse_query
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.queries import Queries
from turnfold.streams.web.receipts import Tracker
from turnfold.streams.web.routes import CONVERSATION, ROUTES, Route
from turnfold.streams.web.server import PROBES
from turnfold.streams.web.threads import Threads
from turnfold.streams.web.tokens import EVERYTHING, Grant, Tokens
from turnfold.streams.web.writes import Writes

OPEN_MAX = {"requests": 512, "streams": 256, "webhooks": 64}
"""Each kind has its own limit, so that none can crowd out another."""
CACHE_SHARE = 0.1

_BY_PATH = {route.path: route for route in ROUTES}
_BEFORE_ID = CONVERSATION.removesuffix("{id}")
_KINDS = {"changes": "streams", "github": "webhooks"}


class Api:
    def __init__(
        self, view: WorkerView, settings: WorkerSettings, address: str, tokens: Tokens | None
    ) -> None:
        self._tokens = tokens
        self._threads = threads = Threads()
        self._commits = commits = Commits(view)
        self._owners = owners = Owners(view, address, threads)
        log = Log(view, threads)
        folds = Folds(view, log, threads, int(settings.memory_mb * 1_000_000 * CACHE_SHARE))
        queries = Queries(view, log, folds, owners, commits, threads)
        tracker = Tracker(view, log, folds, owners, commits, threads)
        self._writes = Writes(view, settings.github_secret, tracker, threads)
        self._handlers: dict[str, Callable[[Call[Any]], Awaitable[web.StreamResponse]]] = {
            "send": self._writes.events,
            "github": self._writes.webhook,
            "receipts": self._writes.receipts,
            "conversations": Listing(view, settings.state_dir, threads).page,
            "snapshot": queries.snapshot,
            "context": queries.context,
            "resume": queries.resume,
            "retry": queries.retry,
            "explain_subject": queries.explain_subject,
            "explain_reply": queries.explain_reply,
            "changes": Changes(view, log, queries, owners, commits, threads).stream,
        }
        self._open: Counter[str] = Counter()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path, raw_id = _without_id(request.rel_url.raw_path)
        route = _BY_PATH.get(path)
        if route is None:
            return _page(request, path)
        if request.method != route.method:
            raise _wrong_method(route.method)
        call = self._call(request, route, raw_id)
        kind = _KINDS.get(route.name, "requests")
        if self._open[kind] >= OPEN_MAX[kind]:
            raise TryAgain(f"this worker has {OPEN_MAX[kind]} open {kind}, which is its limit")
        self._open[kind] += 1
        try:
            return await self._handlers[route.name](call)
        finally:
            self._open[kind] -= 1

    def _call(self, request: web.BaseRequest, route: Route, raw_id: str) -> Call[Any]:
        # GitHub sends no token: its signature stands in. A relay that adds one is held to it.
        tokenless = route.access == "signature" and "Authorization" not in request.headers
        grant = EVERYTHING if tokenless else self._grant(request)
        if route.access != "read" and not grant.write:
            raise Problem(403, "this token may not write", "Authorization")
        query: Any = parse_query(request.rel_url.raw_query_string, route.query)
        if tokenless and self._tokens and query.wait is not None:
            raise Problem(400, '"wait" needs a token, since another worker may have to be asked', "wait")
        if conversation_id := getattr(query, "conversation", None) or _decoded(raw_id):
            grant.require(conversation_id)
        return Call(request, grant, query, conversation_id, query.wait or 0)

    def _grant(self, request: web.BaseRequest) -> Grant:
        if self._tokens is None:
            return EVERYTHING
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (grant := self._tokens.grant(secret.strip())):
            return grant
        cause = "this token is not known" if secret else "send a token, as `Authorization: Bearer TOKEN`"
        raise Problem(401, cause, "Authorization", {"WWW-Authenticate": "Bearer"})

    def interrupt(self) -> None:
        """Ends waits and streams."""
        self._threads.stopping = True
        self._commits.wake_all()

    async def close(self) -> None:
        self._threads.close()
        await self._owners.close()
        await self._writes.close()


def _without_id(path: str) -> tuple[str, str]:
    """The path as a route names it, and the id, which is cut out before decoding and so may hold anything."""
    if not path.startswith(_BEFORE_ID):
        return path, ""
    raw_id, slash, rest = path.removeprefix(_BEFORE_ID).partition("/")
    return (CONVERSATION + slash + rest if raw_id else path), raw_id


def _decoded(raw_id: str) -> str:
    try:
        return unquote(raw_id.encode(), errors="strict")
    except UnicodeError:
        raise Problem(400, "the id is not percent-encoded UTF-8", "id") from None


def _page(request: web.BaseRequest, path: str) -> web.Response:
    page = page_at(path)
    if page is None and path not in PROBES:
        advice = "write a slash in an id as %2F" if path.startswith(CONVERSATION) else "see /openapi.json"
        raise Problem(404, f"no such route; {advice}")
    if page is None or request.method not in ("GET", "HEAD"):
        raise _wrong_method("GET, HEAD")
    return page


def _wrong_method(allowed: str) -> Problem:
    return Problem(405, f"this route takes {allowed}", headers={"Allow": allowed})
