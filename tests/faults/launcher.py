"""Runs the turnfold command with traps, so that a test can stop a worker at an exact step.

A trap is a file beside the state folder that names a step and an action. It springs once.
Only the clients and the store are wrapped: the worker's own code runs as it is.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import confluent_kafka

COMMAND = (sys.executable, "-m", "tests.faults.launcher")
COMMIT_STEPS = ("records_sent", "offsets_sent", "committed")
SABOTAGE = "FAULTS_SABOTAGE"
"""`offsets_early` or `offsets_late` commits the offsets outside the transaction."""


class Trap:
    def __init__(self, state_dir):
        self._armed, self._sprung = state_dir.with_suffix(".trap"), state_dir.with_suffix(".sprung")

    def arm(self, step, action):
        """`kill` and `freeze` signal the process. `hang` blocks one thread until `clear`."""
        self.clear()
        draft = self._armed.with_suffix(".draft")
        draft.write_text(f"{step} {action}")
        draft.replace(self._armed)
        return self

    def sprung(self):
        return self._sprung.exists()

    def disarm(self):
        """Whether it had sprung."""
        self._armed.unlink(missing_ok=True)
        return self.sprung()

    def clear(self):
        self._sprung.unlink(missing_ok=True)

    def reach(self, step, before=lambda: None):
        """`before` pushes out what is still buffered, so that the fault leaves the most behind."""
        try:
            wanted, action = self._armed.read_text().split()
            if wanted != step:
                return
            before()
            self._armed.replace(self._sprung)
        except FileNotFoundError:
            return
        if action != "hang":
            signal.raise_signal({"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[action])
        while action == "hang" and self.sprung():
            time.sleep(0.02)


def wrap_clients(trap, sabotage):
    members = []

    class Consumer(confluent_kafka.Consumer):
        def subscribe(self, *arguments, **options):
            members.append(self)
            super().subscribe(*arguments, **options)

    class Producer(confluent_kafka.Producer):
        loaded = False

        def begin_transaction(self):
            self.loaded = False
            super().begin_transaction()

        def produce(self, *arguments, **options):
            self.loaded = True
            super().produce(*arguments, **options)

        def reach(self, step):
            if self.loaded:  # A transaction of offsets alone has nothing to lose.
                trap.reach(step, before=self.flush)

        def send_offsets_to_transaction(self, offsets, *arguments):
            self.offsets = offsets
            self.reach("records_sent")
            if sabotage == "offsets_early":
                members[-1].commit(offsets=offsets, asynchronous=False)
            elif not sabotage:
                super().send_offsets_to_transaction(offsets, *arguments)

        def commit_transaction(self, *arguments):
            self.reach("offsets_sent")
            super().commit_transaction(*arguments)
            self.reach("committed")
            if sabotage == "offsets_late":
                members[-1].commit(offsets=self.offsets, asynchronous=False)

    confluent_kafka.Consumer, confluent_kafka.Producer = Consumer, Producer


def wrap_store(trap):
    from turnfold.tables.store import Store

    append, chunks = Store.append, Store.chunks

    def beside_the_loop():
        return threading.current_thread() is not threading.main_thread()

    def append_and_reach(store, shard, runs, position):
        before = store.position(shard)
        append(store, shard, runs, position)
        if position > before and beside_the_loop():
            trap.reach("restoring", before=lambda: store.write_oldest() and store._db.flush())

    def reach_and_read(store, *arguments):
        if beside_the_loop():
            trap.reach("waking")
        return chunks(store, *arguments)

    Store.append, Store.chunks = append_and_reach, reach_and_read


def main():
    trap = Trap(Path(sys.argv[sys.argv.index("--state-dir") + 1]))
    wrap_clients(trap, os.environ.get(SABOTAGE))
    wrap_store(trap)
    from turnfold.streams.cli.main import main as turnfold

    turnfold()


if __name__ == "__main__":
    main()
