# A trial of the whole system, on a broker of its own: `docker compose up`, then http://localhost:3000.
# For your own cluster, use docker-compose.cluster.yml. See docs/operating.md.
name: pehra

x-pehra: &pehra
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  environment:
    PEHRA_CONFIG: /etc/pehra/pehra.toml
    PEHRA_KAFKA__BOOTSTRAP: kafka:19092
    PEHRA_API__TOKEN:
    PEHRA_SECRET: # with no value here, it comes from the shell or .env
  volumes:
    - ./config:/etc/pehra:ro
    - state:/var/lib/pehra # replicas each lock a folder of their own in it
  depends_on:
    kafka: { condition: service_healthy }

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.2.2 # 4.3.0 to 4.4.0 can lose a commit: see docs/guarantees.md
    restart: unless-stopped
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "localhost:19092"]

  scorer:
    <<: *pehra
    command: [score, --metrics-port, "9464"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]

  learner:
    <<: *pehra
    command: [learn, --metrics-port, "9465"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9465/readyz')"]

  # It needs a token of your own: PEHRA_API__TOKEN=... docker compose --profile api up
  api:
    <<: *pehra
    profiles: [api]
    command: [serve, --host, 0.0.0.0, --metrics-port, "9467"]
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9467/readyz')"]

  # Four weeks in nine minutes. The ring moves half way through.
  simulator:
    <<: *pehra
    command: [simulate, --scenario, "${SCENARIO:-ring}", --days, "${DAYS:-28}", --rate, "${RATE:-1000}"]
    restart: "no"
    depends_on:
      scorer: { condition: service_healthy }
      learner: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.15.1
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *checks
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  # No account exists, so there is no password to guess. Whoever reaches the port can look, and only look.
  grafana:
    image: grafana/grafana:13.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false" # or it looks for updates as it starts, and fails offline
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/model.json
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *checks
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  state:
  prometheus:
  grafana:
