"""Reads settings from the environment and a TOML file."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.settings import DEFAULT_PREFIX, Settings, WorkerSettings

CONFIG_FILE = Path("turnfold.toml")
KAFKA_VARIABLES = "TURNFOLD_KAFKA_"
KEYS = {field.name for kind in (Settings, WorkerSettings) for field in fields(kind)} | {"app", "log_level"}


def read_config(path: Path | None) -> dict[str, Any]:
    """The file's settings by name. With no path: TURNFOLD_CONFIG, else turnfold.toml if there is one."""
    if path is None:
        named = os.environ.get("TURNFOLD_CONFIG")
        if not named and not CONFIG_FILE.exists():
            return {}
        path = Path(named or CONFIG_FILE)
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise TurnfoldError(f"{path} is not TOML in UTF-8: {error}") from error
    config = {key.replace("-", "_"): value for key, value in written.items()}
    if unknown := sorted(config.keys() - KEYS):
        raise TurnfoldError(
            f'{path}: unknown setting "{unknown[0]}"; expected one of {", ".join(sorted(KEYS))}'
        )
    for key in ("brokers", "prefix", "registry"):
        if not isinstance(config.get(key, ""), str):
            raise TurnfoldError(f'{path}: "{key}" must be text in quotes')
    if not isinstance(config.get("kafka", {}), dict):
        raise TurnfoldError(f'{path}: "kafka" must be a table, under the heading [kafka]')
    return config


def _dotted(table: Mapping[str, Any], start: str = "") -> dict[str, str]:
    """TOML reads `sasl.username = "x"` as nested tables; librdkafka wants the dotted name."""
    flat: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= _dotted(value, f"{start}{name}.")
        else:
            flat[start + name] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def load_settings(
    brokers: str | None = None,
    prefix: str | None = None,
    registry: str | None = None,
    kafka: Mapping[str, str] | None = None,
    config: Path | None = None,
) -> Settings:
    """Each setting from its argument, else its TURNFOLD_* variable, else the file."""
    written = read_config(config)

    def choose(name: str, given: str | None) -> str | None:
        return given or os.environ.get(f"TURNFOLD_{name.upper()}") or written.get(name)

    variables = {
        name.removeprefix(KAFKA_VARIABLES).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(KAFKA_VARIABLES)
    }
    prefix = choose("prefix", prefix) or DEFAULT_PREFIX
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,150}", prefix):
        raise TurnfoldError(
            f'the prefix "{prefix}" cannot start a topic name; use letters, digits, ".", "_" and "-"'
        )
    passed = _dotted(written.get("kafka", {})) | variables | dict(kafka or {})
    return Settings(choose("brokers", brokers), prefix, passed, choose("registry", registry))
