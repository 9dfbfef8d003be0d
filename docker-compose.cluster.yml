# Pehra and its monitoring, on your own Kafka cluster. There is no broker and no simulator here.
# docs/operating.md shows the .env file that goes with it.
name: pehra-cluster

x-cluster: &cluster
  depends_on: !reset {}
  env_file: [{ path: .env, required: false }] # for any PEHRA_ variable
  environment:
    PEHRA_KAFKA__BOOTSTRAP: ${PEHRA_KAFKA__BOOTSTRAP:?name your brokers, as host:port}
    PEHRA_KAFKA__CLIENT__SASL_PASSWORD: # with no value here, it comes from the shell or .env

services:
  scorer:
    <<: *cluster
    extends: { file: docker-compose.yml, service: scorer }
  learner:
    <<: *cluster
    extends: { file: docker-compose.yml, service: learner }
  api:
    <<: *cluster
    extends: { file: docker-compose.yml, service: api }
  prometheus:
    extends: { file: docker-compose.yml, service: prometheus }
  grafana:
    extends: { file: docker-compose.yml, service: grafana }

volumes:
  state:
  prometheus:
  grafana:
