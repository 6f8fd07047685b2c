import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends lines of "KEY HEX" with Java's own partitioner until standard input ends, then prints how many. */
public class SteadyProducer {
    public static void main(String[] arguments) throws Exception {
        AtomicBoolean stopping = new AtomicBoolean();
        Thread watcher = new Thread(() -> {
            try {
                System.in.read();
            } catch (java.io.IOException ignored) {
                // Standard input has ended either way.
            }
            stopping.set(true);
        });
        watcher.setDaemon(true);
        watcher.start();

        Map<String, Object> settings =
            Map.of("bootstrap.servers", arguments[0], "metadata.max.age.ms", 500, "linger.ms", 0);
        int sent = 0;
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer())) {
            for (String line : Files.readAllLines(Path.of(arguments[2]))) {
                if (stopping.get()) {
                    break;
                }
                String[] fields = line.split(" ");
                producer.send(new ProducerRecord<>(arguments[1], fields[0], HexFormat.of().parseHex(fields[1]))).get();
                sent++;
                Thread.sleep(5);
            }
        }
        System.out.println(sent);
    }
}
