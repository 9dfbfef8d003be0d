{{- if .Values.api.enabled }}
{{- $secret := required "Set api.existingSecret to a Secret whose entry `token` callers must send" .Values.api.existingSecret }}
{{- $token := dict "name" "PEHRA_API__TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "token")) }}
{{- $args := list "serve" "--host" "0.0.0.0" "--port" "8080" }}
{{- $api := dict "root" . "role" "api" "args" $args "env" (list $token) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pehra.metadata" $api | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "pehra.selector" $api | nindent 6 }}
  template:
    {{- include "pehra.pod" $api | nindent 4 }}
---
{{/* What gateways call. Unlike the headless service, it leads only to replicas that are ready. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "pehra.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    {{- include "pehra.selector" $api | nindent 4 }}
  ports:
    - { name: http, port: 8080 }
---
{{ include "pehra.companions" $api }}
{{- end }}
