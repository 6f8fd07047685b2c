"""A worker's HTTP server. It answers probes itself, and loads the API at the first other request."""

import asyncio
import logging
import socket
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aiohttp import web
from mode import Service

from turnfold.streams.engine.view import WorkerView
from turnfold.streams.settings import WorkerSettings
from turnfold.streams.web.problems import Problem, TryAgain
from turnfold.streams.web.tokens import check_exposure, is_loopback

if TYPE_CHECKING:
    from turnfold.streams.web.api import Api

PROBES = ("/healthz", "/readyz", "/metrics")
METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LINE_BYTES_MAX = 16 * 1024
"""Room for several ids of 1 KiB, each percent-encoded."""
IDLE_CONNECTION_S = 75
STOP_GRACE_S = 0.25

logger = logging.getLogger("turnfold.web")
# aiohttp logs a malformed request with its bytes, which may hold a token.
_UNHEARD = logging.Logger("turnfold.web.protocol", logging.CRITICAL)


class WebServer(Service):
    def __init__(
        self, view: WorkerView, listener: socket.socket, settings: WorkerSettings, address: str
    ) -> None:
        super().__init__()
        self._view, self._listener, self._settings, self._address = view, listener, settings, address
        self._tokens = check_exposure(settings)
        self._own_name = urlsplit(address).hostname
        self._runner: web.ServerRunner | None = None

    async def on_start(self) -> None:
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_UNHEARD,
            max_line_size=LINE_BYTES_MAX,
            keepalive_timeout=IDLE_CONNECTION_S,
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=STOP_GRACE_S)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, backlog=1024).start()

    async def on_stop(self) -> None:
        if "_api" in vars(self):
            self._api.interrupt()
            await asyncio.sleep(0)
        if self._runner:
            await self._runner.cleanup()
        if "_api" in vars(self):
            await self._api.close()

    @cached_property
    def _api(self) -> "Api":
        from turnfold.streams.web.api import Api

        return Api(self._view, self._settings, self._address, self._tokens)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if self._tokens is None:
                self._refuse_other_sites(request)
            if request.rel_url.raw_path in PROBES and request.method in ("GET", "HEAD"):
                return self._probe(request.rel_url.raw_path)
            return await self._api.handle(request)
        except Problem as problem:
            return problem.response()
        except ConnectionError:
            return Problem(400, "the connection was lost").response()
        except Exception:
            logger.exception("a request failed")
            return Problem(500, "this is a bug in turnfold; the worker's log says where").response()

    def _refuse_other_sites(self, request: web.BaseRequest) -> None:
        """With no token to ask for, a web page must not be able to use its visitor's loopback."""
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
        if not _is_own(host, self._own_name):
            raise Problem(403, "without tokens, a worker answers only to a loopback name", "Host")
        if origin is not None and origin.partition("://")[2] != host:
            raise Problem(403, "without tokens, a worker does not answer the pages of other sites", "Origin")

    def _probe(self, path: str) -> web.Response:
        if path == "/metrics":
            return web.Response(body=self._view.metrics(), headers={"Content-Type": METRICS_TYPE})
        if not self._view.alive:
            raise TryAgain("the poll loop has stopped turning")
        if path == "/readyz" and not self._view.ready:
            raise TryAgain("the worker is joining its group, restoring or standing by")
        return web.Response(text="ok\n")


@lru_cache(64)
def _is_own(host: str, advertised_name: str | None) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return name is not None and (name == advertised_name or is_loopback(name))
