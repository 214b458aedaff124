{{- /* Values that would leak a secret or a token, or give wrong answers. This file renders nothing. */}}
{{- $secrets := list
  "SNOWGATE_KEYS" "SNOWGATE_CLIENT_KEYS" "SNOWGATE_CLIENT_SECRET" "SNOWGATE_CLIENTS" "SNOWGATE_EXCHANGE_KEY"
  "SNOWGATE_VALKEY_URL" "SNOWGATE_UPSTREAM_HEADERS" "SNOWGATE_GATEWAY_TOKEN" "SERVICENOW_TOKEN"
}}
{{- range $name, $value := .Values.env }}
{{- $hasPassword := regexMatch "^([a-z0-9]+://)?[^/@]*:[^/@]*@" $value }}
{{- if or (has (upper $name) $secrets) (regexMatch "^OTEL_.*_HEADERS$" $name) $hasPassword }}
{{- fail (printf "env.%s is a secret, and env goes into a ConfigMap. Put it in a Secret, and name that in existingSecret" $name) }}
{{- end }}
{{- end }}

{{- if ne .Values.service.type "ClusterIP" }}
{{- if not (and (eq .Values.service.type "NodePort") (or .Values.ingress.enabled .Values.httpRoute.enabled)) }}
{{- fail (printf "service.type=%s would carry users' tokens without TLS. Use an Ingress or an HTTPRoute" .Values.service.type) }}
{{- end }}
{{- end }}

{{- if and (hasPrefix "http://" .Values.publicUrl) (not (regexMatch "^http://(localhost|127[.]0[.]0[.]1)([:/]|$)" .Values.publicUrl)) }}
{{- fail "publicUrl must start with https://, since users' tokens are sent to it" }}
{{- end }}

{{- $browser := or (has "browser" .Values.toolsets) (has "all" .Values.toolsets) }}
{{- if and $browser (gt (int (include "snowgate.mostReplicas" .)) 1) (not .Values.valkey.enabled) (not .Values.valkey.secret) }}
{{- fail "the browser toolset on several replicas needs Valkey to find a user's relay. Set valkey.enabled or valkey.secret" }}
{{- end }}
