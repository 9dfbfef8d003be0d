apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pehra.metadata" (dict "root" .) | nindent 2 }}
data:
  pehra.toml: {{ toJson .Values.config }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pehra.metadata" (dict "root" .) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
