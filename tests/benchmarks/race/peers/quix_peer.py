"""The peers' job on Quix Streams. Arguments: brokers, prefix, state folder."""

import sys

from job import OUTPUTS, fold
from quixstreams import Application

brokers, prefix, folder = sys.argv[1:]
app = Application(
    brokers,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=0.1,
    state_dir=folder,
    loglevel="WARNING",
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "session.timeout.ms": 6000},
    producer_extra_config={"compression.type": "lz4"},
)
outputs = app.dataframe(app.topic(f"{prefix}.events", value_deserializer="bytes")).apply(
    lambda raw, key, timestamp, headers, state: list(fold(raw, timestamp, state.get, state.set)),
    stateful=True,
    metadata=True,
    expand=True,
)
topics = {name: app.topic(f"{prefix}.{name}", value_serializer="bytes") for name in OUTPUTS}
for name, topic in topics.items():
    outputs.filter(lambda output, name=name: output[0] == name).apply(lambda output: output[1]).to_topic(
        topic
    )
app.run()
