"""`turnfold topics`"""

import dataclasses
import json

import click

from turnfold.streams.cli import grow
from turnfold.streams.cli.options import authorities_option, json_option, with_settings
from turnfold.streams.cli.worker import app_option, import_app
from turnfold.streams.settings import Settings

COUNT = click.IntRange(1, 4096)


@click.group("topics")
def command() -> None:
    """Create the topics, or give `events` more partitions."""


command.add_command(grow.command)


@command.command()
@click.option("--partitions", type=COUNT, help="Of `events`: the most workers that can share it. Default: 6.")
@click.option("--shards", type=COUNT, help="The most partitions that `events` can grow to. Default: 24.")
@click.option("--output-partitions", type=COUNT, help="Of each output topic, for good. Default: 6.")
@click.option("--replicas", type=COUNT, help="Default: 3, or the number of brokers if that is fewer.")
@authorities_option("Who may make claims, weakest first.")
@app_option
@json_option
@with_settings
def create(
    settings: Settings,
    partitions: int | None,
    shards: int | None,
    output_partitions: int | None,
    replicas: int | None,
    authorities: tuple[str, ...] | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Create what is missing, and report what differs. Safe to repeat."""
    from turnfold.streams.kafka.cluster import Cluster
    from turnfold.streams.kafka.topics import create_topics, team_names

    extra: list[str] = []
    if app:
        import_app(app)
        from turnfold.streams.engine.agents import app as faust_app

        extra = team_names(faust_app.team_tables, faust_app.team_topics)
    reports = create_topics(
        Cluster(settings), partitions, shards, authorities, replicas, extra, output_partitions
    )
    width = max(len(report.topic) for report in reports)
    for report in reports:
        verdict = "created" if report.created else "; ".join(report.differences) or "as it should be"
        line = f"{report.topic:{width}}  {report.partitions:3} partitions  {verdict}"
        click.echo(json.dumps(dataclasses.asdict(report)) if as_json else line)
    if any(report.differences for report in reports):
        raise SystemExit(1)
