"""Runs a turnfold command that dies at an exact step, or that has the rules of a later release."""

import os
import signal
import sys

COMMAND = (sys.executable, "-m", "tests.streams.operations.launcher")
DIE_AFTER, RULES_VERSION = "TEST_DIE_AFTER", "TEST_RULES_VERSION"


def die_after(owner, name, only_if=lambda result: True):
    original = getattr(owner, name)

    def call_and_die(*arguments, **options):
        if only_if(result := original(*arguments, **options)):
            signal.raise_signal(signal.SIGKILL)
        return result

    setattr(owner, name, call_and_die)


def arm(step):
    from turnfold.streams.kafka import control, transactions
    from turnfold.streams.operations import tombstones

    if step == "order":
        die_after(control, "write_control")
    elif step == "tombstones":
        die_after(tombstones, "write_tombstones", only_if=bool)
    else:
        from turnfold.streams.operations import refolding

        refolding.SLICE_ENTRIES = 1
        if step == "commit":
            die_after(transactions.TransactionalProducer, "commit")
        else:
            produce = transactions.TransactionalProducer._produce
            transactions.TransactionalProducer._produce = lambda self, *rest: (
                produce(self, *rest),
                self._producer.flush(),
            )
            die_after(transactions.TransactionalProducer, "_produce")


if __name__ == "__main__":
    if RULES_VERSION in os.environ:
        from turnfold.tables import ranking

        ranking.RULES_VERSION = int(os.environ[RULES_VERSION])
    if DIE_AFTER in os.environ:
        arm(os.environ[DIE_AFTER])
    from turnfold.streams.cli.main import main

    main()
