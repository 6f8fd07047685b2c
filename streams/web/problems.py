"""Errors as problem documents (RFC 9457)."""

from http import HTTPStatus

from aiohttp import web
from msgspec import json

PROBLEM_TYPE = "application/problem+json"
RETRY_AFTER_S = 1


class Problem(Exception):
    """Ends a request. `detail` gives the cause, and `field` the parameter or header that holds it."""

    def __init__(
        self, status: int, detail: str, field: str | None = None, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.field, self.headers = status, detail, field, headers

    def response(self) -> web.Response:
        document = {"title": HTTPStatus(self.status).phrase, "status": self.status, "detail": self.detail}
        if self.field:
            document["field"] = self.field
        return web.Response(
            status=self.status, body=json.encode(document), content_type=PROBLEM_TYPE, headers=self.headers
        )


class TryAgain(Problem):
    """The same request may work in a moment."""

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(503, detail, field, {"Retry-After": str(RETRY_AFTER_S)})
