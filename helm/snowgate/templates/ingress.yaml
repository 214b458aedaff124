{{- if .Values.ingress.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "snowgate.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Without a secret the controller's default certificate serves: tokens never travel in the clear.
  tls:
    - hosts: [{{ include "snowgate.host" . | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ include "snowgate.host" . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "snowgate.name" . }}, port: { name: http } }
{{- end }}
