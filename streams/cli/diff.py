"""turnfold diff"""

from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from turnfold.streams.cli.history import DONE_WITH_DIFFERENCES, History, as_of_option, with_history
from turnfold.streams.cli.options import authorities_option, json_option
from turnfold.streams.cli.render_json import print_records

if TYPE_CHECKING:
    from turnfold.streams.history.folding import AsOf


@click.command("diff")
@authorities_option("The list to try, weakest first.", required=True)
@as_of_option
@json_option
@with_history()
def command(
    history: History,
    authorities: tuple[str, ...],
    as_of: "AsOf | None",
    as_json: bool,
) -> None:
    """Show each subject whose states would differ under another list of authorities.

    It reads the files, or else the log topic, and changes nothing. The exit status is 1 if any would.
    """
    from turnfold.streams.history.diff import differences
    from turnfold.streams.sources.batch import printable
    from turnfold.tables.ranking import Ranking

    with history.open(also_admitted=authorities) as source:
        # A misspelt name is a valid list too, so say what it does.
        if dropped := [name for name in source.ranking.authorities if name not in authorities]:
            note = f"turnfold: the list leaves out {', '.join(dropped)}, whose claims would stop competing"
            click.echo(printable(note), err=True)
        rest = history.bar.until_first(differences(source, Ranking(authorities), as_of))
        first = list(islice(rest, 1))
        history.bar.hide()
        if as_json:
            print_records(chain(first, rest))
        else:
            from turnfold.streams.cli.render_analysis import show_differences

            show_differences(chain(first, rest))
    if first:
        raise click.exceptions.Exit(DONE_WITH_DIFFERENCES)
