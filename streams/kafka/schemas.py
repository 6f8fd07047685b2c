"""Finds the schema behind a value's header, and the header to write a topic's values with."""

import time
from typing import TYPE_CHECKING

from turnfold.schemas.codec import CODECS
from turnfold.schemas.control import WriterSchema
from turnfold.schemas.framing import single_object_header
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.control import Control, read_control, write_control

if TYPE_CHECKING:
    from turnfold.streams.kafka.registry import Registry

CONFLUENT_MAGIC = b"\0"
UNKNOWN_FOR_S = 5
UNKNOWN_MAX = 10_000


class Schemas:
    """Call it with a header, as a codec's `writers`. It raises RegistryUnavailable during an outage.

    With `follow`, an unknown header makes it read `control` again, for a caller whose copy does not move.
    """

    def __init__(self, cluster: Cluster, control: Control, follow: bool = True) -> None:
        self._cluster, self._control, self._follow = cluster, control, follow
        self._registry: Registry | None = None
        if cluster.settings.registry:
            from turnfold.streams.kafka import registry

            self._registry = registry.Registry(cluster.settings.registry)
        self._registered: dict[bytes, str] = {}
        self._headers: dict[str, bytes] = {}
        self._unknown: dict[bytes, float] = {}
        self._read_at = 0.0

    def __call__(self, header: bytes) -> str | None:
        if self._registry and header.startswith(CONFLUENT_MAGIC):
            return self._registered.get(header) or self._look_up(self._registry, header)
        if header not in self._control.schemas and self._follow and time.monotonic() - self._read_at > 1:
            self._control.schemas.update(read_control(self._cluster).schemas)
            self._read_at = time.monotonic()
        return self._control.schemas.get(header)

    def _look_up(self, registry: "Registry", header: bytes) -> str | None:
        if time.monotonic() < self._unknown.get(header, 0):
            return None
        if schema := registry.schema(header):
            self._registered[header] = schema
        else:
            if len(self._unknown) >= UNKNOWN_MAX:
                self._unknown.clear()
            self._unknown[header] = time.monotonic() + UNKNOWN_FOR_S
        return schema

    def header(self, name: str, generation: int = 0) -> bytes:
        """How values of this topic start: with a registry, the id under which their schema is registered."""
        if self._registry is None:
            return CODECS[name].header
        topic = self._cluster.topic(name, generation)
        if topic not in self._headers:
            self._headers[topic] = self._registry.register(topic, CODECS[name])
            self._registered[self._headers[topic]] = CODECS[name].schema_text
        return self._headers[topic]

    def publish_own(self, generation: int) -> None:
        """Keeps this release's schemas on `control`, so that its records outlive it and the registry."""
        own = {codec.header: codec.schema_text for codec in CODECS.values()}
        for name, codec in CODECS.items():
            if name != "control":
                own[self.header(name, generation)] = codec.schema_text
        self._publish(own)

    def keep(self, header: bytes) -> bytes:
        """Keeps a writer's schema on `control`, and gives the single-object header that names it there."""
        if not header.startswith(CONFLUENT_MAGIC):
            return header
        schema = self(header)
        assert schema is not None, "an event was decoded with it"
        lasting = single_object_header(schema)
        if lasting not in self._control.schemas:
            self._publish({lasting: schema})
        return lasting

    def _publish(self, schemas: dict[bytes, str]) -> None:
        known = self._control.schemas
        if new := {header: schema for header, schema in schemas.items() if known.get(header) != schema}:
            write_control(self._cluster, *(WriterSchema(*pair) for pair in new.items()))
            known.update(new)
