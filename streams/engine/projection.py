"""Turns what the agents wrote into records for Kafka."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from turnfold.schemas.codec import CODECS
from turnfold.schemas.framing import header_of, reframe
from turnfold.schemas.keys import encode_key, scoped_key
from turnfold.schemas.log import encode_entries
from turnfold.schemas.outputs import Summary
from turnfold.streams.engine.batch import Batch, picker
from turnfold.streams.engine.transaction import Folded, Transaction
from turnfold.streams.engine.workspace import Workspace, changelog_of
from turnfold.streams.kafka.outgoing import Outgoing, encode_outputs
from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.schemas import Schemas
from turnfold.tables.changes import Changes


def project_batch(workspace: Workspace, batch: Batch) -> None:
    """The log's entries and the outputs, made while the poll's events are still in the CPU's cache."""
    if not batch.grown:
        return
    transaction, grown = batch.transaction, [folded for folded, _ in batch.grown]
    transaction.outgoing.append(_log(workspace, batch))
    transaction.outgoing += _outputs(workspace, batch.changes, [], grown)
    transaction.fates["admitted"] += len(batch.admitted)
    transaction.conflicts.update(conflict.status for conflict in batch.changes.conflicts)


def seal(workspace: Workspace, transaction: Transaction) -> None:
    """What is written once for each commit."""
    grown = [
        folded for folded in transaction.touched.values() if folded.conversation.watermark > folded.sealed
    ]
    for folded in grown:
        transaction.watermarks[folded.conversation.conversation_id] = folded.sealed = (
            folded.conversation.watermark
        )
    summaries = [folded.conversation.summary() for folded in grown]
    transaction.outgoing += [
        *_outputs(workspace, Changes(), summaries, grown),
        *_turned_away(workspace, transaction),
        *_teams(workspace, transaction),
    ]


def _log(workspace: Workspace, batch: Batch) -> Outgoing:
    conversation_ids: list[str] = []
    seqs: list[int] = []
    shards: list[int] = []
    for folded, new in batch.grown:
        conversation = folded.conversation
        conversation_ids += [conversation.conversation_id] * new
        seqs += range(conversation.watermark - new + 1, conversation.watermark + 1)
        shards += [folded.shard] * new
    arrived, pick = batch.arrived, picker(batch.admitted)
    times, partitions, offsets, values = map(
        pick, (arrived.times, arrived.partitions, arrived.offsets, arrived.values)
    )
    if arrived.may_name_registry:
        values = _lasting(workspace.schemas, values)
    header = workspace.schemas.header("log")
    entries = encode_entries(conversation_ids, seqs, times, partitions, offsets, values, header)
    end = 0
    for folded, new in batch.grown:
        folded.uncommitted.entries += entries[end : (end := end + new)]
        folded.conversation.release(folded.conversation.watermark)
    keys = list(map(encode_key, zip(conversation_ids, seqs, strict=True)))
    return Outgoing(workspace.cluster.topic("log"), entries, keys, shards, tracked=True)


def _lasting(schemas: Schemas, values: Sequence[bytes]) -> list[bytes]:
    """The values under headers that need no registry."""
    headers = list(map(header_of, values))
    lasting = {header: schemas.keep(header) for header in set(headers)}
    return list(map(reframe, values, map(lasting.__getitem__, headers)))


def _outputs(
    workspace: Workspace, changes: Changes, summaries: list[Summary], grown: list[Folded]
) -> Iterator[Outgoing]:
    partitions = {folded.conversation.conversation_id: folded.output_partition for folded in grown}
    generation = workspace.control.generation.number
    return encode_outputs(
        workspace.cluster, workspace.schemas, generation, changes, summaries, partitions.__getitem__
    )


def _turned_away(workspace: Workspace, transaction: Transaction) -> Iterator[Outgoing]:
    if forwards := transaction.forwards:
        yield Outgoing(
            workspace.cluster.topic("events"),
            [forward.value for forward in forwards],
            [forward.key for forward in forwards],
            [forward.partition for forward in forwards],
            [forward.headers for forward in forwards],
        )
    if letters := sorted(transaction.dead_letters, key=attrgetter("partition", "offset")):
        names = [letter.conversation_id or "" for letter in letters]
        yield Outgoing(
            workspace.cluster.topic("dead-letters"),
            CODECS["dead-letters"].encode(letters, workspace.schemas.header("dead-letters")),
            [name.encode() or None for name in names],
            [partition_of(name, workspace.control.layout.output_partitions) for name in names],
        )


def _teams(workspace: Workspace, transaction: Transaction) -> Iterator[Outgoing]:
    touched = transaction.touched
    for table in workspace.team_tables:
        if rows := {key: value for key, value in transaction.team_rows.items() if key[1] == table}:
            yield Outgoing(
                changelog_of(workspace.cluster, table),
                list(rows.values()),
                [scoped_key(conversation_id, key) for conversation_id, _, key in rows],
                [touched[conversation_id].shard for conversation_id, _, _ in rows],
                tracked=True,
            )
    for topic in {record[0] for record in transaction.team_records}:
        records = [record for record in transaction.team_records if record[0] == topic]
        yield Outgoing(
            workspace.cluster.topic(topic),
            [value for *_, value in records],
            [scoped_key(conversation_id, key) for _, conversation_id, key, _ in records],
            [touched[conversation_id].output_partition for _, conversation_id, *_ in records],
        )
