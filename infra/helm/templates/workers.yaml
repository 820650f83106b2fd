{{- range $role, $command := dict "resizer" "resize" "stream" "stream" }}
{{- $own := list $ $role }}
{{- with get $.Values $role }}
{{- if .enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "abo.metadata" $own | nindent 2 }}
spec:
  replicas: {{ .replicas | default 1 }}
  selector:
    matchLabels:
      {{- include "abo.selector" $own | nindent 6 }}
  template:
    {{- include "abo.pod" $own | nindent 4 }}
          args: [{{ $command }}]
{{- end }}
{{- end }}
{{- end }}
