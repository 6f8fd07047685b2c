"""Options that commands share. A setting comes from its flag, else its variable, else the TOML file."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from turnfold.streams.configuration import CONFIG_FILE, load_settings, read_config
from turnfold.streams.settings import DEFAULT_PREFIX

Command = Callable[..., None]


def setting(flag: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option `--state-dir` that is also `TURNFOLD_STATE_DIR` and the file's key `state_dir`."""
    variable = "TURNFOLD_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_default=True, **attributes)


def _use_config(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    context.default_map = {key: value for key, value in read_config(path).items() if key != "kafka"}
    return path


def _pairs(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("expected NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def with_settings(command: Command) -> Command:
    """Adds the options that name a pipeline, and passes them to the command as `settings`."""

    @setting("--brokers", metavar="HOST:PORT,...", help="Kafka's address. Default: a running `turnfold dev`.")
    @setting("--prefix", default=DEFAULT_PREFIX, help="Start of the topics' names, and the consumer group.")
    @setting("--registry", metavar="URL", help="A Schema Registry, for Confluent's wire format.")
    @click.option(
        "-X", "kafka", multiple=True, metavar="NAME=VALUE", callback=_pairs, help="A setting of librdkafka's."
    )
    @setting(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        is_eager=True,
        callback=_use_config,
        help=f"A TOML file of settings. Default: {CONFIG_FILE}, if it exists.",
    )
    @functools.wraps(command)
    def run(
        brokers: str | None,
        prefix: str,
        registry: str | None,
        kafka: dict[str, str],
        config: Path | None,
        **options: Any,
    ) -> None:
        settings = load_settings(
            brokers=brokers, prefix=prefix, registry=registry, kafka=kafka, config=config
        )
        command(settings=settings, **options)

    return run


def _authority_list(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[str, ...] | None:
    if text is None:
        return None
    names = tuple(name.strip() for name in text.split(","))
    if not all(names) or len(set(names)) < len(names):
        raise click.BadParameter("expected distinct names with commas between them, weakest first")
    return names


def authorities_option(help: str, required: bool = False) -> Callable[[Command], Command]:
    return click.option(
        "--authorities", metavar="A,B,...", required=required, callback=_authority_list, help=help
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
