{{- if .Values.httpRoute.enabled -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "snowgate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.httpRoute.parentRefs }}{{ fail "httpRoute.parentRefs must name a Gateway" }}{{ end }}
  parentRefs: {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames: [{{ include "snowgate.host" . | quote }}]
  rules:
    - backendRefs:
        - { name: {{ include "snowgate.name" . }}, port: {{ .Values.service.port }} }
      # Some gateways give up after 15 seconds, which would hide the outcome of a slow write.
      timeouts: { request: {{ include "snowgate.longestCall" . }}s }
{{- end }}
