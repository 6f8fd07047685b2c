"""turnfold's own agents, and the table that they fold into."""

from collections.abc import AsyncIterable
from typing import cast

from turnfold.streams.engine.app import App
from turnfold.streams.engine.batch import Batch
from turnfold.streams.engine.cache import NOT_A_RULE_FAILURE, Cache
from turnfold.streams.engine.projection import project_batch, seal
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
    """Folds each batch into `conversations`, and passes what was new to the other agents."""
    async for batch in batches:
        app.transaction = batch.transaction
        app.admission.admit(batch)
        events = batch.new_events() if app.admitted.streams else []
        for feed, new in (app.admitted, events), (app.state_changes, batch.changes.state):
            for record, error in await feed.hand_over(new):
                if isinstance(error, NOT_A_RULE_FAILURE):
                    raise error
                app.admission.blame(batch, record.conversation_id, record.event_id, error)
        if not batch.spoiled:
            await app.folded.pass_on(batch)


@app.agent(app.folded)
async def project(batches: AsyncIterable[Batch]) -> None:
    """Turns what changed in the table into the log's entries and the output records."""
    async for batch in batches:
        project_batch(app.workspace, batch)
        batch.release()


@app.agent(app.closing)
async def summarize(transactions: AsyncIterable[Transaction]) -> None:
    """Adds each conversation's summary, the dead letters and the teams' writes, once for each commit."""
    async for transaction in transactions:
        seal(app.workspace, transaction)
