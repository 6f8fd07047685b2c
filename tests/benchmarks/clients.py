"""The producer and the consumer beside confluent-kafka with its own Avro serializers, and the codecs alone.

python -m tests.benchmarks.clients [EVENTS]
"""

import statistics
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import confluent_kafka
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests import workloads
from tests.registry import running_registry
from turnfold.local.kafka import LocalKafka
from turnfold.schemas.batches import load_arrow
from turnfold.schemas.codec import EVENTS
from turnfold.schemas.json_form import event_from_dict
from turnfold.schemas.log import encode_entries, events_of
from turnfold.streams import Consumer, Producer, Settings
from turnfold.streams.kafka.cluster import Cluster
from turnfold.streams.kafka.topics import create_topics


def rate(count, work):
    """Records a second, from connecting to closing."""
    began = time.perf_counter()
    work()
    return count / (time.perf_counter() - began)


def raise_failure(error, message):
    if error:
        raise confluent_kafka.KafkaException(error)


def confluent_produce(settings, events):
    topic = f"{settings.prefix}.events"
    serialize = AvroSerializer(SchemaRegistryClient({"url": settings.registry}), EVENTS.schema_text)
    context = SerializationContext(topic, MessageField.VALUE)
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": settings.brokers, "enable.idempotence": True, "compression.type": "lz4"}
        | {"on_delivery": raise_failure}
        | {"partitioner": "murmur2_random", "queue.buffering.max.messages": 0, "log_level": 0}
    )
    for number, event in enumerate(events):
        # Naming the body's record spares the serializer a search through the union.
        datum = {**event, "body": (f"turnfold.{event['type'].title()}", event)}
        producer.produce(topic, serialize(datum, context), event["conversation_id"])
        if number % 1000 == 0:
            producer.poll(0)
    assert producer.flush() == 0


def confluent_consume(settings, count):
    topic = f"{settings.prefix}.events"
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": settings.registry}))
    context = SerializationContext(topic, MessageField.VALUE)
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": settings.brokers, "group.id": "benchmark", "fetch.queue.backoff.ms": 5}
    )
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([confluent_kafka.TopicPartition(topic, number, 0) for number in partitions])
    while count:
        for message in consumer.consume(min(count, 4000), 0.1):
            deserialize(message.value(), context)
            count -= 1
    consumer.close()


def send_all(settings, events):
    with Producer(settings) as producer:
        producer.send_all(events)


def send_each(settings, events):
    with Producer(settings) as producer:
        for event in events:
            producer.send(event)


def consume(settings, count):
    with Consumer("events", settings) as consumer:
        assert sum(1 for _ in consumer) == count


def acknowledgement_ms(settings, events):
    with Producer(settings) as producer:
        return statistics.median(1000 / rate(1, lambda e=e: producer.submit([e]).result()) for e in events)


def compare_clients(brokers, registry, events):
    def pipeline(name):
        settings = Settings(brokers, name, registry=registry)
        create_topics(Cluster(settings), shards=6)
        return settings

    theirs, batched, single, count = pipeline("theirs"), pipeline("batched"), pipeline("single"), len(events)
    confluent_produce(single, events[:5000])  # Warms the broker and the registry.
    load_arrow()  # Like the peer's imports, it is not timed.
    produced = rate(count, lambda: confluent_produce(theirs, events))
    consumed = rate(count, lambda: confluent_consume(theirs, count))
    for name, peer, own in (
        ("Producer.send_all", produced, rate(count, lambda: send_all(batched, events))),
        ("Producer.send", produced, rate(count, lambda: send_each(single, events))),
        ("Consumer", consumed, rate(count, lambda: consume(theirs, count))),
    ):
        print(f"{name:18} {own:9,.0f}/s   confluent-kafka {peer:7,.0f}/s   {own / peer:5.1f} times")
    print(
        f"one event, from send to acknowledgement: {acknowledgement_ms(single, events[:300]):.1f} ms (median)"
    )


def time_codecs(events):
    print("CPU microseconds for each event, by batch size")
    for size in 10, 100, 5000:
        batch = [event_from_dict(event) for event in events[-size:]]
        values, numbers = EVENTS.encode(batch), range(size)
        columns = [event.conversation_id for event in batch], numbers, numbers, numbers, numbers, values
        costs = {
            "encode": cpu_s(EVENTS.encode, batch),
            "decode": cpu_s(EVENTS.decode, values),
            "encode_entries": cpu_s(encode_entries, *columns),
            "events_of": cpu_s(events_of, encode_entries(*columns)),
        }
        print(f"{size:6}", *(f"  {name} {cost / size * 1e6:5.2f}" for name, cost in costs.items()))


def cpu_s(work, *arguments, repeats=20):
    began = time.process_time()
    for _ in range(repeats):
        work(*arguments)
    return (time.process_time() - began) / repeats


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
    sessions = list(islice(workloads.events("sessions", seed=1, open_conversations=200), wanted))
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka() as kafka,
        running_registry(Path(folder)) as apicurio,
    ):
        compare_clients(kafka.brokers, apicurio.url, sessions)
    time_codecs(sessions)
