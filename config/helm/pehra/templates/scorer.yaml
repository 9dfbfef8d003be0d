{{- $scorer := dict "root" . "role" "scorer" "args" (list "score") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pehra.metadata" $scorer | nindent 2 }}
spec:
  replicas: {{ .Values.scorer.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "pehra.selector" $scorer | nindent 6 }}
  template:
    {{- include "pehra.pod" $scorer | nindent 4 }}
---
{{ include "pehra.companions" $scorer }}
