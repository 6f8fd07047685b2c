"""Races turnfold against its peers, on one broker and the same events. Run it on an idle machine."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import click

from tests import workloads
from tests.benchmarks.race import heat
from tests.benchmarks.race.chart import draw
from tests.benchmarks.race.entrants import PEERS, Turnfold
from tests.benchmarks.race.figures import FIGURES, Results, leads
from tests.benchmarks.race.measures import Stalled, warm_up
from turnfold.local.errors import LocalError
from turnfold.local.kafka import LocalKafka


def show(name: str, figures: dict[str, float], as_json: bool, digits: int | None = None) -> None:
    if as_json:
        print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}))
    else:
        cells = [f.format(figures[f.key], digits) if f.key in figures else "-" for f in FIGURES]
        print(table_row(name, cells))
    sys.stdout.flush()


def table_row(name: str, cells: list[str]) -> str:
    padded = [cell.rjust(len(figure.title)) for cell, figure in zip(cells, FIGURES, strict=True)]
    return "  ".join([name.ljust(13), *padded])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--workload", type=click.Choice(list(workloads.WORKLOADS)), default="sessions")
@click.option("--events", default=1_000_000, help="The backlog. Kafka Streams needs this many to warm up.")
@click.option("--open", "open_conversations", default=2000, help="Conversations that are open at once.")
@click.option("--live-seconds", default=15, help="How long to send 1,000 events a second.")
@click.option("--seed", default=1)
@click.option("--peer", "peers", type=click.Choice([*PEERS, "none"]), multiple=True, default=list(PEERS))
@click.option("--limit-seconds", default=300, help="The limit for each phase.")
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the run in this SVG file."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def main(workload, events, open_conversations, live_seconds, seed, peers, limit_seconds, chart, as_json):
    results: Results = {}
    kinds = [*(kind for name, kind in PEERS.items() if name in peers), Turnfold]
    with tempfile.TemporaryDirectory(prefix="race-") as scratch, LocalKafka(jvm_options=["-Xmx2g"]) as kafka:
        warm_up(kafka.brokers)
        folder, stream = Path(scratch), workloads.events(workload, seed, open_conversations)
        later = live_seconds * heat.LIVE_PER_S + heat.PROBE_EVENTS
        course = heat.Course(
            folder,
            backlog=workloads.write_jsonl(folder / "backlog.jsonl", itertools.islice(stream, events)),
            backlog_events=events,
            later=workloads.write_jsonl(folder / "later.jsonl", itertools.islice(stream, later)),
            limit_s=limit_seconds,
        )
        if not as_json:
            print(table_row("", [figure.title for figure in FIGURES]), flush=True)
        for kind in kinds:
            try:
                results[kind.name] = heat.run(kind(kafka.brokers), course)
                show(kind.name, results[kind.name], as_json)
            except (Stalled, LocalError) as error:
                print(f"{kind.name}: {error}", file=sys.stderr)
    if lead := leads(results, Turnfold.name):
        show("lead", lead, as_json, digits=2)
    if chart:
        caption = f"{events:,} events of the {workload} workload, one worker, exactly once"
        chart.write_text(draw(results, Turnfold.name, caption), encoding="utf-8")
    sys.exit(len(results) < len(kinds))


if __name__ == "__main__":
    main()
