"""A producer that remembers what Kafka acknowledged, in the order in which it was sent."""

import contextlib
import itertools
import random
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import KafkaException

from tests import workloads
from turnfold.schemas.codec import CODECS
from turnfold.schemas.json_form import event_from_dict
from turnfold.streams.kafka.partitioner import partition_of

BAD_EVERY = 10
"""A repeated event is dropped, but a dead letter is not: these show input that was read twice."""
TICK_S = 0.05


@dataclass
class Sent:
    conversation_id: str
    value: bytes
    valid: bool
    acknowledged: bool = False

    def on_delivery(self, error, _):
        self.acknowledged = error is None


class Traffic:
    """Sessions and claims, with repeats and bad records. A quarter of the conversations hash with CRC32."""

    def __init__(self, cluster, seed=0, open_conversations=12):
        self.sent = []
        self._cluster, self._topic = cluster, cluster.topic("events")
        self._producer = cluster.producer({"linger.ms": 5, "message.timeout.ms": 0})
        self._partitions = cluster.partitions(self._topic)
        self._rng, self._numbers = random.Random(seed), itertools.count()
        self._sources = [
            workloads.events(name, 2 * seed + index, open_conversations)
            for index, name in enumerate(("sessions", "claims"))
        ]

    def send(self, count):
        """Returns once Kafka has answered for all of them."""
        self._produce(count)
        assert self._producer.flush(90) == 0

    def _produce(self, count):
        events = [event_from_dict(next(self._rng.choice(self._sources))) for _ in range(count)]
        for event, value in zip(events, CODECS["events"].encode(events), strict=True):
            records = [Sent(event.conversation_id, value, valid=True)]
            if (number := next(self._numbers)) % BAD_EVERY == 0:
                records.append(Sent(event.conversation_id, b"not Avro %d" % number, valid=False))
            key = event.conversation_id.encode()
            misrouted = key[-1] % 4 == 0
            partition = (
                zlib.crc32(key) % self._partitions
                if misrouted
                else partition_of(event.conversation_id, self._partitions)
            )
            for record in records:
                self.sent.append(record)
                self._producer.produce(self._topic, record.value, key, partition, record.on_delivery)

    @contextlib.contextmanager
    def flowing(self, events_per_s):
        """Sends on a thread until the block ends."""
        stopping = threading.Event()

        def flow():
            for tick in itertools.count():
                if stopping.wait(TICK_S):
                    return
                if tick % 10 == 0:
                    self._follow_growth()
                self._produce(round(events_per_s * TICK_S))
                self._producer.poll(0)

        with in_background(flow, stopping):
            yield self
        assert self._producer.flush(90) == 0

    def _follow_growth(self):
        """Order holds across a growth only if nothing is buffered when the count changes."""
        with contextlib.suppress(KafkaException):
            count = len(self._producer.list_topics(self._topic, 0.5).topics[self._topic].partitions)
            if count > self._partitions:
                self._producer.flush()
                self._partitions = count


@contextlib.contextmanager
def in_background(work, stopping):
    """Runs `work` until `stopping` is set at the end of the block, and raises what it raised."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            yield
        finally:
            stopping.set()
        running.result()
