"""What the outside tells a worker: operators through `control`, and the group's coordinator."""

import logging
from collections.abc import Callable
from functools import partial

from confluent_kafka import Message

from turnfold.streams.engine.membership import Membership
from turnfold.streams.engine.threads import in_thread
from turnfold.streams.engine.transaction import Folded
from turnfold.streams.engine.workspace import Workspace
from turnfold.streams.kafka.control import Control
from turnfold.streams.kafka.reading import Reader
from turnfold.streams.kafka.routing import owner_of
from turnfold.tables.ranking import Ranking

logger = logging.getLogger("turnfold.worker")


def runs_these_rules(control: Control) -> bool:
    return Ranking(control.generation.authorities).reducer_version == control.generation.reducer_version


class Orders:
    """A worker whose rules are not the ones in force stays out of the group."""

    def __init__(self, workspace: Workspace, address: str) -> None:
        self._workspace, self._control, self._address = workspace, workspace.control, address
        self._membership: Membership | None = None
        self._follow_rules()
        self._reader = Reader(
            workspace.cluster, workspace.cluster.topic("control"), {0: self._control.position}, wait_ms=500
        )
        self._unread: list[Message] = []
        self._erase(list(self._control.erasures))

    @property
    def standing_by(self) -> bool:
        return self._membership is None

    @property
    def joined(self) -> bool:
        return self._membership is not None and self._membership.joined

    @property
    def assigned(self) -> set[int]:
        return self._membership.partitions if self._membership else set()

    def poll_group(self) -> set[int]:
        """The partitions that were taken away."""
        return self._membership.poll() if self._membership else set()

    def group_metadata(self) -> object:
        assert self._membership is not None, "only a member has work to commit"
        return self._membership.metadata()

    def pending(self) -> bool:
        """Whether `control` has moved. Nothing changes until `carry_out`."""
        for _, records in self._reader.poll(0):
            self._unread += records
        return self._reader.positions[0] > self._control.position

    async def carry_out(self, close_all: Callable[[Callable[[Folded], bool]], None]) -> None:
        """Call it with nothing uncommitted. `close_all` is told which folded conversations are now stale."""
        control = self._control
        layout, generation, erased = control.layout, control.generation, set(control.erasures)
        control.apply(self._unread)
        self._unread, control.position = [], self._reader.positions[0]
        newly_erased = control.erasures.keys() - erased
        if (layout, generation) == (control.layout, control.generation) and not newly_erased:
            return
        close_all(
            lambda folded: (
                generation != control.generation
                or owner_of(folded.shard, layout) != owner_of(folded.shard, control.layout)
                or folded.conversation.conversation_id in newly_erased
            )
        )
        await in_thread(partial(self._erase, list(newly_erased)))
        if self._membership and control.layout.phase == "relay":
            await in_thread(self._membership.notice_new_partitions)
        self._follow_rules()

    def _erase(self, conversation_ids: list[str]) -> None:
        for conversation_id in conversation_ids:
            self._workspace.store.erase(self._control.shard_of(conversation_id), conversation_id)

    def _follow_rules(self) -> None:
        workspace, generation = self._workspace, self._control.generation
        matches = runs_these_rules(self._control)
        workspace.metrics.standby.set(not matches)
        if matches and self._membership is None:
            self._membership = Membership(workspace.cluster, self._address, workspace.settings.instance_id)
        elif not matches:
            self.leave()
            logger.warning(
                "standing by: other rules are in force; `turnfold rebuild` switches to this worker's",
                extra={
                    "reducer_version": Ranking(generation.authorities).reducer_version,
                    "in_force": generation.reducer_version,
                },
            )

    def leave(self) -> None:
        membership, self._membership = self._membership, None
        if membership:
            membership.leave()

    def close(self) -> None:
        self.leave()
        self._reader.close()
