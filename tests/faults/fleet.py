"""Workers under faults. Each fault returns whether it really happened."""

import contextlib
import itertools
import os
import shutil
import signal
import time
from functools import partial

from confluent_kafka import ElectionType

from tests.faults.checker import Disk
from tests.faults.launcher import COMMAND, COMMIT_STEPS, SABOTAGE, Trap
from tests.faults.proxy import COMMIT_FAULTS
from tests.workers import TURNFOLD, eventually
from turnfold.local.process import Child
from turnfold.streams.kafka.cluster import retried

SESSION_S = 3
WORKERS, WORKERS_MAX = 3, 4
PATIENCE_S = 25
"""How long a fault waits for its moment. A worker that owns no partition never reaches a commit."""


class Fleet:
    def __init__(self, kafka, pipeline, shards, rng, sabotage=None):
        self._kafka, self._pipeline, self._shards, self._rng = kafka, pipeline, shards, rng
        self._env = {SABOTAGE: sabotage} if sabotage else None
        self._names = (f"worker-{number}" for number in itertools.count(1))
        self._due = []
        self._frozen = set()
        self._broker_down = None
        self._growth = None
        self.running = []
        self.disks = []
        """What each state folder held whenever its worker had ended."""
        self.complaints = []
        self.faults = {
            "kill": self.kill,
            **{f"kill_at_{step}": partial(self.kill_at, step) for step in COMMIT_STEPS},
            "freeze": self.freeze,
            **{f"freeze_at_{step}": partial(self.freeze_at, step) for step in COMMIT_STEPS},
            "wipe": self.wipe,
            "kill_in_restore": partial(self.in_restore, self.kill_at),
            "freeze_in_restore": partial(self.in_restore, self.freeze_at),
            "add": self.add,
            "remove": self.remove,
            "kill_broker": self.kill_broker,
            "move_leaders": self.move_leaders,
            **{f"commit_{fault}": partial(self.spoil_commit, fault) for fault in COMMIT_FAULTS},
            "grow": self.grow,
        }

    def start(self, name=None):
        options = "--app", "tests.faults.counting_app", f"-Xsession.timeout.ms={SESSION_S * 1000}"
        worker = self._pipeline.worker(
            *options,
            name=name or next(self._names),
            env=self._env,
            command=COMMAND,
            brokers=self._kafka.brokers,
        )
        self.running.append(worker)
        return worker

    def wait(self, seconds, condition=lambda: False):
        """Meanwhile it thaws workers and brings brokers back, so that faults overlap."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline:
            for entry in [entry for entry in self._due if entry[0] <= time.monotonic()]:
                self._due.remove(entry)
                entry[1]()
            time.sleep(0.02)
        return value

    def pause(self):
        self.wait(self._rng.uniform(0.2, 2.5))

    def _later(self, seconds, action):
        self._due.append((time.monotonic() + seconds, action))

    def _awake(self):
        return self.wait(60, lambda: [worker for worker in self.running if worker not in self._frozen])

    def _end(self, worker):
        self._expect_alive(worker)
        self._bury(worker)

    def _expect_alive(self, worker):
        if worker.exit_status is not None:
            self._complain(worker)

    def _complain(self, worker):
        last_words = worker.output().splitlines()[-1:]
        self.complaints.append(f"{worker.state_dir.name} ended with {worker.exit_status}: {last_words}")

    def _bury(self, worker):
        worker.kill()
        self.running.remove(worker)
        self.disks.append(Disk.of(worker.state_dir, self._shards))

    def _spring(self, step, action, candidates):
        """The first of them to reach the step. Two may reach it together."""
        traps = {worker: Trap(worker.state_dir).arm(step, action) for worker in candidates}
        self.wait(PATIENCE_S, lambda: any(trap.sprung() for trap in traps.values()))
        return [worker for worker, trap in traps.items() if trap.disarm()]

    def _victim(self):
        """One that has work, if there is any."""
        awake = self._awake()
        self._rng.shuffle(awake)
        return next((worker for worker in awake if _owns_partitions(worker)), awake[0])

    def kill(self):
        self._end(worker := self._victim())
        return self.start(worker.state_dir.name)

    def kill_at(self, step, worker=None):
        for victim in (victims := self._spring(step, "kill", [worker or self._victim()])):
            self._bury(victim)
            self.start(victim.state_dir.name)
        return victims

    def freeze(self):
        os.kill((worker := self._victim()).pid, signal.SIGSTOP)
        self._thaw_later(worker)
        return True

    def freeze_at(self, step, worker=None):
        for victim in (victims := self._spring(step, "freeze", [worker or self._victim()])):
            self._thaw_later(victim)
        return victims

    def _thaw_later(self, worker):
        """Past its session: at times before its open transaction has timed out, at times after."""

        def thaw():
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGCONT)
            self._frozen.remove(worker)

        self._frozen.add(worker)
        self._later(SESSION_S + self._rng.uniform(0.5, 3.5), thaw)

    def wipe(self):
        self._end(worker := self._victim())
        shutil.rmtree(worker.state_dir, ignore_errors=True)
        return self.start(worker.state_dir.name)

    def in_restore(self, fault):
        return fault("restoring", self.wipe())

    def add(self):
        if len(self.running) >= WORKERS_MAX:
            self._stop(self._victim())
        return self.start()

    def remove(self):
        if len(self.running) < WORKERS:
            self.start()
        self._stop(self._victim())
        return True

    def _stop(self, worker):
        """With SIGTERM. One that is still starting has no handler yet, and nothing to hand over."""
        self._expect_alive(worker)
        if worker.exit_status is None:
            os.kill(worker.pid, signal.SIGTERM)
            self.wait(60, lambda: worker.exit_status is not None)
            if worker.exit_status not in (0, -signal.SIGTERM):
                self._complain(worker)
        self._bury(worker)

    def kill_broker(self):
        self._await_brokers()
        self._kafka.kill(node := self._rng.choice(self._kafka.nodes))
        self._broker_down = node
        self._later(self._rng.uniform(1, 6), partial(self._kafka.start, node, wait=False))
        return True

    def move_leaders(self):
        """Back to their first brokers, as Kafka does minutes after a restart. The old leaders stay up."""
        self._await_brokers()
        return elect_preferred_leaders(self._pipeline.cluster)

    def _await_brokers(self):
        """Only one is ever down or behind, which is what replication 3 is meant to survive."""
        if self._broker_down:
            self.wait(60, lambda: not self._due)
            self._kafka.wait_until_up(self._broker_down)
            eventually(lambda: in_sync(self._pipeline.cluster), what="the broker catches up")
            self._broker_down = None

    def spoil_commit(self, fault):
        self._kafka.proxy.delay_s = self._rng.uniform(1, 7)
        happened = self._kafka.proxy.spoil_commit(fault)
        self.wait(PATIENCE_S, lambda: happened.running() or happened.done())
        return not happened.cancel()

    def grow(self):
        """Once in a run, beside the faults that follow."""
        self._await_brokers()
        command = [*TURNFOLD, "topics", "grow", str(self._shards), "--settle", "8", *self._pipeline.flags]
        log = self._pipeline.folder / "grow.log"
        self._growth = self._pipeline.enter_context(Child("topics grow", command, log))
        return True

    def calm(self):
        """Ends every fault."""
        self.wait(60, lambda: not self._due)
        self._await_brokers()
        if self._growth:
            self.wait(120, lambda: self._growth.exit_status is not None)
            if self._growth.exit_status != 0:
                self.complaints.append(f"the growth did not finish: {self._growth.output()[-300:]}")

    def stop_all(self):
        for worker in list(self.running):
            self._stop(worker)


def in_sync(cluster):
    topics = retried(lambda: cluster.admin.list_topics(timeout=5)).topics.values()
    return all(len(each.isrs) == len(each.replicas) for topic in topics for each in topic.partitions.values())


def elect_preferred_leaders(cluster):
    """Whether any leader moved."""
    elections = retried(lambda: cluster.admin.elect_leaders(ElectionType.PREFERRED).result())
    return any(error is None for error in elections.values())


def _owns_partitions(worker):
    return "\nturnfold_partitions 0.0" not in (worker.get("/metrics") or "\nturnfold_partitions 0.0")
