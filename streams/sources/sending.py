"""Sends what was read to Kafka."""

from collections.abc import Callable, Iterable

from turnfold.schemas.rejection import Rejected
from turnfold.streams.client.producer import Producer
from turnfold.streams.settings import Settings
from turnfold.streams.sources.batch import Batch


def send_batches(
    settings: Settings,
    batches: Iterable[Batch],
    reject: Callable[[str, int, Rejected], None],
    progress: Callable[[int], None] = lambda sent: None,
    history: bool = False,
) -> int:
    """Sends each batch as it comes, and returns the count of events once Kafka has acknowledged all.

    `reject` is told the file and line of an event that the pipeline would not admit, such as a claim
    by an authority that is not on its list. Only `history` keeps an event's `admitted_at`.
    """
    sent = 0

    def refuse(index: int, rejected: Rejected) -> None:
        file, line = batch.place(index)
        reject(file, line, rejected)

    with Producer(settings) as producer:
        send = producer.send_history if history else producer.send_all
        for batch in batches:
            sent += send(batch.events, refuse)
            progress(sent)
    return sent
