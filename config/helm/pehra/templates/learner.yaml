{{- $learner := dict "root" . "role" "learner" "args" (list "learn") "claimsState" true -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "pehra.metadata" $learner | nindent 2 }}
spec:
  replicas: {{ .Values.learner.replicas }}
  serviceName: {{ include "pehra.name" . }}-learner
  podManagementPolicy: Parallel # or the first learner would rebuild every partition before the next one starts
  selector:
    matchLabels:
      {{- include "pehra.selector" $learner | nindent 6 }}
  template:
    {{- include "pehra.pod" $learner | nindent 4 }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.learner.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.learner.storage.size }} }
---
{{ include "pehra.companions" $learner }}
