"""turnfold replay"""

from typing import TYPE_CHECKING

import click

from turnfold.streams.cli.history import AUTHORITIES_HELP, History, as_of_option, with_history
from turnfold.streams.cli.options import authorities_option, json_option
from turnfold.streams.cli.render_json import print_lines

if TYPE_CHECKING:
    from turnfold.streams.history.folding import AsOf


@click.command("replay")
@as_of_option
@authorities_option(AUTHORITIES_HELP)
@click.option("--transcript", is_flag=True, help="Show every message too.")
@json_option
@with_history()
def command(
    history: History,
    as_of: "AsOf | None",
    authorities: tuple[str, ...] | None,
    transcript: bool,
    as_json: bool,
) -> None:
    """Show what is true of each conversation, now or at an earlier point.

    It reads the files, with no Kafka, or else the log topic, with no worker.
    """
    from turnfold.streams.history.replay import snapshot_lines

    with history.open(authorities) as source:
        lines = history.bar.until_first(snapshot_lines(source, as_of))
        if as_json:
            print_lines(lines)
        else:
            from msgspec import json

            from turnfold.streams.cli.render import show_snapshots

            show_snapshots(map(json.decode, lines), transcript=transcript)
