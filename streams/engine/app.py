"""The Faust app. Faust runs the agents, tables, sensors and services; the poll loop replaces its Kafka."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import faust
from faust.app.base import BootStrategy

from turnfold.streams.engine.admission import Admission
from turnfold.streams.engine.feeds import Feed, FeedStream
from turnfold.streams.engine.team import TeamTable, TeamTopic, checked_name
from turnfold.streams.engine.transaction import Transaction
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.errors import TurnfoldError


class WithoutKafka(BootStrategy):
    enable_kafka = False
    # Faust's own server binds every interface, and shows tables to anyone.
    enable_web = False


class App(faust.App):
    """A team's agent reads `admitted` or `state_changes`, and writes `Table`s and `topic`s."""

    BootStrategy = WithoutKafka

    # Set by the poll loop.
    workspace: Workspace
    admission: Admission
    transaction: Transaction
    current_record: Any = None

    def __init__(self) -> None:
        super().__init__("turnfold", web_enabled=False, Stream=FeedStream, Topic=TeamTopic)
        self.team_tables: dict[str, TeamTable] = {}
        self.team_topics: dict[str, TeamTopic] = {}
        self.feeds: list[Feed] = []
        self.polled = self._feed()
        self.folded = self._feed()
        self.closing = self._feed()
        self.admitted = self._feed()
        """Each admitted event, with its `seq` and `admitted_at`, in order for each conversation."""
        self.state_changes = self._feed()
        """Each record of `state`."""

    def _feed(self) -> Feed:
        feed = Feed(self)
        feed.streams = []
        self.feeds.append(feed)
        return feed

    @property
    def conversation_id(self) -> str:
        """Of the record that the running agent holds."""
        conversation_id: str | None = getattr(self.current_record, "conversation_id", None)
        if conversation_id is None:
            raise TurnfoldError("tables and topics can be used only inside an agent's `async for`")
        return conversation_id

    def Table(self, name: str, **options: Any) -> TeamTable:
        """A dictionary for each conversation, of JSON values or Faust records."""
        if name in self.team_tables or options.get("window"):
            raise TurnfoldError(f'the table "{name}" is defined twice, or has a window')
        self.team_tables[name] = TeamTable(self, name=checked_name(name), **options)
        return self.team_tables[name]

    def topic(self, name: str, **options: Any) -> TeamTopic:  # type: ignore[override]
        """The compacted output topic PREFIX.app.NAME."""
        self.team_topics[name] = TeamTopic(self, topics=[checked_name(name)], **options)
        return self.team_topics[name]

    def agent(  # type: ignore[override]
        self, channel: Feed, *, sink: Sequence[Any] = (), name: str | None = None
    ) -> Callable[[Callable[[Any], Any]], Any]:
        if not isinstance(channel, Feed):
            raise TurnfoldError("an agent reads app.admitted or app.state_changes")
        register = super().agent(channel, name=name)

        def decorate(function: Callable[[Any], Any]) -> Any:
            @functools.wraps(function)
            async def supervised(stream: Any) -> None:
                channel.streams.append(stream)
                await stream.run(function, sink)

            return register(supervised)

        return decorate

    async def on_first_start(self) -> None:
        """Faust would make data folders that nothing uses."""

    async def on_start(self) -> None:
        """Faust would build its own consumer."""
        self.finalize()
        self.flow_control.resume()

    async def _wait_for_table_recovery_completed(self) -> bool:
        """Partitions restore one by one, in the poll loop."""
        return False

    def check_agents(self) -> None:
        """Raises for an agent that failed before its first record."""
        for feed in self.feeds:
            for stream in feed.streams:
                if stream.broken:
                    raise stream.broken

    @property
    def subscribed(self) -> bool:
        """Every agent is waiting on its feed. Until then a delivery would pass some of them by."""
        return sum(len(feed.streams) for feed in self.feeds) == len(self.agents)
