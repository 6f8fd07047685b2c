"""Where a pipeline is, and how one worker of it runs."""

from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_PREFIX = "turnfold"
DEFAULT_PORT = 6066
DEFAULT_MEMORY_MB = 900
DEFAULT_SETTLE_S = 330
"""Kafka's clients refresh their metadata every five minutes, unless told otherwise."""


@dataclass(frozen=True)
class Settings:
    """How to reach one pipeline. Without `brokers`, a running `turnfold dev` is looked for."""

    brokers: str | None = None
    prefix: str = DEFAULT_PREFIX
    kafka: dict[str, str] = field(default_factory=dict, repr=False)
    """librdkafka's own settings, such as SASL and TLS."""
    registry: str | None = field(default=None, repr=False)
    """A Schema Registry's URL, which may hold credentials."""


@dataclass(frozen=True)
class WorkerSettings:
    state_dir: Path = Path("turnfold-state")
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    advertise: str | None = None
    memory_mb: int = DEFAULT_MEMORY_MB
    instance_id: str | None = None
    """Static group membership, which spares a restart its rebalance."""
    retired: str = ""
    """A team's topics that no agent writes any more, with commas between."""
    skip_expired: bool = False
    tokens_file: Path | None = None
    github_secret: str | None = field(default=None, repr=False)
