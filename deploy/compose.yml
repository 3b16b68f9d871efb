# A whole deployment on one machine, with a demo feed: docker compose --file deploy/compose.yml up --build
# Nothing here has a password, so every port is on loopback.
name: hedgerow

x-hedgerow: &hedgerow
  build: {context: .., dockerfile: deploy/image/Dockerfile}
  environment:
    HEDGEROW_KAFKA: kafka:19092
    HEDGEROW_REDIS: redis://redis:6379/0
    HEDGEROW_CONFIG: /etc/hedgerow/hedgerow.toml
    HEDGEROW_LOOKUP_TOKEN: ${HEDGEROW_LOOKUP_TOKEN:-}  # With none, look-ups over HTTP are refused.
  volumes: ["./hedgerow.toml:/etc/hedgerow/hedgerow.toml:ro"]
  read_only: true  # But for /tmp, which the image makes a volume.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

  redis:
    image: redis:8
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped

  worker:
    <<: *hedgerow
    command: [run]
    deploy: {replicas: 2}
    depends_on: [kafka, redis]  # A worker waits until they answer.
    stop_grace_period: 60s

  feed:
    <<: *hedgerow
    command: [demo, --kafka, "kafka:19092", --redis, "redis://redis:6379/0", --feed]
    depends_on: [worker]
    healthcheck: {disable: true}
    init: true

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/hedgerow/compose.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./prometheus:/etc/hedgerow:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  kafka:
  redis:
  prometheus:
