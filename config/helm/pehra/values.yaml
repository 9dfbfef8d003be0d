image:
  repository: "" # required: build the Dockerfile, and push it to your registry
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

bootstrap: "" # required: your brokers, as host:port
prefix: ""

# The text of pehra.toml, as with --set-file config=pehra.toml. Keep passwords out of it.
config: ""

# A Secret whose entry `secret` keys the hashes of addresses. With none, Pehra generates a key.
existingSecret: ""

# More for every container: PEHRA_KAFKA__CLIENT__SASL_PASSWORD from a Secret, certificates, or lists.
env: []
envFrom: []
volumes: []
volumeMounts: []

serviceAccount:
  annotations: {} # such as the role for MSK's IAM sign-in

# Replicas beyond kafka.partitions add no capacity. docs/benchmarks.md sizes a large deployment.
scorer:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 1Gi }
  nodeSelector: {}
  tolerations: []

learner:
  replicas: 1
  resources:
    requests: { cpu: 500m, memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  storage:
    size: 20Gi
    className: "" # the cluster's default

# `pehra serve`, on port 8080 of a Service with the release's name.
api:
  enabled: false
  existingSecret: "" # required: a Secret whose entry `token` is the bearer token
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# These two need the Prometheus Operator. Its Prometheus selects them by their labels.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
