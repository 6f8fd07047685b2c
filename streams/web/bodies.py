"""Reads and writes bodies within limits of size and time, so that no client can pin a worker's memory."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from turnfold.streams.web.problems import Problem, TryAgain

JSON_TYPE = "application/json"
BODY_BYTES_MAX = 32 * 1024 * 1024
UPLOAD_TIMEOUT_S = 30
PIECE_BYTES = 256 * 1024
STALL_TIMEOUT_S = 10
"""A client that takes no piece of an answer for so long is dropped."""


class Uploads:
    """The request bodies that are held at one time share a budget."""

    def __init__(self, bytes_max: int) -> None:
        self._free = bytes_max

    @asynccontextmanager
    async def read(self, request: web.BaseRequest) -> AsyncIterator[bytes]:
        _check_size(request.content_length or 0)
        if request.version >= HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        held = 0
        try:
            chunks = []
            async for chunk in _chunks(request):
                # Counted as it arrives, and after decompression: Content-Length may be absent or far less.
                held += len(chunk)
                self._free -= len(chunk)
                _check_size(held)
                if self._free < 0:
                    raise TryAgain("this worker holds too many large requests at the moment")
                chunks.append(chunk)
            body = b"".join(chunks)
            chunks.clear()
            yield body
        finally:
            self._free += held


async def _chunks(request: web.BaseRequest) -> AsyncIterator[bytes]:
    deadline = asyncio.get_running_loop().time() + UPLOAD_TIMEOUT_S
    while not request.content.at_eof():
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await request.content.readany()
        except TimeoutError:
            raise Problem(408, f"the body did not arrive within {UPLOAD_TIMEOUT_S} s", "body") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Problem(400, "the body does not match its encoding or its length", "body") from None
        yield chunk


def _check_size(size: int) -> None:
    if size > BODY_BYTES_MAX:
        raise Problem(
            413, f"the body is over {BODY_BYTES_MAX >> 20} MiB; send it in several requests", "body"
        )


async def send_json(request: web.BaseRequest, body: bytes) -> web.StreamResponse:
    if len(body) <= PIECE_BYTES:
        return web.Response(body=body, content_type=JSON_TYPE)
    async with streaming(request, {"Content-Type": JSON_TYPE, "Content-Length": str(len(body))}) as response:
        await write(response, body)
    return response


@asynccontextmanager
async def streaming(
    request: web.BaseRequest, headers: Mapping[str, str], status: int = 200
) -> AsyncIterator[web.StreamResponse]:
    """Once the status has gone out, a failure can only cut the connection."""
    response = web.StreamResponse(status=status, headers=headers)
    await response.prepare(request)
    ended = False
    try:
        yield response
        async with asyncio.timeout(STALL_TIMEOUT_S):
            await response.write_eof()
        ended = True
    except (TimeoutError, ConnectionError):
        pass
    finally:
        if not ended and request.transport:
            request.transport.abort()


async def write(response: web.StreamResponse, data: bytes) -> None:
    whole = memoryview(data)
    for start in range(0, len(whole), PIECE_BYTES):
        async with asyncio.timeout(STALL_TIMEOUT_S):
            await response.write(whole[start : start + PIECE_BYTES])
