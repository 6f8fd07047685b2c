"""What holds no data, and so needs no token: the inspector's files and the OpenAPI file."""

from functools import cache
from pathlib import Path

from aiohttp import web

from turnfold.streams.web.bodies import JSON_TYPE

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@cache
def _files() -> dict[str, Path]:
    folder = Path(__file__).with_name("inspector")
    files = {f"/inspector/{file.name}": file for file in folder.iterdir() if file.suffix in (".css", ".js")}
    return files | {"/": folder / "index.html"}


def page_at(path: str) -> web.Response | None:
    if path == "/openapi.json":
        from turnfold.streams.web.openapi import openapi_json

        return web.Response(body=openapi_json(), content_type=JSON_TYPE)
    if file := _files().get(path):
        return web.Response(
            body=file.read_bytes(), content_type=_TYPES[file.suffix], charset="utf-8", headers=_HEADERS
        )
    return None
