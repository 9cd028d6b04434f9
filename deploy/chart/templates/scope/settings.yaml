{{- range $list := list "operatorNamespaces" "namespaces" }}
{{- range index $.Values.scope $list }}
{{- if eq . $.Release.Namespace }}
{{- fail (printf "scope.%s has %q, Coppice's own namespace; no operator may work or live there" $list .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.scope.resources }}
{{- if or (not .resource) (contains "*" (print .group .resource)) }}
{{- fail (printf "scope.resources has %s; each entry is {group, resource}, with no wildcard" (toJson .)) }}
{{- end }}
{{- end }}
{{- if .Values.render.namespaced }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "coppice.metadata" (list $ "scope") | nindent 2 }}
data:
  {{- $settings := pick .Values.scope "operatorNamespaces" "clusterRoles" "namespaces" "resources" }}
  {{- $_ := set $settings "roots" .Values.hierarchy.roots }}
  {{- $_ := set $settings "redisSecret" (.Values.redis.existingSecret | default "coppice-redis") }}
  {{- $_ := set $settings "bundledRedis" (not .Values.redis.existingSecret) }}
  {{- $_ := set $settings "redisTlsSecret" .Values.redis.tlsSecret }}
  settings.json: {{ toJson $settings | quote }}
{{- range uniq .Values.scope.operatorNamespaces }}
---
# The scope controller fills this in. It is here so that Helm deletes it when the namespace is
# removed from the list.
apiVersion: v1
kind: Secret
metadata:
  name: coppice-operator-redis
  namespace: {{ . | quote }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
  annotations:
    propagate.hnc.x-k8s.io/none: 'true'
{{- end }}
{{- end }}
