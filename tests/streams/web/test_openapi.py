import json

import jsonschema
import openapi_spec_validator
import pytest

from tests.streams.web.support import SAMPLE, problem
from tests.streams.web.test_github import deliver
from turnfold.streams.web.server import PROBES

EXAMPLES = {"input": "e9", "type": "deployment", "id": "checkout/production", "message": "a1"}
CONVERSATIONS = {"explain_subject": "deploy-checkout", "explain_reply": "review-invoice-pr"}


@pytest.fixture(scope="module")
def document(site):
    return site.get("/openapi.json", token=None).json()


def check(document, schema, value):
    """Stricter than the file, which leaves room for later fields: every field must be described."""
    closed = {
        name: each | {"additionalProperties": False}
        for name, each in document["components"]["schemas"].items()
    }
    jsonschema.validate(value, schema | {"components": {"schemas": closed}}, jsonschema.Draft202012Validator)


def check_answer(document, operation, answer, status=200):
    assert answer.status_code == status, answer.text
    media_type = answer.headers["Content-Type"].partition(";")[0]
    schema = operation["responses"][str(status)]["content"][media_type]["schema"]
    if media_type == "text/event-stream":
        data = [line.removeprefix("data: ") for line in answer.text.splitlines() if line.startswith("data: ")]
        check(
            document,
            {"items": schema["properties"]["data"]["contentSchema"], "minItems": 1},
            [*map(json.loads, data)],
        )
    else:
        check(document, schema, answer.text if media_type == "text/plain" else answer.json())


def test_it_is_valid_openapi(document):
    openapi_spec_validator.validate(document)
    assert set(PROBES) < document["paths"].keys()


def test_every_read_answers_as_described(site, document):
    for path, methods in document["paths"].items():
        if operation := methods.get("get"):
            name = operation["operationId"]
            asked = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            query = {each["name"]: EXAMPLES[each["name"]] for each in asked if each["required"]}
            query |= {
                each["name"]: each["schema"]["default"] for each in asked if "default" in each["schema"]
            }
            query |= {"until": 14} if name == "changes" else {}
            url = path.format(id=CONVERSATIONS.get(name, "migrate-orders"))
            check_answer(document, operation, site.get(url, params=query))
            assert problem(site.post(url, b"")) == (405, None)
            if asked:
                check_answer(document, operation, site.get(url, params=query | {"wait": -1}), 400)


def test_the_snapshot_of_each_sample_is_as_described(site, document):
    operation = document["paths"]["/v1/conversations/{id}"]["get"]
    for name in {json.loads(line)["conversation_id"] for line in SAMPLE.read_text().splitlines()}:
        check_answer(document, operation, site.get(f"/v1/conversations/{name}"))


def test_every_write_takes_and_answers_as_described(site, document):
    events = [json.loads(line) for line in SAMPLE.read_text().splitlines()]
    sent = [
        {"event": {"conversation_id": "c", "event_id": "e", "type": "revert"}, "partition": 0, "offset": 0}
    ]
    answers = {
        "/v1/events": site.request("POST", "/v1/events?wait=60", json=[*events, {}]),
        "/v1/receipts": site.request("POST", "/v1/receipts?wait=0", json=sent),
        "/v1/sources/github": deliver(site, "conversation=described"),
    }
    operations = {path: methods["post"] for path, methods in document["paths"].items() if "post" in methods}
    assert operations.keys() == answers.keys()
    for path, operation in operations.items():
        check_answer(document, operation, answers[path])
    check(document, operations["/v1/events"]["requestBody"]["content"]["application/json"]["schema"], events)
