"""turnfold's own agents, and the table that they fold into."""

from collections.abc import AsyncIterable
from typing import cast

from turnfold.streams.engine.admission import Batch
from turnfold.streams.engine.app import App
from turnfold.streams.engine.cache import NOT_A_RULE_FAILURE, Cache
from turnfold.streams.engine.projection import seal
from turnfold.streams.engine.team import StagedTable
from turnfold.streams.engine.transaction import Transaction


class ConversationTable(StagedTable):
    """Conversation id to folded state. Its changelog is the log."""

    def _new_store(self) -> Cache:  # type: ignore[override]
        return Cache()

    @property
    def cache(self) -> Cache:
        return cast(Cache, self.data)


app = App()
conversations = ConversationTable(app, name="conversations")


@app.agent(app.polled)
async def admit(batches: AsyncIterable[Batch]) -> None:
    """Folds each batch into `conversations`, and passes what was new to the teams' agents."""
    async for batch in batches:
        transaction = app.transaction = batch.transaction
        events, changes = len(transaction.events), len(transaction.changes.state)
        app.admission.admit(batch)
        for feed, new in (
            (app.admitted, transaction.events[events:]),
            (app.state_changes, transaction.changes.state[changes:]),
        ):
            for record, error in await feed.hand_over(new):
                if isinstance(error, NOT_A_RULE_FAILURE):
                    raise error
                app.admission.blame(batch, record.conversation_id, record.event_id, error)


@app.agent(app.closing)
async def project(transactions: AsyncIterable[Transaction]) -> None:
    """Turns what changed in the tables into the log's entries and the output records."""
    async for transaction in transactions:
        seal(app.workspace, transaction)
