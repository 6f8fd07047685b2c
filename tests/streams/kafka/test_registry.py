import base64
import json
import logging
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.schemas.samples import CLAIM, avro_datum, events_schema, newer_schema, older_schema, written_with
from tests.workers import Pipeline, eventually
from turnfold.schemas.codec import CODECS, EVENTS
from turnfold.schemas.events import Delta
from turnfold.schemas.framing import confluent_header
from turnfold.streams import LOG, STATE, Consumer, Producer, TurnfoldError
from turnfold.streams.kafka.registry import Registry, RegistryUnavailable


@pytest.fixture
def confluent(registry):
    return SchemaRegistryClient({"url": registry.url})


def delta(event_id):
    return Delta("c", event_id, "m", "p", "x")


def read(topic, settings):
    with Consumer(topic, settings) as consumer:
        return list(consumer)


def test_any_compatible_writer_is_admitted_through_an_outage_and_replays_with_no_registry(
    settings, registry, confluent, tmp_path
):
    def context(name):
        return SerializationContext(f"{settings.prefix}.{name}", MessageField.VALUE)

    def serialized(schema, event_id):
        return AvroSerializer(confluent, json.dumps(schema))(avro_datum(delta(event_id)), context("events"))

    with Pipeline(replace(settings, registry=registry.url), tmp_path) as pipeline:
        pipeline.worker()
        subjects = [f"{settings.prefix}.{name}-value" for name in CODECS if name != "control"]
        assert set(map(confluent.get_compatibility, subjects)) == {"FULL_TRANSITIVE"}

        with Producer(pipeline.settings) as producer:
            producer.send(CLAIM)
        pipeline.produce(serialized(events_schema()[0], "same"), "c")
        pipeline.produce(serialized(older_schema(), "older"), "c")
        pipeline.settle()

        unseen = serialized(newer_schema(), "newer")
        with registry.outage():
            refused = registry.refused
            pipeline.produce(unseen, "c")
            pipeline.send([delta("behind")])
            eventually(lambda: registry.refused > refused + 2, what="the worker tries again")
            assert len(pipeline.records("log")) == 3
        pipeline.settle()

        assert pipeline.records("dead-letters") == []
        (state,) = pipeline.records("state")
        assert AvroDeserializer(confluent)(state.value(), context("state"))["after"] == ["open"]

    with registry.outage():
        assert [event.event_id for event in read(LOG, settings)] == ["e2", "same", "older", "newer", "behind"]
        assert [change.after for change in read(STATE, settings)] == [("open",)]


def test_only_the_registrys_own_word_makes_an_id_unknown(registry):
    for schema_id in 0, 999_999, 2**31 - 1, 2**32 - 1:
        assert Registry(registry.url).schema(confluent_header(schema_id)) is None
    with pytest.raises(RegistryUnavailable, match="HTTP 404"):
        Registry(f"{registry.url}/wrong").schema(confluent_header(999_999))
    with registry.outage(), pytest.raises(RegistryUnavailable, match="cannot reach"):
        Registry(registry.url).schema(confluent_header(999_999))


def test_registering_again_gives_the_same_id_and_an_incompatible_subject_is_named(
    settings, registry, confluent
):
    header = Registry(registry.url).register(settings.prefix, EVENTS)
    assert Registry(registry.url).register(settings.prefix, EVENTS) == header
    assert json.loads(Registry(registry.url).schema(header)) == json.loads(EVENTS.schema_text)

    with pytest.raises(TurnfoldError, match="refuses this release's schema") as caught:
        Registry(registry.url).register(settings.prefix, CODECS["state"])
    assert not isinstance(caught.value, RegistryUnavailable)


def test_a_schema_that_refers_to_another_is_read(settings, registry, confluent):
    whole, _ = events_schema()
    referring, bodies = events_schema()
    subject = bodies["Claim"]["fields"][2]["type"]
    shared, subject[1] = {**subject[1], "namespace": "turnfold"}, "turnfold.Subject"
    confluent.register_schema(f"{settings.prefix}.subject", Schema(json.dumps(shared), "AVRO"))
    references = [SchemaReference("turnfold.Subject", f"{settings.prefix}.subject", 1)]
    schema_id = confluent.register_schema(settings.prefix, Schema(json.dumps(referring), "AVRO", references))

    value = written_with(whole, CLAIM, confluent_header(schema_id))
    assert EVENTS.decode([value], Registry(registry.url).schema) == [CLAIM]


@contextmanager
def refusing_server(seen):
    class Refuser(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_credentials_are_sent_and_never_shown(caplog):
    caplog.set_level(logging.DEBUG)
    seen = []
    with (
        refusing_server(seen) as port,
        pytest.raises(RegistryUnavailable, match="user and password") as refused,
    ):
        Registry(f"http://me:s3cret%2F@127.0.0.1:{port}").schema(confluent_header(1))
    with pytest.raises(TurnfoldError, match="percent-encoded") as malformed:
        Registry("http://me:s3cret/@127.0.0.1")

    assert seen == [f"Basic {base64.b64encode(b'me:s3cret/').decode()}"]
    assert "s3cret" not in f"{refused.value} {malformed.value} {caplog.text}"
