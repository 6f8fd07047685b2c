# The least that each role needs. The tests give a real broker these ACLs, and run each role's commands.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-producer
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: turnfold.events, patternType: literal}
        operations: [Write]
      - resource: {type: topic, name: turnfold.control, patternType: literal}
        operations: [Read]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-consumer
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      # An example: one output, in every generation, and a group of the team's own.
      - resource: {type: topic, name: turnfold.state, patternType: prefix}
        operations: [Read]
      - resource: {type: topic, name: turnfold.control, patternType: literal}
        operations: [Read]
      - resource: {type: group, name: my-service, patternType: literal}
        operations: [Read]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-analyst
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: turnfold., patternType: prefix}
        operations: [Read]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-worker
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: turnfold., patternType: prefix}
        operations: [Read, Write]
      - resource: {type: group, name: turnfold, patternType: literal}
        operations: [Read]
      - resource: {type: transactionalId, name: turnfold.worker-, patternType: prefix}
        operations: [Write]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-operator
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: turnfold., patternType: prefix}
        operations: [Read, Write, Create, Alter, Delete, DescribeConfigs]
      - resource: {type: group, name: turnfold.rebuild, patternType: literal}
        operations: [Read]
      - resource: {type: transactionalId, name: turnfold.rebuild, patternType: literal}
        operations: [Write]
      - resource: {type: group, name: turnfold, patternType: literal}
        operations: [Describe]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: turnfold-scaler
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: turnfold.events, patternType: literal}
        operations: [Describe]
      - resource: {type: group, name: turnfold, patternType: literal}
        operations: [Describe]
