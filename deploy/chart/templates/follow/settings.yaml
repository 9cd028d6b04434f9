{{- if and (eq .Values.hierarchy.mode "follow") .Values.render.namespaced }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: coppice-follow
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
data:
  roots: {{ join " " .Values.hierarchy.roots | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coppice-follow-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [coppice-follow]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coppice-follow-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: coppice-follow-settings
subjects:
  - kind: ServiceAccount
    name: coppice-hierarchy-watcher
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
