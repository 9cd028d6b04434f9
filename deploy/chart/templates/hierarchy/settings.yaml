{{- if .Values.render.namespaced }}
{{- $values := .Values.hierarchy }}
{{- $excluded := include "coppice.hierarchy.excluded" . }}
{{- range $values.roots }}
{{- if regexMatch $excluded . }}
{{- fail (printf "hierarchy.roots: %q is a system, operator or excluded namespace, and cannot be a root" .) }}
{{- end }}
{{- end }}
{{- $settings := pick $values "roots" "unpropagatedLabels" "unpropagatedAnnotations" "noPropagationLabels" "propagatableResources" "maxDepth" "maxNamespacesPerTenant" }}
{{- $_ := set $settings "maxSourcesPerTenant" ($values.maxSourcesPerTenant | default 2000) }}
{{- $_ = set $settings "maxSourceMiBPerTenant" ($values.maxSourceMiBPerTenant | default 16) }}
{{- $_ = set $settings "tenantPrefix" ($values.tenantPrefix | default "reserved") }}
{{- $_ = mustRegexMatch $values.namePattern "" }}
{{- $_ = set $settings "namePattern" $values.namePattern }}
{{- $_ = set $settings "operatorNamespaces" (.Values.scope.operatorNamespaces | default list | uniq) }}
{{- $_ = set $settings "excluded" $excluded }}
{{- $_ = set $settings "reserved" (include "coppice.hierarchy.reserved" .) }}
{{- $_ = set $settings "adopt" (include "coppice.hierarchy.pattern" (list $values.adopt)) }}
{{- $_ = set $settings "managedLabels" (include "coppice.hierarchy.pattern" $values.managedLabels) }}
{{- $_ = set $settings "managedAnnotations" (include "coppice.hierarchy.pattern" $values.managedAnnotations) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: coppice-hierarchy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
data:
  settings.json: |
    {{- toPrettyJson $settings | nindent 4 }}
{{- end }}
