import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;

/** The job of job.py on Kafka Streams. Arguments: schemas.json, brokers, prefix, state folder. */
public class KafkaStreamsPeer implements Processor<byte[], byte[], byte[], byte[]> {
  static final List<String> AUTHORITIES =
      List.of("human", "delegated_task", "automation", "runtime", "source_control");
  static final List<String> OUTPUTS = List.of("log", "state", "transcript");
  static final Map<String, Schema> SCHEMAS = new HashMap<>();

  final GenericDatumReader<GenericRecord> reader = new GenericDatumReader<>(SCHEMAS.get("event"));
  final Map<String, GenericDatumWriter<GenericRecord>> writers = new HashMap<>();
  final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
  BinaryDecoder decoder;
  BinaryEncoder encoder;
  ProcessorContext<byte[], byte[]> context;
  KeyValueStore<String, byte[]> seen, current;

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    seen = context.getStateStore("seen");
    current = context.getStateStore("current");
    for (String output : OUTPUTS)
      writers.put(output, new GenericDatumWriter<>(SCHEMAS.get(output)));
  }

  @Override
  public void process(Record<byte[], byte[]> in) {
    try {
      decoder = DecoderFactory.get().binaryDecoder(in.value(), decoder);
      GenericRecord event = reader.read(null, decoder), body = (GenericRecord) event.get("body");
      String conversation = event.get("conversation_id").toString(),
          id = event.get("event_id").toString();
      if (seen.get(conversation + "|" + id) != null) return;
      byte[] last = current.get(conversation);
      long seq = last == null ? 1 : ByteBuffer.wrap(last).getLong() + 1;
      byte[] seqBytes = ByteBuffer.allocate(8).putLong(seq).array();
      seen.put(conversation + "|" + id, seqBytes);
      current.put(conversation, seqBytes);
      emit(in, "log", seq, in.timestamp(), ByteBuffer.wrap(in.value()));
      switch (body.getSchema().getName()) {
        case "Claim" -> claim(in, conversation, seq, id, (Long) event.get("observed_at"), body);
        case "Message" ->
            upsert(in, conversation, seq, body.get("message_id"), null, body.get("finish"));
        case "Part" ->
            upsert(
                in,
                conversation,
                seq,
                body.get("message_id"),
                body.get("part_id"),
                body.get("text") != null ? body.get("text") : body.get("data"));
        case "Delta" ->
            append(
                conversation + "|" + body.get("message_id") + "|" + body.get("part_id"),
                body.get("text"));
        default ->
            current.put(conversation + "|signal", body.get("signal").toString().getBytes(UTF_8));
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  void claim(
      Record<byte[], byte[]> in,
      String conversation,
      long seq,
      String id,
      long time,
      GenericRecord body)
      throws IOException {
    int kind =
        SCHEMAS
            .get("event")
            .getField("body")
            .schema()
            .getTypes()
            .get(0)
            .getField("kind")
            .schema()
            .getEnumOrdinal(body.get("kind").toString());
    if (kind == 0) return;
    GenericRecord about = (GenericRecord) body.get("subject");
    String subject = about.get("type") + "|" + about.get("id"),
        after = body.get("state").toString(),
        before = null;
    int rank = AUTHORITIES.indexOf(body.get("authority").toString()) * 3 + kind;
    byte[] stored = current.get(conversation + "|" + subject);
    if (stored != null) {
      ByteBuffer held = ByteBuffer.wrap(stored);
      int heldRank = held.getInt();
      if (rank < heldRank || rank == heldRank && time < held.getLong()) return;
      before = new String(stored, 12, stored.length - 12, UTF_8);
    }
    byte[] state = after.getBytes(UTF_8);
    current.put(
        conversation + "|" + subject,
        ByteBuffer.allocate(12 + state.length).putInt(rank).putLong(time).put(state).array());
    if (!after.equals(before)) emit(in, "state", conversation, seq, subject, before, after, id);
  }

  void upsert(
      Record<byte[], byte[]> in,
      String conversation,
      long seq,
      Object message,
      Object part,
      Object content)
      throws IOException {
    current.put(
        conversation + "|" + message + "|" + part,
        content == null ? new byte[0] : content.toString().getBytes(UTF_8));
    emit(in, "transcript", conversation, seq, message, part, content);
  }

  void append(String key, Object text) {
    byte[] held = current.get(key), piece = text.toString().getBytes(UTF_8);
    current.put(
        key,
        held == null
            ? piece
            : ByteBuffer.allocate(held.length + piece.length).put(held).put(piece).array());
  }

  void emit(Record<byte[], byte[]> in, String output, Object... fields) throws IOException {
    GenericRecord record = new GenericData.Record(SCHEMAS.get(output));
    for (int i = 0; i < fields.length; i++) record.put(i, fields[i]);
    buffer.reset();
    encoder = EncoderFactory.get().directBinaryEncoder(buffer, encoder);
    writers.get(output).write(record, encoder);
    context.forward(in.withValue(buffer.toByteArray()), output);
  }

  public static void main(String[] args) throws Exception {
    JsonNode schemas = new ObjectMapper().readTree(new File(args[0]));
    schemas
        .fieldNames()
        .forEachRemaining(
            name -> SCHEMAS.put(name, new Schema.Parser().parse(schemas.get(name).toString())));
    Topology topology =
        new Topology()
            .addSource(
                "events",
                new ByteArrayDeserializer(),
                new ByteArrayDeserializer(),
                args[2] + ".events")
            .addProcessor("fold", KafkaStreamsPeer::new, "events")
            .addStateStore(store("seen"), "fold")
            .addStateStore(store("current").withCachingEnabled(), "fold");
    for (String output : OUTPUTS)
      topology.addSink(
          output,
          args[2] + "." + output,
          new ByteArraySerializer(),
          new ByteArraySerializer(),
          "fold");
    Properties settings = new Properties();
    settings.putAll(
        Map.of(
            "application.id",
            args[2],
            "bootstrap.servers",
            args[1],
            "state.dir",
            args[3],
            "processing.guarantee",
            "exactly_once_v2",
            "commit.interval.ms",
            "100",
            "statestore.cache.max.bytes",
            "268435456",
            "session.timeout.ms",
            "6000",
            "producer.compression.type",
            "lz4",
            "producer.batch.size",
            "262144",
            "num.stream.threads",
            "1"));
    new KafkaStreams(topology, settings).start();
  }

  static StoreBuilder<KeyValueStore<String, byte[]>> store(String name) {
    return Stores.keyValueStoreBuilder(
        Stores.persistentKeyValueStore(name), Serdes.String(), Serdes.ByteArray());
  }
}
