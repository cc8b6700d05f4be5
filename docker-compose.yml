# The whole pipeline on one machine, fed with synthetic data. See docs/monitoring.md.

x-priorflow: &priorflow
  build: .
  init: true
  restart: unless-stopped

x-worker: &worker
  <<: *priorflow
  command: [worker]
  environment:
    PRIORFLOW_BROKER: kafka:19092
    PRIORFLOW_MODEL: /data/traffic.model
    PRIORFLOW_HTTP_HOST: 0.0.0.0
    PRIORFLOW_HTTP_PORT: 8000
  volumes: ["models:/data:ro"]
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
    model: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 3m  # the first start compiles the trackers

x-producer: &producer
  <<: *priorflow
  environment:
    PRIORFLOW_BROKER: kafka:19092
  depends_on:
    worker-1: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: cHJpb3JmbG93LWxvY2FsIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,DOCKER://:19092,CONTROLLER://:29092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,DOCKER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,DOCKER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: DOCKER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29092
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m

  # Calibrates the synthetic classifier on its holdout, and ends.
  model:
    <<: *priorflow
    restart: "no"
    entrypoint: [sh, -c]
    command:
      - priorflow replay synthetic --holdout-out /data/holdout.jsonl
        && priorflow fit /data/holdout.jsonl --out /data/traffic.model
    volumes: ["models:/data"]

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8001:8000"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8002:8000"]

  # Cars and trucks at four gates; a day passes in about three minutes.
  traffic:
    <<: *producer
    command: [replay, synthetic, --loop, --streams, "4", --late-labels, "0.1", --rate, "50"]

  # Text, with a daily model.
  news:
    <<: *producer
    command: [replay, news, --loop, --rate, "10"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      # Anyone who can reach the port may look. Both ways to log in are off, so the default password is of no use.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/priorflow.json
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  kafka:
  models:
  prometheus:
