# One machine, for trying turnfold with its monitoring. Every port is published on loopback only.
#   export TURNFOLD_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build
name: turnfold

x-turnfold: &turnfold
  build:
    context: ..
    dockerfile: deploy/Containerfile
  restart: on-failure

x-settings: &settings
  TURNFOLD_BROKERS: kafka:19092
  TURNFOLD_REGISTRY: http://registry:8081

x-worker: &worker
  <<: *turnfold
  depends_on:
    topics: {condition: service_completed_successfully}
  configs:
    - {source: tokens, target: /etc/turnfold/tokens.toml}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/readyz')"]
    interval: 10s
    start_period: 1m
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      start_period: 1m

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8081"]
      interval: 5s
      start_period: 1m

  topics:
    <<: *turnfold
    command: [topics, create]
    environment: *settings
    depends_on:
      registry: {condition: service_healthy}

  worker-1:
    <<: *worker
    environment:
      <<: *settings
      TURNFOLD_ADVERTISE: http://worker-1:6066
      TURNFOLD_TOKENS_FILE: /etc/turnfold/tokens.toml
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["worker-1:/var/lib/turnfold"]

  worker-2:
    <<: *worker
    environment:
      <<: *settings
      TURNFOLD_ADVERTISE: http://worker-2:6066
      TURNFOLD_TOKENS_FILE: /etc/turnfold/tokens.toml
    ports: ["127.0.0.1:6067:6066"]
    volumes: ["worker-2:/var/lib/turnfold"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/turnfold.json
    ports: ["127.0.0.1:3000:3000"]
    configs:
      - {source: grafana-datasource, target: /etc/grafana/provisioning/datasources/prometheus.yaml}
    volumes:
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/turnfold.json:ro

configs:
  tokens:
    content: |
      [[token]]
      name = "compose"
      secret = "${TURNFOLD_TOKEN:?set it to the output of openssl rand -hex 32}"
      prefix = ""
      write = true
      authority = "source_control"
  grafana-datasource:
    content: |
      apiVersion: 1
      datasources:
        - {name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}

volumes:
  kafka:
  worker-1:
  worker-2:
