from turnfold.streams.kafka.partitioner import partition_of
from turnfold.streams.kafka.reading import read_topic


def test_a_conversation_goes_where_librdkafkas_java_compatible_partitioner_sends_it(pipeline):
    names = ["é" * length + "x" * rest + str(length) for length in range(40) for rest in range(4)]
    topic = pipeline.cluster.topic("log")
    for name in names:
        pipeline.producer.produce(topic, b"", name)
    pipeline.flush()
    found = {
        record.key().decode(): number for number, run in read_topic(pipeline.cluster, topic) for record in run
    }
    assert found == {name: partition_of(name, 4) for name in names}
