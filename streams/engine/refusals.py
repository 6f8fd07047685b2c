"""What becomes of a record that is not admitted here: forwarded, a dead letter, or dropped as erased."""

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


def turn_away(control: Control, batch: Batch, partition: int, at: int) -> None:
    """For a record that is undecodable, or whose conversation this partition does not admit."""
    event = batch.events[at]
    if isinstance(event, Rejected):
        dead_letter(control, batch, at, event)
    elif event.conversation_id in control.erasures:
        batch.transaction.fates["erased"] += 1
    else:
        try:
            validate(event, None)
        except Rejected as rejection:
            dead_letter(control, batch, at, rejection)
            return
        destination = destination_of(control.shard_of(event.conversation_id), partition, control.layout)
        headers = past_headers(batch.times[at], (batch.partitions[at], batch.offsets[at]))
        batch.transaction.forwards.append(
            Forward(event.conversation_id.encode(), batch.values[at], destination, headers)
        )


def dead_letter(control: Control, batch: Batch, at: int, rejection: Rejected) -> None:
    transaction, record, event = batch.transaction, batch.records[at], batch.events[at]
    named = getattr(event, "conversation_id", None) or (record.key() or b"").decode(errors="replace")
    if named in control.erasures:
        transaction.fates["erased"] += 1
        return
    headers = tuple(Header(*header) for header in record.headers() or ())
    # Otherwise records with little or no value could fill a transaction without end.
    transaction.input_bytes += DEAD_LETTER_BYTES + len(record.key() or b"")
    transaction.input_bytes += sum(len(header.name) + len(header.value or b"") for header in headers)
    transaction.dead_letters.append(
        DeadLetter(
            conversation_id=named[:ID_BYTES_MAX] or None,
            event_id=getattr(event, "event_id", "")[:ID_BYTES_MAX] or None,
            reducer_version=control.generation.reducer_version,
            code=rejection.code,
            reason=rejection.reason,
            partition=record.partition(),
            offset=record.offset(),
            appended_at=batch.times[at],
            key=record.key(),
            value=batch.values[at],
            headers=headers,
        )
    )
