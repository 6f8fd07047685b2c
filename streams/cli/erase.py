"""`turnfold erase`"""

import click

from turnfold.streams.cli.options import with_settings, yes_option
from turnfold.streams.settings import Settings


@click.command("erase")
@click.argument("conversation_ids", metavar="ID...", nargs=-1)
@click.option(
    "--sweep", is_flag=True, help="Erase nothing new, but let Kafka compact idle partitions. Run it daily."
)
@yes_option
@with_settings
def command(settings: Settings, conversation_ids: tuple[str, ...], sweep: bool, yes: bool) -> None:
    """Remove conversations from the log, the outputs and the workers' disks, for good.

    Their later events are dropped. If the command is interrupted, run it again.
    """
    from turnfold.streams.cli.watching import ShownWatcher, ask_first
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.operations import erasure

    if sweep == bool(conversation_ids):
        raise click.UsageError("give either the ids of conversations or --sweep")
    cluster = Cluster(settings)
    if sweep:
        click.echo(f"partitions written to: {erasure.sweep(cluster)}")
        return
    plan = erasure.plan_erasure(cluster, conversation_ids)
    ask_first(
        [
            f"This erases from {cluster.prefix}, and cannot be undone:",
            *(f"  {name}  ({known})" for name, known in plan.items()),
            "The id itself is kept, so that later events with it are dropped.",
        ],
        yes,
    )
    with ShownWatcher() as watcher:
        erasure.erase(cluster, plan.keys(), watcher)
        watcher.step("erased; the bytes leave the brokers' disks as Kafka compacts and expires them")
        watcher.step("an idle partition is never compacted, so run `turnfold erase --sweep` daily")
