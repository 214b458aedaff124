apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "snowgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "snowgate.selector" . | nindent 6 }}
