{{/* A pod template. It takes `root`, `role`, `args`, any `env` of its own, and `claimsState` if a claim provides the volume `state`. */}}
{{- define "pehra.pod" -}}
{{- $values := .root.Values }}
{{- $own := index $values .role -}}
metadata:
  labels:
    {{- include "pehra.selector" . | nindent 4 }}
  annotations:
    checksum/config: {{ sha256sum $values.config | quote }}
spec:
  serviceAccountName: {{ include "pehra.name" .root }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "pehra.selector" . | nindent 10 }}
  containers:
    - name: {{ .role }}
      image: "{{ required "Set image.repository to where you pushed Pehra's image" $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ concat .args (list "--metrics-port" "9464") | toJson }}
      env:
        - { name: PEHRA_CONFIG, value: /etc/pehra/pehra.toml }
        - { name: PEHRA_KAFKA__BOOTSTRAP, value: {{ required "Set bootstrap to your brokers, as host:port" $values.bootstrap | quote }} }
        {{- with $values.prefix }}
        - { name: PEHRA_KAFKA__PREFIX, value: {{ quote . }} }
        {{- end }}
        {{- if $values.existingSecret }}
        - { name: PEHRA_SECRET_FILE, value: /etc/pehra-secret/secret }
        {{- end }}
        {{- range concat $values.env (.env | default list) }}
        - {{ toJson . }}
        {{- end }}
      envFrom: {{ toJson $values.envFrom }}
      ports:
        - { name: metrics, containerPort: 9464 }
      startupProbe:
        httpGet: { path: /healthz, port: metrics }
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: { path: /healthz, port: metrics }
        timeoutSeconds: 10
      readinessProbe:
        httpGet: { path: /readyz, port: metrics }
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{ toJson $own.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: config, mountPath: /etc/pehra, readOnly: true }
        - { name: state, mountPath: /var/lib/pehra }
        - { name: tmp, mountPath: /tmp }
        {{- if $values.existingSecret }}
        - { name: secret, mountPath: /etc/pehra-secret, readOnly: true }
        {{- end }}
        {{- range $values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - { name: config, configMap: { name: {{ include "pehra.name" .root }} } }
    - { name: tmp, emptyDir: {} }
    {{- if not .claimsState }}
    - { name: state, emptyDir: {} }
    {{- end }}
    {{- with $values.existingSecret }}
    - { name: secret, secret: { secretName: {{ quote . }}, defaultMode: 0440 } }
    {{- end }}
    {{- range $values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
