{{- /*
Who may reach a metrics port, as NetworkPolicy peers in JSON: by default, any pod outside the trees.
Trees are known by their roots' labels, since an earlier HNC has left the included label on nearly every
namespace. That label counts too where a tenant's namespace can lack its root's: in an adopted tree, and
in follow mode, where HNC cuts the tree labels short in an orphan and whenever it starts.
*/}}
{{- define "coppice.metricsPeers" -}}
{{- $hierarchy := .Values.hierarchy }}
{{- $outside := list }}
{{- with uniq $hierarchy.roots }}
{{- $outside = list (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" .) }}
{{- range . }}
{{- $outside = append $outside (dict "key" (print . ".tree.hnc.x-k8s.io/depth") "operator" "DoesNotExist") }}
{{- end }}
{{- end }}
{{- $selectors := list $outside }}
{{- $follows := eq $hierarchy.mode "follow" }}
{{- if or $follows $hierarchy.adopt }}
{{- /* These are no tenant's, whatever label HNC has put on them. */}}
{{- $excluded := prepend .Values.scope.operatorNamespaces .Release.Namespace }}
{{- range $hierarchy.excludedNamespaces }}
{{- if regexMatch "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$" . }}{{ $excluded = append $excluded . }}{{ end }}
{{- end }}
{{- $notIncluded := dict "key" "hnc.x-k8s.io/included-namespace" "operator" "DoesNotExist" }}
{{- $named := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (uniq $excluded) }}
{{- $selectors = list (append $outside $notIncluded) (append (ternary $outside list $follows) $named) }}
{{- end }}
{{- $peers := list }}
{{- range $selectors }}
{{- $peers = append $peers (dict "namespaceSelector" (ternary (dict) (dict "matchExpressions" .) (empty .))) }}
{{- end }}
{{- .Values.networkPolicy.metricsFrom | default $peers | toJson }}
{{- end }}

{{- /* The ingress rule of a webhook's port, in JSON. By default it admits anyone, since no selector can name the API server. */}}
{{- define "coppice.webhookRule" -}}
{{- $rule := dict "ports" (list (dict "port" "webhook")) }}
{{- with .Values.networkPolicy.webhooksFrom }}{{ $_ := set $rule "from" . }}{{ end }}
{{- toJson $rule }}
{{- end }}

{{- if and .Values.render.namespaced .Values.networkPolicy.enabled }}
{{- $metricsPeers := include "coppice.metricsPeers" . }}
{{- $webhookRule := include "coppice.webhookRule" . }}
{{- range $app := splitList " " (include "coppice.apps" .) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "coppice.selector" $app | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
      from: {{ $metricsPeers }}
    {{- if include "coppice.servesWebhook" (list $ $app) }}
    - {{ $webhookRule }}
    {{- end }}
{{- end }}
{{- range uniq .Values.scope.operatorNamespaces }}
---
# An operator's pods ask for this with a label, since it closes every port that it does not name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coppice-operators
  namespace: {{ . | quote }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
  annotations:
    propagate.hnc.x-k8s.io/none: 'true'
spec:
  podSelector:
    matchLabels: {coppice.dev/restrict-ingress: 'true'}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}, {port: gateway-metrics}]
      from: {{ $metricsPeers }}
    - {{ $webhookRule }}
{{- end }}
{{- end }}
