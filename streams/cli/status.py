"""`turnfold status`"""

import dataclasses
import json
from typing import TYPE_CHECKING

import click

from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.settings import Settings

if TYPE_CHECKING:
    from turnfold.streams.operations.status import PartitionStatus, Status


@click.command("status")
@click.option("--wait", is_flag=True, help="First wait until every event sent so far has been dealt with.")
@click.option(
    "--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Wait, but give up after this long."
)
@json_option
@with_settings
def command(settings: Settings, wait: bool, timeout: float | None, as_json: bool) -> None:
    """Show each partition's owner, lag and restore, and what needs attention.

    Warnings leave the exit status 0.
    """
    from turnfold.streams.cli.watching import ShownWatcher
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.operations.status import read_status, wait_until_drained

    cluster = Cluster(settings)
    if wait or timeout is not None:
        with ShownWatcher(timeout) as watcher:
            wait_until_drained(cluster, watcher=watcher)
    status = read_status(cluster)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(status)))
    else:
        _show(status)


def _show(status: "Status") -> None:
    from turnfold.streams.cli.render_text import counted, duration, plain, table, terminal

    console = terminal()
    counts = counted(len(status.workers), "worker"), counted(len(status.partitions), "partition")
    console.print(plain(f"{status.prefix}: {', '.join(counts)}, {counted(status.shards, 'shard')}", "bold"))
    rules = f"rules {status.reducer_version}: {' < '.join(status.authorities)}"
    console.print(plain(f"generation {status.generation}, {rules}"))
    headings = dict.fromkeys(["partition", "owner", "state", "offset", "lag", "oldest"], False)
    console.print(
        table(
            headings,
            [
                [
                    *(str(each.partition), plain(each.owner), plain(_state(each)), f"{each.offset:,}"),
                    f"{each.lag_records:,}",
                    duration(round(1000 * each.lag_seconds)) if each.lag_seconds else "",
                ]
                for each in status.partitions
            ],
        )
    )
    for warning in status.warnings:
        console.print(plain(f"warning: {warning}", "yellow"), soft_wrap=True)


def _state(partition: "PartitionStatus") -> str:
    if partition.restore_remaining_entries:
        return f"restoring, {partition.restore_remaining_entries:,} entries left on this worker"
    return "assigned, owner does not answer" if partition.state == "assigned" else partition.state
