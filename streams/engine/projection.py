"""Seals a transaction: everything that the agents wrote becomes records for Kafka."""

from collections import deque
from collections.abc import Iterator
from operator import attrgetter

from turnfold.schemas.codec import CODECS
from turnfold.schemas.keys import encode_key, scoped_key
from turnfold.schemas.log import encode_entries
from turnfold.streams.engine.transaction import Transaction
from turnfold.streams.engine.workspace import Workspace, changelog_of
from turnfold.streams.kafka.outgoing import Outgoing, conversation_id_of, encode_outputs
from turnfold.streams.kafka.partitioner import partition_of


def seal(workspace: Workspace, transaction: Transaction) -> None:
    grown = {
        conversation_id: folded
        for conversation_id, folded in transaction.touched.items()
        if folded.conversation.watermark > folded.sealed
    }
    summaries = []
    for conversation_id, folded in grown.items():
        summaries.append(folded.conversation.summary())
        transaction.watermarks[conversation_id] = folded.sealed = folded.conversation.watermark
    partitions = {conversation_id: folded.output_partition for conversation_id, folded in grown.items()}
    transaction.outgoing += [
        *_log(workspace, transaction),
        *encode_outputs(
            workspace.cluster,
            workspace.schemas,
            workspace.control.generation.number,
            transaction.changes,
            summaries,
            partitions.__getitem__,
        ),
        *_turned_away(workspace, transaction),
        *_teams(workspace, transaction),
    ]


def _log(workspace: Workspace, transaction: Transaction) -> Iterator[Outgoing]:
    if not (events := transaction.events):
        return
    conversation_ids, seqs = list(map(conversation_id_of, events)), list(map(attrgetter("seq"), events))
    entries = encode_entries(
        conversation_ids,
        seqs,
        list(map(attrgetter("admitted_at"), events)),
        transaction.origin_partitions,
        transaction.origin_offsets,
        transaction.values,
        workspace.schemas.header("log"),
    )
    transaction.entries = {conversation_id: [] for conversation_id in transaction.watermarks}
    deque(map(list.append, map(transaction.entries.__getitem__, conversation_ids), entries), maxlen=0)
    shards = {conversation_id: folded.shard for conversation_id, folded in transaction.touched.items()}
    yield Outgoing(
        workspace.cluster.topic("log"),
        entries,
        list(map(encode_key, zip(conversation_ids, seqs, strict=True))),
        list(map(shards.__getitem__, conversation_ids)),
        tracked=True,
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
    if letters := transaction.dead_letters:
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
