"""turnfold import"""

from datetime import UTC, tzinfo

import click

from turnfold.streams.cli.inputs import InputReport, conversation_option, files_argument
from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.cli.render_progress import ProgressBar
from turnfold.streams.settings import Settings
from turnfold.streams.sources.dumps.times import MICROSECONDS_IN, TimeSpelling


def _zone(_context: click.Context, _option: click.Parameter, name: str | None) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    if name is None:
        return None
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise click.BadParameter(f"unknown zone {name!r}; expected such as UTC or Europe/Berlin") from None


@click.command("import")
@files_argument(required=True)
@conversation_option("The conversation, for rows that name none.")
@click.option(
    "--format",
    type=click.Choice(("jsonl", "csv"), case_sensitive=False),
    help="What the files hold. Default: known by their shape.",
)
@click.option("--timezone", metavar="ZONE", callback=_zone, help="Of times that name none, such as UTC.")
@click.option(
    "--epoch-unit", type=click.Choice(tuple(MICROSECONDS_IN)), help="Of times that are numbers. Default: ms."
)
@click.option("--dry-run", is_flag=True, help="Read, check and order the rows, but send nothing.")
@json_option
@with_settings
def command(
    settings: Settings,
    files: tuple[str, ...],
    conversation_id: str | None,
    format: str | None,
    timezone: tzinfo | None,
    epoch_unit: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Admit history that was never sequenced, with its own times.

    It reads JSON Lines or a database's CSV dump, and sends the rows of all the files in the order
    (created_at, ts, turn_seq, id), with ts as observed_at. Importing again changes nothing.
    """
    from turnfold.streams.sources.dumps.ordering import History
    from turnfold.streams.sources.dumps.reading import load_dump

    if not dry_run:
        _check_pipeline(settings)
    report, spelling, rows = InputReport(), TimeSpelling(timezone, epoch_unit), 0
    with History() as history, ProgressBar() as bar:
        for file in files:
            for batch in report.watch(file, load_dump(history, file, spelling, conversation_id, format)):
                rows += len(batch.events)
                bar("Reading", rows, None)
        ordered = map(report.note, history.batches())
        if dry_run:
            count = sum(len(batch.events) for batch in ordered)
        else:
            from turnfold.streams.sources.sending import send_batches

            count = send_batches(
                settings, ordered, report.reject, lambda sent: bar("Sending", sent, rows), history=True
            )
    report.summarize("checked" if dry_run else "sent", count, as_json)
    report.exit_if_rejected()


def _check_pipeline(settings: Settings) -> None:
    """A wrong address should not show only after an hour of sorting."""
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.kafka.control import read_control

    read_control(Cluster(settings))
