import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.introspect.Annotated;
import com.fasterxml.jackson.databind.introspect.JacksonAnnotationIntrospector;
import io.fabric8.kubernetes.api.model.HasMetadata;
import io.strimzi.api.kafka.model.topic.KafkaTopic;
import io.strimzi.api.kafka.model.user.KafkaUser;

/**
 * Reads a JSON array of resources into the classes from which Strimzi generates its CRDs, and
 * prints a line for each: "ok", or what is wrong.
 */
public class StrimziCheck {
  public static void main(String[] args) throws Exception {
    ObjectMapper mapper = new ObjectMapper();
    // The classes keep unknown fields aside; without that, Jackson refuses them.
    mapper.setAnnotationIntrospector(
        new JacksonAnnotationIntrospector() {
          @Override
          public Boolean hasAnySetter(Annotated member) {
            return false;
          }
        });
    for (JsonNode resource : mapper.readTree(System.in)) {
      Class<? extends HasMetadata> kind =
          resource.get("kind").asText().equals("KafkaTopic") ? KafkaTopic.class : KafkaUser.class;
      String version = HasMetadata.getApiVersion(kind);
      try {
        mapper.treeToValue(resource, kind);
        System.out.println(
            resource.get("apiVersion").asText().equals(version) ? "ok" : "not " + version);
      } catch (Exception error) {
        System.out.println(error.getMessage().lines().findFirst().orElseThrow());
      }
    }
  }
}
