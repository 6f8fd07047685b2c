"""turnfold tail"""

from typing import Any

import click

from turnfold.streams.cli.inputs import conversation_option
from turnfold.streams.cli.options import json_option, with_settings
from turnfold.streams.cli.render_json import print_lines
from turnfold.streams.settings import Settings


@click.command("tail")
@click.argument("topic")
@conversation_option("Only this conversation's records.")
@click.option("--follow", "-f", is_flag=True, help="Wait for new records, until Ctrl-C.")
@click.option(
    "--generation",
    type=click.IntRange(min=0),
    metavar="N",
    help="An earlier rebuild's outputs. Default: the current.",
)
@json_option
@with_settings
def command(
    settings: Settings,
    topic: str,
    conversation_id: str | None,
    follow: bool,
    generation: int | None,
    as_json: bool,
) -> None:
    """Print a topic's committed records, from its start. Each conversation's come in order.

    TOPIC is log, state, conflicts, provenance, transcript, turns, conversations, dead-letters, events,
    control, or a team's app.NAME or table.NAME. `turnfold replay -` reads what
    `turnfold tail log --json` prints.
    """
    from turnfold.schemas.json_form import to_json
    from turnfold.streams.cli.render_records import show_records
    from turnfold.streams.client.consumer import Consumer

    consumer = Consumer[Any](
        topic, settings, follow=follow, conversation=conversation_id, generation=generation
    )
    with consumer:
        for records in consumer.batches():
            if as_json:
                print_lines(map(to_json, records))
            else:
                show_records(records)
