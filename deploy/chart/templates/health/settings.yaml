{{- if .Values.render.namespaced }}
{{- $health := deepCopy .Values.health }}
{{- /* Where the apps themselves run on loopback, as in the sandbox, so do the targets. */}}
{{- if and (not $health.podCIDRs) (hasPrefix "https://127.0.0.1:" .Values.webhook.url) }}
{{- $_ := set $health "podCIDRs" (list "127.0.0.0/8") }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: coppice-health
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
data:
  settings.json: {{ toJson $health | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coppice-health-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [coppice-health]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coppice-health-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: coppice-health-settings
subjects:
  - kind: ServiceAccount
    name: coppice-health-observer
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
