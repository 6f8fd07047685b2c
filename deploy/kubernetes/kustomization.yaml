apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Strimzi reads topics and users in its Kafka's namespace. That Kafka is named "kafka" here.
namespace: kafka
labels:
  - pairs: {app.kubernetes.io/part-of: turnfold}
resources:
  - topics.yaml
  - users.yaml
  - jobs.yaml
  - workers.yaml
  - scaler.yaml
images:
  - {name: turnfold, newName: turnfold, newTag: 0.1.0}
configMapGenerator:
  - name: turnfold
    literals:
      - TURNFOLD_BROKERS=kafka-kafka-bootstrap.kafka.svc:9093
      - TURNFOLD_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - TURNFOLD_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      - TURNFOLD_KAFKA_SSL_CA_LOCATION=/etc/kafka/ca.crt
