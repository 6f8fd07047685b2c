"""turnfold verify"""

import click

from turnfold.streams.cli.history import DONE_WITH_DIFFERENCES, processes_option
from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.cli.render_json import print_records
from turnfold.streams.cli.render_progress import ProgressBar
from turnfold.streams.settings import Settings
from turnfold.streams.sources.batch import printable


@click.command("verify")
@json_option
@processes_option
@with_settings
def command(settings: Settings, as_json: bool, processes: int | None) -> None:
    """Replay the log, and compare every output topic with it. Workers and producers may go on.

    It names the first difference, and --json the first of each conversation. The exit status is then 1.
    """
    from turnfold.streams.history.verify.live import verify

    conversations = events = records = differing = 0
    with ProgressBar() as bar:
        for finding in bar.until_first(verify(settings, bar, processes)):
            conversations += 1
            events += finding.events
            records += finding.records
            if finding.difference:
                differing += 1
                if as_json:
                    print_records([finding.difference])
                elif differing == 1:
                    click.echo(printable(str(finding.difference)))
    if differing:
        click.echo(f"Differences in {differing:,} of {conversations:,} conversations.", err=as_json)
        raise click.exceptions.Exit(DONE_WITH_DIFFERENCES)
    checked = f"{records:,} records equal a replay of {events:,} events in {conversations:,} conversations"
    click.echo(f"No difference: {checked}.", err=as_json)
