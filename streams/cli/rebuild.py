"""`turnfold rebuild`"""

from typing import TYPE_CHECKING

import click

from turnfold.streams.cli.options import authorities_option, with_settings, yes_option
from turnfold.streams.settings import Settings

if TYPE_CHECKING:
    from turnfold.schemas.control import Rebuild
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.kafka.control import Control


@click.command("rebuild")
@authorities_option("Who may make claims from now on, weakest first. Default: as now.")
@click.option("--abandon", is_flag=True, help="Give up an unfinished rebuild, and delete its topics.")
@yes_option
@with_settings
def command(settings: Settings, authorities: tuple[str, ...] | None, abandon: bool, yes: bool) -> None:
    """Fold the log into new output topics under this release's rules, then switch the workers to them.

    The workers go on meanwhile, and the old topics stay. If the command is interrupted, run it again.
    """
    from turnfold.streams.cli.watching import ShownWatcher, ask_first
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.kafka.control import read_control
    from turnfold.streams.operations import rebuild

    if abandon and authorities:
        raise click.UsageError("--abandon takes no --authorities")
    cluster = Cluster(settings)
    if abandon:
        topics = ", ".join(rebuild.plan_abandon(cluster)) or "no topic"
        ask_first([f"This stops the unfinished rebuild, and deletes {topics}."], yes)
        rebuild.abandon(cluster)
        click.echo("abandoned")
        return
    control = read_control(cluster)
    order = rebuild.plan_rebuild(control, authorities)
    ask_first(_plan(cluster, control, order), yes)
    with ShownWatcher() as watcher:
        rebuild.rebuild(cluster, order, watcher)
        example = cluster.topic("state", order.number)
        watcher.step(f"generation {order.number} is in force; move consumers to {example} and its like")


def _plan(cluster: "Cluster", control: "Control", order: "Rebuild") -> list[str]:
    from turnfold.streams.operations.refolding import generation_topics
    from turnfold.tables.ranking import Ranking

    now, entries = control.generation, sum(cluster.ends(cluster.topic("log")).values())
    if now.number == order.number:
        return [f"This waits for the workers to finish their switch to generation {order.number}."]
    lines = [
        f"This {'goes on folding' if control.rebuild else 'folds'} the log, about {entries:,} entries, into "
        + ", ".join(generation_topics(cluster, order.number)),
        f"  now:  rules {now.reducer_version}, {' < '.join(now.authorities)}",
        f"  then: rules {order.reducer_version}, {' < '.join(order.authorities)}",
        "The workers then switch to those topics. The present ones stay, and get no more records.",
    ]
    if dropped := [name for name in now.authorities if name not in order.authorities]:
        lines.append(f"Claims by {', '.join(dropped)} stop competing, and new ones become dead letters.")
    if Ranking(now.authorities).reducer_version != now.reducer_version:
        lines.append("The running workers have other rules, and stop working at the switch.")
        lines.append("Start workers of this release first: they stand by, and take over then.")
    return lines
