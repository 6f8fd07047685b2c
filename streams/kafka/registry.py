"""A Schema Registry that speaks Confluent's API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from fastavro.repository import AbstractSchemaRepository, SchemaRepositoryError
from fastavro.schema import load_schema, to_parsing_canonical_form

from turnfold.schemas.codec import Codec
from turnfold.schemas.framing import confluent_header, schema_id_of
from turnfold.schemas.validation import quoted
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.cluster import Unavailable

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema

TIMEOUT_S = 3
REFERENCES_MAX = 100
SCHEMA_ID_MAX = 2**31 - 1

_NOT_FOUND = {40401, 40402, 40403}
"""The registry's own codes for a subject, version or schema. A bare 404 may be a proxy's, or a wrong path."""
_INCOMPATIBLE, _INVALID = 409, 422


class RegistryUnavailable(Unavailable):
    """The registry did not answer, or refused the credentials. Wait and try again: no event is at fault."""


class _NotFound(RegistryUnavailable):
    pass


class Registry:
    """`url` may hold a user and password, and may be several URLs with commas between them."""

    def __init__(self, url: str) -> None:
        # Imported here because it takes 0.4 s, and workers import this module for its error.
        from confluent_kafka.schema_registry import SchemaRegistryClient

        try:
            parts = [urlsplit(each.strip()) for each in url.split(",")]
            if not all(p.scheme in ("http", "https") and p.hostname and p.port != 0 for p in parts):
                raise ValueError
        except ValueError:
            raise TurnfoldError(
                "the registry's URL must look like https://USER:PASSWORD@HOST:PORT/PATH, "
                "with any user and password percent-encoded"
            ) from None
        # The HTTP library logs its URLs, so it gets them without the credentials.
        self.address = ",".join(p._replace(netloc=p.netloc.rpartition("@")[2]).geturl() for p in parts)
        config: dict[str, Any] = {"url": self.address, "timeout": TIMEOUT_S}
        config |= {"max.retries": 1, "retries.wait.ms": 50}
        if user := parts[0].username:
            config["basic.auth.user.info"] = f"{unquote(user)}:{unquote(parts[0].password or '')}"
        self._client = SchemaRegistryClient(config)

    def register(self, topic: str, codec: Codec[Any]) -> bytes:
        """The header for the topic's values. Where the schema is there already, reading rights suffice."""
        from confluent_kafka.schema_registry import Schema

        subject, schema = f"{topic}-value", Schema(codec.schema_text, "AVRO")
        try:
            with self._asking(subject):
                schema_id = self._client.lookup_schema(subject, schema).schema_id
                if self._client.get_compatibility(subject) == "FULL_TRANSITIVE" and schema_id is not None:
                    return confluent_header(schema_id)
        except _NotFound:
            pass
        with self._asking(subject):
            self._client.set_compatibility(subject, "FULL_TRANSITIVE")
            return confluent_header(self._client.register_schema(subject, schema))

    def schema(self, header: bytes) -> str | None:
        """The writer's schema, with those that it refers to written into it. None if the id is unknown."""
        schema_id = schema_id_of(header)
        # A registry takes an impossible id for a bad request, and one such record would stall its partition.
        if schema_id is None or not 0 < schema_id <= SCHEMA_ID_MAX:
            return None
        try:
            with self._asking(f"id {schema_id}"):
                schema = self._client.get_schema(schema_id)
        except _NotFound:
            return None
        return _joined(schema, self._referenced(schema)) if schema.references else schema.schema_str

    def _referenced(self, schema: "Schema") -> dict[str, str]:
        """The schemas that this one refers to, directly or not, by type name. Deleted ones are left out."""
        texts: dict[str, str] = {}
        waiting = list(schema.references or ())
        while waiting and len(texts) < REFERENCES_MAX:
            reference = waiting.pop()
            if reference.name and reference.subject and reference.name not in texts:
                try:
                    with self._asking(reference.subject):
                        found = self._client.get_version(
                            reference.subject, reference.version or "latest", True
                        )
                except _NotFound:
                    continue
                texts[reference.name] = found.schema.schema_str or ""
                waiting += found.schema.references or ()
        return texts

    @contextmanager
    def _asking(self, about: str) -> Iterator[None]:
        from confluent_kafka.schema_registry import SchemaRegistryError

        registry = f"the schema registry at {self.address}"
        try:
            yield
        except SchemaRegistryError as error:
            status, said = error.http_status_code, quoted(str(error.error_message))
            if status in (_INCOMPATIBLE, _INVALID):
                raise TurnfoldError(
                    f"{registry} refuses this release's schema for {about} ({said}); "
                    "delete the incompatible versions, or use another prefix"
                ) from None
            advice = "its user and password" if status in (401, 403) else "that it is up, and its URL"
            kind = _NotFound if error.error_code in _NOT_FOUND else RegistryUnavailable
            raise kind(f"{registry} answered HTTP {status} for {about}; check {advice}") from None
        except Exception as error:  # The client lets through its HTTP library's errors, and those of parsing.
            raise RegistryUnavailable(
                f"cannot reach {registry} ({type(error).__name__}); check that it is up, and its URL"
            ) from None


class _Texts(AbstractSchemaRepository):
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def load(self, name: str) -> Any:
        if name not in self._texts:
            raise SchemaRepositoryError(name)
        return json.loads(self._texts[name])


def _joined(schema: "Schema", referenced: dict[str, str]) -> str | None:
    try:
        texts = _Texts(referenced | {"": schema.schema_str or ""})
        return to_parsing_canonical_form(load_schema("", repo=texts))
    except Exception:  # The codec will say what is wrong with it, in each record's dead letter.
        return schema.schema_str
