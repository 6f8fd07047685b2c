"""turnfold explain"""

from typing import TYPE_CHECKING

import click

from turnfold.streams.cli.history import AUTHORITIES_HELP, History, as_of_option, with_history
from turnfold.streams.cli.options import authorities_option, json_option
from turnfold.streams.cli.render_json import print_records

if TYPE_CHECKING:
    from turnfold.streams.history.folding import AsOf


@click.command("explain")
@click.option("--subject", nargs=2, metavar="TYPE ID", help="Why this subject is in its state.")
@click.option("--message", metavar="ID", help="What this reply was built on.")
@as_of_option
@authorities_option(AUTHORITIES_HELP)
@json_option
@with_history("The conversation.", needs_conversation=True)
def command(
    history: History,
    subject: tuple[str, str] | None,
    message: str | None,
    as_of: "AsOf | None",
    authorities: tuple[str, ...] | None,
    as_json: bool,
) -> None:
    """Show why a state is current, claim by claim, or what a reply was built on.

    It reads the files, or else one partition of the log topic.
    """
    from turnfold.schemas.events import Subject
    from turnfold.streams.history.explain import explain

    if (subject is None) == (message is None):
        raise click.UsageError("give either --subject TYPE ID or --message ID")
    with history.open(authorities) as source:
        explanation = explain(source, Subject(*subject) if subject else str(message), as_of)
        history.bar.hide()
        if as_json:
            print_records([explanation])
        else:
            from turnfold.streams.cli.render_analysis import show_explanation

            show_explanation(explanation)
