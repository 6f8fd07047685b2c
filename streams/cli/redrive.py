"""`turnfold redrive`"""

from collections import Counter
from typing import TYPE_CHECKING, get_args

import click

from turnfold.schemas.rejection import RejectionCode
from turnfold.streams.cli.options import with_settings, yes_option
from turnfold.streams.settings import Settings

if TYPE_CHECKING:
    from turnfold.streams.operations.redrive import Refusals


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    from turnfold.schemas.json_form import parse_time

    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command("redrive")
@click.option("--conversation", "conversation_ids", metavar="ID", multiple=True, help="Only its letters.")
@click.option(
    "--reason",
    "codes",
    type=click.Choice(get_args(RejectionCode), case_sensitive=False),
    multiple=True,
    help="Only letters with this code.",
)
@click.option("--since", metavar="TIME", callback=_time, help="Only events first sent at this time or later.")
@click.option("--until", metavar="TIME", callback=_time, help="Only events first sent before this time.")
@yes_option
@with_settings
def command(
    settings: Settings,
    conversation_ids: tuple[str, ...],
    codes: tuple[str, ...],
    since: int | None,
    until: int | None,
    yes: bool,
) -> None:
    """Send dead letters through admission again, with the time at which they were first sent.

    Safe to repeat. The exit status is 1 if a chosen letter is still not admitted.
    """
    from turnfold.streams.cli.watching import ShownWatcher, ask_first
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.operations.redrive import Choice, Redrive

    cluster = Cluster(settings)
    with ShownWatcher() as watcher:
        redrive = Redrive(cluster, Choice(conversation_ids, codes, since, until), watcher)
        refused = _report("left out, since they would be rejected again", redrive.hopeless)
        if count := redrive.codes.total():
            watcher.step(f"Dead letters to send to {cluster.topic('events')}: {_counted(redrive.codes)}")
            ask_first(["An event that has been admitted since is not admitted again."], yes)
            returned = _report("rejected again", redrive.run())
            watcher.step(f"admitted, now or before: {max(count - returned, 0):,}")
            refused += returned
        else:
            watcher.step("there is no dead letter to send")
    if refused:
        raise SystemExit(1)


def _counted(codes: Counter[str]) -> str:
    return f"{codes.total():,} ({', '.join(f'{count:,} {code}' for code, count in codes.most_common())})"


def _report(heading: str, refusals: "Refusals") -> int:
    from turnfold.streams.sources.batch import printable

    if total := refusals.counts.total():
        more = ["..."] if total > len(refusals.examples) else []
        click.echo(f"{heading}: {_counted(refusals.counts)}", err=True)
        for line in *refusals.examples, *more:
            click.echo(f"  {printable(line)}", err=True)
    return total
