import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.workers import eventually
from turnfold.streams.errors import TurnfoldError
from turnfold.streams.history.parallel import run_jobs
from turnfold.streams.history.topic import JOB_ENTRIES, share_out

WAITING = """
import os, time
from turnfold.streams.history.parallel import run_jobs
def wait(job):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)
list(run_jobs(wait, [1, 2], processes=2))
"""


def test_shards_are_shared_out_evenly_and_empty_ones_left_out():
    assert share_out({0: 5, 1: 0, 2: 7}) == [{2: 7, 0: 5}]
    jobs = share_out({0: JOB_ENTRIES} | dict.fromkeys(range(1, 5), JOB_ENTRIES // 4))
    assert [sorted(job) for job in jobs] == [[0], [1, 2, 3, 4]]


@pytest.mark.parametrize(("failure", "cause"), [("denied", "Kafka denied access"), ("killed", "was killed")])
def test_a_failing_job_ends_the_run_with_its_cause(failure, cause):
    def work(job):
        from confluent_kafka import KafkaError, KafkaException  # They cannot be pickled.

        if job == "denied":
            raise KafkaException(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED))
        if job == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600)

    with pytest.raises(TurnfoldError, match=cause):
        list(run_jobs(work, [failure, "slow"], processes=2))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_its_parent(stop):
    with subprocess.Popen(
        [sys.executable, "-c", WAITING], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        children = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.send_signal(stop)

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(has_ended, children)), timeout_s=20)
