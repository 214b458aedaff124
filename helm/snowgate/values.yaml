image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion unless set, followed by "-demo" when `demo` is true.
  tag: ""
  # "sha256:…". Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Run on the built-in simulator, whose tokens are public. Needs the Dockerfile's `demo` target and no instance.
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
# Any other setting of docs/configuration.md, such as SNOWGATE_RATE_LIMIT, HTTPS_PROXY or OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# A Secret whose keys become settings, such as SNOWGATE_KEYS or OTEL_EXPORTER_OTLP_HEADERS.
existingSecret: ""
# With the browser toolset and several replicas: the Secret that holds your Valkey's redis:// or rediss:// address.
# It also needs SNOWGATE_KEYS in existingSecret.
valkey:
  secret: ""
  key: url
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
  # Peers that may reach the gateway, and its metrics. An empty list admits all.
  from: []
  metricsFrom: []
  # Egress rules. An empty list leaves egress open; a rule list must admit DNS and the instance.
  egress: []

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
