{{/* Each takes (list $ ROLE). */}}

{{- define "abo.selector" -}}
app.kubernetes.io/name: abo
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "abo.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
labels:
  {{- include "abo.selector" . | nindent 2 }}
{{- end }}

{{- define "abo.settings" -}}
{{ merge (deepCopy .Values.settings) (dict "home" "/data/home") | toToml }}
{{- end }}

{{/* Ends inside the container, so that a caller adds its arguments and probes. */}}
{{- define "abo.pod" -}}
{{- $role := last . }}
{{- with first . -}}
metadata:
  labels:
    {{- include "abo.selector" (list . $role) | nindent 4 }}
  annotations:
    checksum/settings: {{ include "abo.settings" . | sha256sum }}
spec:
  serviceAccountName: {{ .Release.Name }}-{{ $role }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  restartPolicy: {{ eq $role "build" | ternary "Never" "Always" }}
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ . | quote }}
    {{- end }}
  {{- end }}
  {{- if not .Values.settings.store }}
  affinity:
    podAffinity: # SQLite shares memory between its processes
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "abo.selector" (list . "server") | nindent 14 }}
  {{- else }}
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "abo.selector" (list . $role) | nindent 10 }}
  {{- end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    - { name: settings, configMap: { name: {{ .Release.Name }}-settings } }
    {{- if not .Values.settings.store }}
    - { name: data, persistentVolumeClaim: { claimName: {{ .Release.Name }}-data } }
    {{- end }}
  containers:
    - name: {{ $role }}
      image: {{ printf "%s/%s:%s" .Values.image.repository (eq $role "stream" | ternary "streaming" "serving") .Values.image.tag | quote }}
      env:
        - { name: ABO_CONFIG, value: /etc/abo/abo.toml }
      {{- with .Values.secret }}
      envFrom:
        - secretRef: { name: {{ . | quote }} }
      {{- end }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        - { name: settings, mountPath: /etc/abo, readOnly: true }
        {{- if not .Values.settings.store }}
        - { name: data, mountPath: /data }
        {{- end }}
      resources:
        {{- (get .Values $role).resources | toYaml | nindent 8 }}
{{- end }}
{{- end }}
