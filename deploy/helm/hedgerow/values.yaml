image:
  repository: hedgerow  # Build deploy/image/Dockerfile, and push it where the cluster can pull it.
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2  # Enough to hold the state in memory. More workers than partitions stand idle.
strategy:  # The Deployment's. Recreate stops all workers first, as an upgrade or an accepted policy change needs.
  type: RollingUpdate

name: hedgerow  # The consumer group, and the prefix of the seven topics and the Redis keys.
kafka: kafka:9092
redis: redis://redis:6379/0  # With no password: see `secrets`.

# The TOML file: policies, [metrics], [kafka]. It lands in a ConfigMap, so keep credentials out of it.
config: ""

# Names of Secrets that you have made. The chart creates none.
secrets:
  env: ""  # Its keys become variables, such as HEDGEROW_KAFKA_SASL_PASSWORD, HEDGEROW_REDIS_PASSWORD and HEDGEROW_REGISTRY_PASSWORD.
  files: ""  # Its keys become files in /etc/hedgerow/secrets, such as certificates.
  config: ""  # Its key hedgerow.toml replaces `config`, for a file that has to hold a credential.
  lookupToken: ""  # Its key `token` is what look-ups must present. With none, they are refused.

networkPolicy:  # Who may reach the workers' port, whose metrics need no token.
  enabled: true
  from:
    - podSelector: {}  # This namespace.
    - namespaceSelector: {}  # Prometheus, in any namespace.
      podSelector:
        matchLabels: {app.kubernetes.io/name: prometheus}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}
scratchSize: 20Gi  # Of the node's disk, for kept rounds. `hedgerow doctor` projects what a worker needs.

serviceMonitor:  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}

prometheusRule:  # Needs it too.
  rules: ""  # --set-file prometheusRule.rules=deploy/prometheus/hedgerow.rules.yml
  labels: {}

keda:  # Scales on the consumer group's lag. Needs KEDA.
  enabled: false
  # minReplicas: Default: `replicas`. KEDA sees only the lag, and the fewest workers must still hold all the state.
  maxReplicas: 12  # Keep it at or below the number of partitions.
  lagPerWorker: 50000
  kafka: ""  # The brokers as KEDA's operator reaches them. Default: `kafka`, with this namespace added to bare names.
  authentication: ""  # The name of a TriggerAuthentication, for SASL or TLS.
  metadata: {}  # Further settings of KEDA's Kafka trigger, such as awsRegion.

serviceAccountName: ""  # One that you have made, such as for a cloud's identity. Default: the namespace's.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
