"""What becomes of a record that is not admitted here: forwarded, a dead letter, or dropped as erased."""

from turnfold.schemas.events import Event
from turnfold.schemas.outputs import DeadLetter, Header
from turnfold.schemas.rejection import Rejected
from turnfold.schemas.validation import ID_BYTES_MAX, validate
from turnfold.streams.engine.batch import Batch
from turnfold.streams.engine.transaction import Forward
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.headers import past_headers
from turnfold.streams.kafka.routing import destination_of

DEAD_LETTER_BYTES = 200
"""What one counts against a transaction's size, beside its record's own bytes."""


def turn_away(control: Control, batch: Batch, partition: int, at: int, event: Event | Rejected) -> None:
    """For a record that is undecodable, or whose conversation this partition does not admit."""
    arrived = batch.arrived
    if isinstance(event, Rejected):
        dead_letter(control, batch, at, event, event)
    elif event.conversation_id in control.erasures:
        batch.transaction.fates["erased"] += 1
    else:
        try:
            validate(event, None)
        except Rejected as rejection:
            dead_letter(control, batch, at, event, rejection)
            return
        destination = destination_of(control.shard_of(event.conversation_id), partition, control.layout)
        headers = past_headers(arrived.times[at], (arrived.partitions[at], arrived.offsets[at]))
        batch.transaction.forwards.append(
            Forward(event.conversation_id.encode(), arrived.values[at], destination, headers)
        )


def dead_letter(
    control: Control, batch: Batch, at: int, event: Event | Rejected, rejection: Rejected
) -> None:
    transaction, arrived = batch.transaction, batch.arrived
    key, (partition, offset, own_headers) = arrived.keys[at], arrived.as_read(at)
    named = getattr(event, "conversation_id", None) or (key or b"").decode(errors="replace")
    if named in control.erasures:
        transaction.fates["erased"] += 1
        return
    headers = tuple(Header(*header) for header in own_headers)
    # Otherwise records with little or no value could fill a transaction without end.
    transaction.input_bytes += DEAD_LETTER_BYTES + len(key or b"")
    transaction.input_bytes += sum(len(header.name) + len(header.value or b"") for header in headers)
    transaction.dead_letters.append(
        DeadLetter(
            conversation_id=named[:ID_BYTES_MAX] or None,
            event_id=getattr(event, "event_id", "")[:ID_BYTES_MAX] or None,
            reducer_version=control.generation.reducer_version,
            code=rejection.code,
            reason=rejection.reason,
            partition=partition,
            offset=offset,
            appended_at=arrived.times[at],
            key=key,
            value=arrived.values[at],
            headers=headers,
        )
    )
