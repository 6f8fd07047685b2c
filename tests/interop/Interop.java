import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.avro.message.BinaryMessageEncoder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * A client that follows docs/topics.md, with kafka-clients and Apache Avro alone.
 *
 * <p>Usage: Interop (produce | read) SCHEMAS_FOLDER PREFIX [KAFKA_SETTING=VALUE]...
 */
public final class Interop {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final File schemas;
    private final String prefix;
    private final Properties settings = new Properties();

    private Interop(String[] arguments) {
        schemas = new File(arguments[1]);
        prefix = arguments[2];
        for (String setting : Arrays.copyOfRange(arguments, 3, arguments.length)) {
            String[] pair = setting.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Interop client = new Interop(arguments);
        if (arguments[0].equals("produce")) {
            client.produce();
        } else {
            client.read();
        }
    }

    private Schema schema(String topic) throws IOException {
        return new Schema.Parser().parse(new File(schemas, topic + ".avsc"));
    }

    /** Sends each JSON line of standard input as it comes. Fails unless Kafka acknowledged them all. */
    private void produce() throws Exception {
        Schema schema = schema("events");
        var encoder = new BinaryMessageEncoder<GenericRecord>(GenericData.get(), schema);
        var failure = new AtomicReference<Exception>();
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        settings.putAll(Map.of("enable.idempotence", true, "acks", "all", "max.request.size", 9 << 20));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer())) {
            for (String line; (line = lines.readLine()) != null; ) {
                JsonNode event = JSON.readTree(line);
                byte[] value = encoder.encode((GenericRecord) toAvro(schema, event)).array();
                var record = new ProducerRecord<>(prefix + ".events", event.get("conversation_id").asText(), value);
                producer.send(record, (place, error) -> failure.compareAndSet(null, error));
            }
        }
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    /** The JSON form is flat: the body's fields stand beside the event's, and "type" names its record. */
    private static Object toAvro(Schema schema, JsonNode json) {
        if (json == null || json.isNull()) {
            return null;
        }
        switch (schema.getType()) {
            case RECORD:
                GenericRecord record = new GenericData.Record(schema);
                for (Schema.Field field : schema.getFields()) {
                    JsonNode value = field.name().equals("body") ? json : json.get(field.name());
                    record.put(field.name(), toAvro(field.schema(), value));
                }
                return record;
            case UNION:
                Schema branch = schema.isNullable() ? schema.getTypes().get(1) : schema.getTypes().stream()
                    .filter(body -> body.getName().equalsIgnoreCase(json.get("type").asText()))
                    .findFirst().orElseThrow();
                return toAvro(branch, json);
            case ARRAY:
                List<Object> items = new ArrayList<>();
                json.forEach(item -> items.add(toAvro(schema.getElementType(), item)));
                return items;
            case ENUM: return new GenericData.EnumSymbol(schema, json.asText());
            case LONG: return json.asLong();
            case DOUBLE: return json.asDouble();
            case BOOLEAN: return json.asBoolean();
            default: return json.asText();
        }
    }

    /** Prints each conversation's projection hash, and its rows in order, each with its parts in order. */
    private void read() throws Exception {
        Map<String, BigInteger> sums = new TreeMap<>();
        for (GenericRecord change : table("state").values()) {
            sums.merge(change.get("conversation_id").toString(), digest(change), BigInteger::add);
        }
        Map<String, String> hashes = new TreeMap<>();
        sums.forEach((id, sum) -> hashes.put(id, String.format("%064x", sum.mod(BigInteger.TWO.pow(256)))));

        var transcript = table("transcript").values();
        Map<List<String>, List<String>> rows = new HashMap<>();
        Map<String, List<List<String>>> ordered = new TreeMap<>();
        transcript.stream().filter(each -> each.get("row") != null)
            .sorted(Comparator.comparing(each -> inner(each, "row", "sort_key").toString()))
            .forEach(each -> {
                List<String> id = rowId(each);
                rows.put(id, new ArrayList<>(List.of(id.get(1))));
                ordered.computeIfAbsent(id.get(0), conversation -> new ArrayList<>()).add(rows.get(id));
            });
        transcript.stream().filter(each -> each.get("part") != null)
            .sorted(Comparator.comparing(each -> (Long) inner(each, "part", "position")))
            .forEach(each -> rows.get(rowId(each)).add(inner(each, "part", "part_id").toString()));
        System.out.write(JSON.writeValueAsBytes(Map.of("hashes", hashes, "transcripts", ordered)));
        System.out.flush();
    }

    private static List<String> rowId(GenericRecord record) {
        return List.of(record.get("conversation_id").toString(), record.get("message_id").toString());
    }

    private static Object inner(GenericRecord record, String outer, String field) {
        return ((GenericRecord) record.get(outer)).get(field);
    }

    private static BigInteger digest(GenericRecord change) throws Exception {
        List<byte[]> fields = new ArrayList<>();
        ((List<?>) change.get("after")).forEach(state -> fields.add(utf8(state)));
        fields.sort(Arrays::compareUnsigned);
        fields.addAll(0, List.of(utf8(inner(change, "subject", "type")), utf8(inner(change, "subject", "id"))));
        MessageDigest sha256 = MessageDigest.getInstance("SHA-256");
        for (byte[] field : fields) {
            sha256.update(ByteBuffer.allocate(4).putInt(field.length).array());
            sha256.update(field);
        }
        return new BigInteger(1, sha256.digest());
    }

    private static byte[] utf8(Object text) {
        return text.toString().getBytes(StandardCharsets.UTF_8);
    }

    /** Each key's last committed value, from the topic's start to its present end. */
    private Map<ByteBuffer, GenericRecord> table(String name) throws IOException {
        var decoder = new BinaryMessageDecoder<GenericRecord>(GenericData.get(), schema(name));
        Map<ByteBuffer, GenericRecord> table = new HashMap<>();
        settings.putAll(Map.of("isolation.level", "read_committed", "fetch.max.wait.ms", 50));
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(prefix + "." + name).stream()
                .map(each -> new TopicPartition(each.topic(), each.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) {
                    if (record.value() == null) {
                        table.remove(ByteBuffer.wrap(record.key()));
                    } else {
                        table.put(ByteBuffer.wrap(record.key()), decoder.decode(record.value()));
                    }
                }
            }
        }
        return table;
    }
}
