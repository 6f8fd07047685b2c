"""turnfold dev"""

import contextlib
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from turnfold.streams.cli.inputs import InputReport, conversation_option, files_argument, format_option
from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.cli.render_progress import ProgressBar
from turnfold.streams.cli.worker import app_option, import_app
from turnfold.streams.settings import DEFAULT_PORT, Settings

if TYPE_CHECKING:
    from turnfold.streams.dev import DevPipeline

SAMPLE = Path(__file__).parents[1] / "sample.jsonl"
PORT = click.IntRange(0, 65535)


@click.command("dev")
@files_argument()
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep everything here for the next start. Default: keep nothing.",
)
@click.option("--once", is_flag=True, help="End after showing what came out.")
@click.option(
    "--port", type=PORT, help=f"Of the inspector and the HTTP API. Default: {DEFAULT_PORT}, if free."
)
@click.option("--kafka-port", type=PORT, help="Default: any free port.")
@app_option
@conversation_option()
@format_option
@json_option
@with_settings
def command(
    settings: Settings,
    files: tuple[str, ...],
    folder: Path | None,
    once: bool,
    port: int | None,
    kafka_port: int | None,
    app: str | None,
    conversation_id: str | None,
    format: str | None,
    as_json: bool,
) -> None:
    """Run a whole pipeline on this machine, with a real Apache Kafka.

    It sends the files, or a sample if the pipeline is empty, shows what came out, and serves until
    Ctrl-C. Meanwhile other commands find it with no --brokers. It uses another Kafka or a registry
    only if they are named on this command line.
    """
    from turnfold.local.discovery import announced
    from turnfold.streams.dev import DevOptions, running

    if app:
        import_app(app)
    for stop in signal.SIGTERM, signal.SIGINT:
        signal.signal(stop, signal.default_int_handler)
    report = InputReport()
    options = DevOptions(folder, 0 if once and port is None else port, kafka_port, app)
    with running(_as_typed(settings), options, _say) as pipeline, contextlib.ExitStack() as stack:
        if not once:
            stack.enter_context(announced(pipeline.cluster.brokers))
        if files or pipeline.is_empty():
            _send(pipeline, files or (str(SAMPLE),), conversation_id, format, report)
        _settle(pipeline, report)
        _show(pipeline.cluster.settings, as_json)
        if not once:
            _serve(pipeline, as_json)
        elif not as_json:
            again = shlex.join([_program(), *(word for word in sys.argv[1:] if word != "--once")])
            _say(f"\nTo keep it serving, with the inspector: {again}")
    report.exit_if_rejected()


def _say(line: str) -> None:
    click.echo(line, err=True)


def _program() -> str:
    """As the user would type it. `make run` calls it by its path, with no environment activated."""
    path = Path(sys.argv[0])
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd() / ".venv") else "turnfold"


def _as_typed(settings: Settings) -> Settings:
    """Variables and turnfold.toml may name a real cluster, which must never be sent the sample."""
    source = click.get_current_context().get_parameter_source
    if source("brokers") is ParameterSource.COMMANDLINE:
        return settings
    registry = settings.registry if source("registry") is ParameterSource.COMMANDLINE else None
    return Settings(prefix=settings.prefix, registry=registry)


def _send(
    pipeline: "DevPipeline",
    files: tuple[str, ...],
    conversation_id: str | None,
    format: str | None,
    report: InputReport,
) -> None:
    from turnfold.streams.sources.sending import send_batches

    with ProgressBar() as bar:
        batches, settings = report.read(files, conversation_id, format), pipeline.cluster.settings
        sent = send_batches(settings, batches, report.reject, lambda sent: bar("Sending", sent, None))
    _say(f"Sent {sent:,} event{'s' * (sent != 1)}{' of the sample' * (files == (str(SAMPLE),))}\n")


def _settle(pipeline: "DevPipeline", report: InputReport) -> None:
    from turnfold.streams.sources.batch import printable

    pipeline.settle()
    for letter in pipeline.new_dead_letters():
        report.rejected += 1
        _say(printable(f"dead letter of {letter.conversation_id}: {letter.reason}"))


def _show(settings: Settings, as_json: bool) -> None:
    from msgspec import json

    from turnfold.streams.cli.render import show_snapshots
    from turnfold.streams.cli.render_json import print_lines
    from turnfold.streams.history.replay import snapshot_lines
    from turnfold.streams.history.topic import TopicSource

    with ProgressBar() as bar:
        lines = bar.until_first(snapshot_lines(TopicSource(settings, progress=bar)))
        if as_json:
            print_lines(lines)
        else:
            show_snapshots(map(json.decode, lines))


def _serve(pipeline: "DevPipeline", as_json: bool) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        sys.stdout.flush()
        click.echo(
            f"\nInspector and HTTP API  {pipeline.url}\n"
            f"Kafka                   {pipeline.cluster.brokers}\n"
            f"In another terminal, try `{_program()} tail state` or `{_program()} send FILE`. Ctrl-C stops.",
            err=as_json,
        )
        pipeline.serve(lambda text: click.echo(text, err=True, nl=False))
