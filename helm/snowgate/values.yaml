image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion unless set, followed by "-demo" when `demo` is true.
  tag: ""
  # "sha256:…". Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Run on the built-in simulator. Needs the Dockerfile's `demo` target and no instance. With `publicUrl`, its tokens are
# random, and in the pod's log.
# The simulator's data lives in the pod, so there is one replica.
demo: false

# Required unless `demo`: the ServiceNow instance, and the address that clients use.
instanceUrl: ""
publicUrl: ""

toolsets: [itsm]
readOnly: false
# Seconds that one call may take.
callTimeout: 30
# Seconds between failing readiness and closing the port, for the ingress to notice.
drainDelay: 5
# The most requests that the whole deployment has open at the instance. Each replica gets an equal part, counting the
# most that can run during a rollout. One node of an instance usually has threads and a queue for about 54.
upstreamConcurrency: 48
# Any other setting of docs/configuration.md that is not secret, such as SNOWGATE_RATE_LIMIT, HTTPS_PROXY or OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# A Secret whose keys become settings, such as SNOWGATE_KEYS or OTEL_EXPORTER_OTLP_HEADERS.
existingSecret: ""
# Several replicas share their claims on writes through Valkey. The chart starts a small one, unless `secret` names a
# Secret that holds the redis:// or rediss:// address of yours.
valkey:
  enabled: true
  secret: ""
  key: url
  image: valkey/valkey:8.1-alpine
  # A Secret whose `password`, of letters and digits, the chart's Valkey uses. Unless it is set, the chart makes one and
  # keeps it through upgrades. Tools that only render the chart, such as Argo CD, cannot keep it, and need this.
  passwordSecret: ""
  resources:
    requests: { cpu: 25m, memory: 32Mi }
    limits: { memory: 128Mi }
# A ConfigMap with a PEM file of extra certificate authorities.
caBundle:
  configMap: ""
  key: ca.crt

# Used when the autoscaler is off.
replicas: 2
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 4
  targetCPUUtilization: 70
resources:
  requests: { cpu: 250m, memory: 128Mi }
  limits: { memory: 512Mi }

# The gateway speaks plain HTTP, so only an Ingress or HTTPRoute that ends TLS may carry it out of the cluster.
service:
  type: ClusterIP
  port: 80
  annotations: {}
# Both take their host name from `publicUrl`.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: ""
httpRoute:
  enabled: false
  parentRefs: []

networkPolicy:
  enabled: false
  # Peers that may reach the gateway. An empty list admits all.
  from: []
  # Peers that may reach its metrics. An empty list admits none.
  metricsFrom: []
  # Egress rules. An empty list leaves egress open; a rule list must admit DNS and the instance.
  egress: []

# Opens port 9464, which needs no sign-in. A ServiceMonitor also does.
metrics:
  enabled: false
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# The image that `helm test` runs wget from.
testImage: busybox:1.37
