# Read-only, behind a Gateway API listener, out through a proxy that has a private CA, and watched.
image:
  repository: registry.example.com/snowgate
  pullSecrets: [{ name: registry }]
instanceUrl: https://example.service-now.com
publicUrl: https://mcp.example.com
readOnly: true
env:
  HTTPS_PROXY: http://proxy.example.com:3128
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.monitoring:4318
existingSecret: snowgate
caBundle:
  configMap: company-ca
autoscaling:
  enabled: false
replicas: 3
nodeSelector:
  kubernetes.io/os: linux
httpRoute:
  enabled: true
  parentRefs: [{ name: public, namespace: gateway, sectionName: https }]
networkPolicy:
  enabled: true
  from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: gateway } } }]
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }, { port: 3128 }, { port: 4318 }]
serviceMonitor:
  enabled: true
  labels: { release: prometheus }
