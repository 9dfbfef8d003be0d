{{/* Short enough for a role, and for the hash that a StatefulSet adds to its pods' labels. */}}
{{- define "pehra.name" -}}
{{- ternary .Release.Name (printf "%s-pehra" .Release.Name) (contains "pehra" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* This and the rest take a dictionary of `root` and, where there is one, `role`. */}}
{{- define "pehra.selector" -}}
app.kubernetes.io/name: pehra
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .role }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "pehra.metadata" -}}
name: {{ include "pehra.name" .root }}{{ with .role }}-{{ . }}{{ end }}
labels:
  {{- include "pehra.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* A role's headless service, which Prometheus scrapes even during a restore, and its disruption budget. */}}
{{- define "pehra.companions" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "pehra.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "pehra.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pehra.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "pehra.selector" . | nindent 6 }}
{{- end }}
