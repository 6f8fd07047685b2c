"""`turnfold topics grow`"""

import click

from turnfold.streams.cli.options import with_settings
from turnfold.streams.settings import DEFAULT_SETTLE_S, Settings


@click.command("grow")
@click.argument("partitions", metavar="N", type=int)
@click.option(
    "--settle",
    type=click.FloatRange(0),
    default=DEFAULT_SETTLE_S,
    show_default=True,
    metavar="SECONDS",
    help="How long producers may take to see new partitions. Too short a time can reorder events.",
)
@with_settings
def command(settings: Settings, partitions: int, settle: float) -> None:
    """Give `events` N partitions, while workers and producers go on.

    N is a multiple of the present count, and divides the number of shards.
    If the command is interrupted, run it again.
    """
    from turnfold.streams.cli.watching import ShownWatcher
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.operations.growth import grow

    cluster = Cluster(settings)
    with ShownWatcher() as watcher:
        grow(cluster, partitions, settle, watcher)
        watcher.step(f"{cluster.topic('events')} has {partitions} partitions in use")
