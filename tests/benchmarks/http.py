"""The HTTP API: each route against /healthz, and commits beside a slow query of a huge conversation.

    python -m tests.benchmarks.http [routes] [huge] [--events N]

Requests go one at a time over a bare socket, so that the client's own cost hides little of the worker's.
"""

import argparse
import json
import socket
import statistics
import tempfile
import threading
import time
from collections import Counter
from itertools import count, islice
from pathlib import Path

import psutil

from tests import workloads
from tests.benchmarks.shapes import one_conversation
from tests.workers import Pipeline
from turnfold.local.kafka import LocalKafka
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.json_form import event_from_dict
from turnfold.streams.settings import Settings

SECONDS_A_ROUTE = 0.25
ROUNDS = 4
BACKLOG_EVENTS = 200_000


class Connection:
    def __init__(self, worker):
        self.socket = socket.create_connection(("127.0.0.1", worker.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")

    def ask(self, path, body=b""):
        head = (
            f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        self.socket.sendall(head.encode() + b"\r\n\r\n" + body)
        status, length = self.reader.readline(), 0
        while (line := self.reader.readline()) != b"\r\n":
            if line.startswith(b"Content-Length"):
                length = int(line.split()[1])
        answer = self.reader.read(length)
        assert b" 200 " in status, answer
        return answer


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def repeated(call, seconds):
    deadline, times = time.perf_counter() + seconds, []
    while time.perf_counter() < deadline:
        times.append(timed(call))
    return times


_numbers = count()


def deltas(conversation_id, number=1):
    event = {
        "conversation_id": conversation_id,
        "type": "delta",
        "message_id": "a",
        "part_id": "p",
        "text": "x",
    }
    return json.dumps([event | {"event_id": f"d{next(_numbers)}"} for _ in range(number)]).encode()


def routes(pipeline, worker):
    events = list(islice(workloads.events("sessions", 1, 1), 30_000))
    pipeline.send(events)
    pipeline.settle()
    lengths = Counter(event["conversation_id"] for event in events)
    typical = sorted(lengths, key=lengths.get)[len(lengths) // 2]
    first = next(event["event_id"] for event in events if event["conversation_id"] == typical)
    ask, path = Connection(worker).ask, f"/v1/conversations/{typical}"
    print(f"the median conversation: {lengths[typical]} events, a snapshot of {len(ask(path)):,} bytes")
    cold = [timed(lambda each=each: ask(f"/v1/conversations/{each}")) for each in lengths if each != typical]

    def snapshot_after_a_write():
        ask("/v1/events?wait=10", deltas(typical))
        return timed(lambda: ask(path))

    calls = {
        "/healthz": lambda: ask("/healthz"),
        "snapshot": lambda: ask(path),
        "context": lambda: ask(f"{path}/context?input={first}"),
        "resume": lambda: ask(f"{path}/resume?input={first}"),
        "retry": lambda: ask(f"{path}/retry"),
        "list": lambda: ask("/v1/conversations"),
        "1 event": lambda: ask("/v1/events", deltas("written")),
        "1 event, wait": lambda: ask("/v1/events?wait=10", deltas("written")),
        "1,000 events, wait": lambda: ask("/v1/events?wait=10", deltas("written", 1000)),
    }
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            times[name] += repeated(call, SECONDS_A_ROUTE)
    times["snapshot, after a write"] = [snapshot_after_a_write() for _ in range(50)]
    times["snapshot, first read"] = cold
    for name, seconds in times.items():
        median = statistics.median(seconds)
        ratio = median / statistics.median(times["/healthz"])
        print(f"{name:26}{median * 1000:8.2f} ms {ratio:7.1f} x /healthz")


def backlog(pipeline, seed):
    """A call that sends ordinary traffic as fast as it can, and gives the events admitted a second."""
    events = [event_from_dict(each) for each in islice(workloads.events("sessions", seed), BACKLOG_EVENTS)]
    values = EVENTS.encode(events)

    def send():
        pipeline.send_encoded(events, values)
        pipeline.settle()

    return lambda: len(events) / timed(send)


def huge(pipeline, worker, events):
    pipeline.send(one_conversation(events))
    pipeline.settle()
    write, ask = Connection(worker).ask, Connection(worker).ask
    queries, done = [], threading.Event()

    def measure(rate):
        times = sorted(repeated(lambda: write("/v1/events?wait=60", deltas("small")), 3))
        return {
            "write to receipt, median, ms": 1000 * statistics.median(times),
            "write to receipt, 99th percentile, ms": 1000 * times[len(times) * 99 // 100],
            "events a second of a backlog": rate(),
            "the worker's memory, MB": psutil.Process(worker.pid).memory_info().rss / 1e6,
        }

    def query():
        # Going back in time folds the whole log again.
        for seq in count(events * 9 // 10, -1):
            queries.append(timed(lambda seq=seq: ask(f"/v1/conversations/huge?as_of={seq}")))
            if done.is_set():
                return

    warm_up, first, second = (backlog(pipeline, seed) for seed in (3, 4, 5))
    warm_up()
    alone = measure(first)
    (thread := threading.Thread(target=query)).start()
    beside = measure(second)
    done.set()
    thread.join()
    unhurried, hurried = timed(lambda: ask("/v1/conversations/huge")), statistics.median(queries)
    print(f"{events:,} events: a first snapshot takes {unhurried:.2f} s, and {hurried:.2f} s under writes")
    print(f"{'':40}{'alone':>10}{'beside it':>12}{'ratio':>8}")
    for name, before in alone.items():
        print(f"{name:40}{before:10,.1f}{beside[name]:12,.1f}{beside[name] / before:8.2f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["routes", "huge"])
    parser.add_argument("--events", type=int, default=200_000)
    arguments = parser.parse_args()
    with (
        LocalKafka() as kafka,
        tempfile.TemporaryDirectory() as folder,
        Pipeline(Settings(kafka.brokers), Path(folder)) as pipeline,
    ):
        worker = pipeline.worker().ready()
        if "routes" in arguments.parts:
            routes(pipeline, worker)
        if "huge" in arguments.parts:
            huge(pipeline, worker, arguments.events)


if __name__ == "__main__":
    main()
