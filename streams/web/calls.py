"""One request, once its route, its caller and its parameters are known."""

import time
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

from aiohttp import web

from turnfold.streams.web.tokens import Grant

Query = TypeVar("Query", covariant=True)


@dataclass(frozen=True)
class Call(Generic[Query]):
    request: web.BaseRequest
    grant: Grant
    query: Query
    conversation_id: str
    """Empty on a route that names none."""
    wait_s: float
    began_at: float = field(default_factory=time.monotonic)

    @property
    def deadline(self) -> float:
        return self.began_at + self.wait_s

    def restarted(self) -> Self:
        """With its whole wait ahead, as after an upload."""
        return replace(self, began_at=time.monotonic())

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)
