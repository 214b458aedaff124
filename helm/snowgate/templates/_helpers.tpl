{{/* Short enough to take the suffix "-metrics". */}}
{{- define "snowgate.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "snowgate.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "snowgate.labels" -}}
{{ include "snowgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "snowgate.metadata" -}}
name: {{ include "snowgate.name" . }}
labels: {{- include "snowgate.labels" . | nindent 2 }}
{{- end }}

{{- define "snowgate.image" -}}
{{- $repository := required "image.repository is required: build the Dockerfile and push it to your registry" .Values.image.repository }}
{{- if .Values.image.digest }}
{{- $repository }}@{{ .Values.image.digest }}
{{- else }}
{{- $repository }}:{{ .Values.image.tag | default (print .Chart.AppVersion (ternary "-demo" "" .Values.demo)) }}
{{- end }}
{{- end }}

{{- define "snowgate.host" -}}
{{ (urlParse (required "publicUrl is required for an Ingress or HTTPRoute" .Values.publicUrl)).hostname }}
{{- end }}

{{- define "snowgate.autoscaled" -}}
{{ if and .Values.autoscaling.enabled (not .Values.demo) }}true{{ end }}
{{- end }}

{{- define "snowgate.mostReplicas" -}}
{{ if .Values.demo }}1{{ else if .Values.autoscaling.enabled }}{{ .Values.autoscaling.maxReplicas }}{{ else }}{{ .Values.replicas }}{{ end }}
{{- end }}

{{- define "snowgate.ownValkey" -}}
{{ if and .Values.valkey.enabled (not .Values.valkey.secret) (gt (int (include "snowgate.mostReplicas" .)) 1) }}true{{ end }}
{{- end }}

{{- define "snowgate.valkeyPassword" -}}
- name: VALKEY_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ .Values.valkey.passwordSecret | default (print (include "snowgate.name" .) "-valkey") | quote }}, key: password }
{{- end }}

{{- define "snowgate.metrics" -}}
{{ if or .Values.metrics.enabled .Values.serviceMonitor.enabled }}true{{ end }}
{{- end }}

{{- define "snowgate.restrictedPod" -}}
automountServiceAccountToken: false
# Service links would set variables that begin with SNOWGATE_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "snowgate.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Seconds. A write has one deadline for its plan and another for carrying it out. */}}
{{- define "snowgate.longestCall" -}}
{{ add (mul 2 .Values.callTimeout) 5 }}
{{- end }}
