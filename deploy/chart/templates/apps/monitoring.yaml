{{- if .Values.render.namespaced }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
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
{{- if and .podMonitor.enabled $.Values.scope.operatorNamespaces }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "operators" .labels) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: {{ toJson $.Values.scope.operatorNamespaces }}
  selector:
    matchExpressions:
      - {key: coppice.dev/operator, operator: Exists}
  jobLabel: coppice.dev/operator
  # By this the alerts know a target that has never answered.
  podTargetLabels: [coppice.dev/operator]
  podMetricsEndpoints:
    - port: metrics
    - port: gateway-metrics
{{- end }}
{{- if .prometheusRule.enabled }}
{{- $alerts := $.Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $group := $alerts.groups }}
{{- range $rule := $group.rules }}
{{- if $rule.alert }}
{{- /* The queries sum over namespaces, and an AlertmanagerConfig matches only its own. */}}
{{- $_ := set $rule.labels "namespace" $.Release.Namespace }}
{{- with $.Values.monitoring.prometheusRule.repositoryUrl }}
{{- $_ := set $rule.annotations "runbook_url" (print (trimSuffix "/" .) "/" $rule.annotations.runbook) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "alerts" .labels) | nindent 2 }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "coppice.monitoring.metadata" (list $ "dashboard" (merge (dict "grafana_dashboard" "1") .labels)) | nindent 2 }}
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
