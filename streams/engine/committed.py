"""What follows a commit: the store and the metrics catch up with Kafka."""

from collections import Counter, defaultdict

from turnfold.streams.engine.cache import Cache
from turnfold.streams.engine.metrics import FATES, Metrics
from turnfold.streams.engine.transaction import Transaction
from turnfold.streams.engine.workspace import Workspace, changelog_of
from turnfold.streams.kafka.transactions import Positions
from turnfold.tables.store import RowKey


def store_committed(
    workspace: Workspace, cache: Cache, transaction: Transaction, positions: Positions, following: Transaction
) -> None:
    runs: defaultdict[int, list[tuple[str, int, list[bytes]]]] = defaultdict(list)
    for conversation_id, watermark in transaction.watermarks.items():
        folded = transaction.touched[conversation_id]
        uncommitted, new = folded.uncommitted, watermark - folded.uncommitted.after
        runs[folded.shard].append((conversation_id, uncommitted.after, uncommitted.entries[:new]))
        uncommitted.after, uncommitted.entries = watermark, uncommitted.entries[new:]
    for shard, shard_runs in runs.items():
        workspace.store.append(shard, shard_runs, positions[workspace.cluster.topic("log"), shard])

    rows: defaultdict[tuple[int, str], dict[RowKey, bytes | None]] = defaultdict(dict)
    for key, value in transaction.team_rows.items():
        rows[transaction.touched[key[0]].shard, key[1]][key] = value
    for (shard, table), table_rows in rows.items():
        workspace.store.put_rows(
            shard, table, table_rows, positions[changelog_of(workspace.cluster, table), shard]
        )

    for conversation_id, folded in transaction.touched.items():
        if cache.get(conversation_id) is folded:
            cache.count(folded)
    cache.shrink(workspace.budget.cache, following.touched)


def count_committed(metrics: Metrics, transaction: Transaction, took_s: float) -> None:
    fates = transaction.fates
    fates.update(
        forwarded=len(transaction.forwards),
        dead_lettered=len(transaction.dead_letters),
    )
    for fate in FATES:
        if fates[fate]:
            metrics.events.labels(fate).inc(fates[fate])
    for code, letters in Counter(letter.code for letter in transaction.dead_letters).items():
        metrics.dead_letters.labels(code).inc(letters)
    for status, conflicts in transaction.conflicts.items():
        metrics.conflicts.labels(status).inc(conflicts)
    metrics.cache_hits.inc(fates["cache_hit"])
    metrics.commit_seconds.observe(took_s)
