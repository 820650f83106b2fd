{{- $own := list . "server" }}
{{- $google := eq .Values.monitoring "google" }}
{{- if ne .Values.monitoring "none" }}
apiVersion: {{ $google | ternary "monitoring.googleapis.com/v1" "monitoring.coreos.com/v1" }}
kind: {{ $google | ternary "PodMonitoring" "PodMonitor" }}
metadata:
  {{- include "abo.metadata" $own | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "abo.selector" $own | nindent 6 }}
  {{ $google | ternary "endpoints" "podMetricsEndpoints" }}:
    - { port: metrics, interval: 30s }
{{- end }}
{{- if eq .Values.monitoring "operator" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "abo.metadata" $own | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "abo.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  abo.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
