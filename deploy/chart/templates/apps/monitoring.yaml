{{- if .Values.render.namespaced }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "apps" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: coppice}
  endpoints:
    - port: metrics
{{- end }}
{{- if .prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "alerts" .labels) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "dashboard" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  coppice.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes (list $ COMPONENT MORE_LABELS). */}}
{{- define "coppice.monitoring.metadata" -}}
{{- include "coppice.metadata" . }}
{{- with index . 2 }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
