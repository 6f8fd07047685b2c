"""The OpenAPI file, made from the routes and the types that the API really uses."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any, get_args

from msgspec import json

from turnfold.schemas.events import Event
from turnfold.schemas.json_form import TIME_FIELDS
from turnfold.streams.client.http_answers import ProblemDocument
from turnfold.streams.web.bodies import JSON_TYPE
from turnfold.streams.web.changes import STREAM_TYPE
from turnfold.streams.web.github import SIGNATURE
from turnfold.streams.web.parameters import Id
from turnfold.streams.web.problems import PROBLEM_TYPE
from turnfold.streams.web.routes import CONVERSATION, ROUTES, Route

Json = dict[str, Any]
SchemaOf = Callable[[Any], Json]

_PROBLEMS = {
    "400": "A parameter or the body is malformed.",
    "401": "No valid token or signature.",
    "403": "The token does not reach this far, or the Host or Origin is foreign.",
    "503": "No true answer now. Try again after Retry-After seconds.",
}
_OF_CONVERSATIONS = {
    "404": "No such conversation, event, subject or reply.",
    "410": "The conversation was erased.",
}
_OF_BODIES = {"408": "The body came too slowly.", "413": "The body is over a limit."}
_PROBES = {
    "/healthz": "The poll loop turns, also during a restore",
    "/readyz": "The worker is in its group, with its partitions restored",
    "/metrics": "Prometheus metrics",
}


@cache
def openapi_json() -> bytes:
    schemas: Json = {}

    def schema_of(kind: Any) -> Json:
        (schema,), components = json.schema_components([kind], ref_template="#/components/schemas/{name}")
        schemas.update(components)
        return dict(schema)

    paths = {route.path: {route.method.lower(): _operation(route, schema_of)} for route in ROUTES}
    for path, summary in _PROBES.items():
        responses = {
            "200": {"description": "Yes.", "content": {"text/plain": {"schema": {"type": "string"}}}}
        }
        responses |= {status: _problem(_PROBLEMS[status], schema_of) for status in ("403", "503")}
        paths[path] = {"get": {"operationId": path[1:], "summary": summary, "responses": responses}}
    _allow_iso_times(schemas)
    return json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "turnfold", "version": version("turnfold")},
            "paths": paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )


def _operation(route: Route, schema_of: SchemaOf) -> Json:
    problems = _PROBLEMS | (
        _OF_CONVERSATIONS if CONVERSATION in route.path else _OF_BODIES if route.body else {}
    )
    answer = schema_of(route.answer)
    content = {JSON_TYPE: {"schema": answer}}
    if route.name == "changes":
        data = {"type": "string", "contentMediaType": JSON_TYPE, "contentSchema": answer}
        content = {STREAM_TYPE: {"schema": {"type": "object", "properties": {"data": data}}}}
    operation = {
        "operationId": route.name,
        "summary": route.summary,
        "security": [{}, {"token": []}],
        "parameters": _parameters(route, schema_of),
        "responses": {"200": {"description": "The answer.", "content": content}}
        | {status: _problem(problems[status], schema_of) for status in sorted(problems)},
    }
    if route.body:
        bodies = {JSON_TYPE: {"schema": schema_of(route.body)}}
        if route.name == "send":
            bodies["application/x-ndjson"] = {"schema": {"type": "string"}}
        operation["requestBody"] = {"required": True, "content": bodies}
    return operation


def _parameters(route: Route, schema_of: SchemaOf) -> list[Json]:
    found = []
    if CONVERSATION in route.path:
        found.append({"name": "id", "in": "path", "required": True, "schema": schema_of(Id)})
    if route.access == "signature":
        for name in SIGNATURE, "X-GitHub-Event", "X-GitHub-Delivery":
            found.append(
                {"name": name, "in": "header", "required": name == SIGNATURE, "schema": schema_of(str)}
            )
    query = json.schema(route.query)["$defs"][route.query.__name__]
    for name, field in query["properties"].items():
        # A query has no null: an optional parameter is simply left out.
        schema = {key: value for key, value in field.items() if key != "anyOf" and value is not None}
        schema |= next((each for each in field.get("anyOf", ()) if each != {"type": "null"}), {})
        description = schema.pop("description")
        required = name in query["required"]
        found.append(
            {"name": name, "in": "query", "required": required, "description": description, "schema": schema}
        )
    return found


def _problem(description: str, schema_of: SchemaOf) -> Json:
    return {"description": description, "content": {PROBLEM_TYPE: {"schema": schema_of(ProblemDocument)}}}


def _allow_iso_times(schemas: Json) -> None:
    for kind in get_args(Event):
        properties = schemas[kind.__name__]["properties"]
        for name in properties.keys() & TIME_FIELDS:
            properties[name]["anyOf"].append({"type": "string", "format": "date-time"})
        for name in "seq", "admitted_at":
            properties[name] |= {"readOnly": True, "description": "Set by admission."}
