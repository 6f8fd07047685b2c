asyncapi: 3.0.0
info:
  title: turnfold
  version: 0.1.0
  description: >-
    The Kafka topics of one turnfold pipeline, with operations as its workers see them. Each value is Avro
    after a single-object or a Confluent header. Read with isolation.level=read_committed. On a compacted
    topic a null value deletes its key. topics.md has the details.
defaultContentType: application/vnd.apache.avro+binary

channels:
  events:
    address: "{prefix}.events"
    description: One thing that happened in a conversation.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [delete]}}}
    messages:
      Event:
        bindings: {kafka: {key: {type: string, description: "The conversation id."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/events.avsc}
  log:
    address: "{prefix}.log"
    description: One admitted event, at its place in its conversation.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      LogEntry:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, seq]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/log.avsc}
  state:
    address: "{prefix}.state"
    description: A subject's set of states changed.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      StateChange:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, type, id]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/state.avsc}
  conflicts:
    address: "{prefix}.conflicts"
    description: Claims of equal rank disagree about a subject, or no longer do.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      Conflict:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, type, id]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/conflicts.avsc}
  provenance:
    address: "{prefix}.provenance"
    description: What a reply was built on.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      Provenance:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, message]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/provenance.avsc}
  transcript:
    address: "{prefix}.transcript"
    description: A row of the transcript or one of its parts, never both.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      TranscriptRecord:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, message, part]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/transcript.avsc}
  turns:
    address: "{prefix}.turns"
    description: A prompt, its replies and how they ended.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      Turn:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [conversation, turn]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/turns.avsc}
  conversations:
    address: "{prefix}.conversations"
    description: How a conversation stands.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      Summary:
        bindings: {kafka: {key: {type: string, description: "The conversation id."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/conversations.avsc}
  dead-letters:
    address: "{prefix}.dead-letters"
    description: A record of events that was not admitted.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [delete]}}}
    messages:
      DeadLetter:
        bindings: {kafka: {key: {type: string, description: "The conversation id."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/dead-letters.avsc}
  control:
    address: "{prefix}.control"
    description: A setting of the pipeline, or an operator's order.
    parameters: {prefix: {$ref: "#/components/parameters/prefix"}}
    bindings: {kafka: {topicConfiguration: {cleanup.policy: [compact]}}}
    messages:
      Control:
        bindings: {kafka: {key: {type: string, description: "A compact JSON array, [setting, ...]."}}}
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema: {$ref: ../schemas/control.avsc}

operations:
  receive-events: {action: receive, channel: {$ref: "#/channels/events"}}
  send-log: {action: send, channel: {$ref: "#/channels/log"}}
  send-state: {action: send, channel: {$ref: "#/channels/state"}}
  send-conflicts: {action: send, channel: {$ref: "#/channels/conflicts"}}
  send-provenance: {action: send, channel: {$ref: "#/channels/provenance"}}
  send-transcript: {action: send, channel: {$ref: "#/channels/transcript"}}
  send-turns: {action: send, channel: {$ref: "#/channels/turns"}}
  send-conversations: {action: send, channel: {$ref: "#/channels/conversations"}}
  send-dead-letters: {action: send, channel: {$ref: "#/channels/dead-letters"}}
  receive-control: {action: receive, channel: {$ref: "#/channels/control"}}

components:
  parameters:
    prefix: {description: The pipeline's prefix., default: turnfold}
