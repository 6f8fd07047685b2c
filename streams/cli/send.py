"""turnfold send"""

import click

from turnfold.streams.cli.inputs import InputReport, conversation_option, files_argument, format_option
from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.cli.render_progress import ProgressBar
from turnfold.streams.settings import Settings


@click.command("send")
@files_argument(required=True)
@conversation_option()
@format_option
@json_option
@with_settings
def command(
    settings: Settings, files: tuple[str, ...], conversation_id: str | None, format: str | None, as_json: bool
) -> None:
    """Send files of events, recordings or webhooks to the pipeline.

    It reads turnfold's JSON Lines and Avro containers, OpenCode's and Kilo's exports and streams, and
    GitHub's webhook payloads. `-` is standard input, sent as it arrives. It ends when Kafka has
    acknowledged every event. Sending a file again adds nothing.
    """
    from turnfold.streams.sources.sending import send_batches

    report = InputReport()
    with ProgressBar() as bar:
        batches = report.read(files, conversation_id, format)
        sent = send_batches(settings, batches, report.reject, lambda sent: bar("Sending", sent, None))
    report.summarize("sent", sent, as_json)
    report.exit_if_rejected()
