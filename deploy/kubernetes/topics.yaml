# What `turnfold topics create` would make. A test holds this file to streams/kafka/topics.py.
# Deleting one of these resources deletes its topic, and the log is the only copy of history.
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.events
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: delete
    max.message.bytes: 9437184
    message.timestamp.type: LogAppendTime
    min.insync.replicas: 2
    retention.bytes: -1
    retention.ms: 604800000
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.log
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 24
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.state
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.compaction.lag.ms: 604800000
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.conflicts
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.compaction.lag.ms: 604800000
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.provenance
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.transcript
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.turns
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.conversations
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.dead-letters
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 6
  replicas: 3
  config:
    cleanup.policy: delete
    max.message.bytes: 9437184
    min.insync.replicas: 2
    retention.bytes: -1
    retention.ms: 1209600000
    segment.ms: 86400000
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: turnfold.control
  labels: {strimzi.io/cluster: kafka}
spec:
  partitions: 1
  replicas: 3
  config:
    cleanup.policy: compact
    max.compaction.lag.ms: 691200000
    max.message.bytes: 9437184
    min.insync.replicas: 2
    segment.ms: 86400000
    unclean.leader.election.enable: false
