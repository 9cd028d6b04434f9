{{- if and (eq .Values.hierarchy.mode "follow") .Values.render.namespaced }}
{{- /* HNC copies the Role and its binding down from each root. Nothing here is cluster-scoped. */}}
{{- range $root := uniq .Values.hierarchy.roots }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coppice-follow
  namespace: {{ $root | quote }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
rules:
  - apiGroups: [hnc.x-k8s.io]
    resources: [hierarchyconfigurations]
    verbs: [list, watch]
  # In a Role, this reaches only the Namespace that the Role is in.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coppice-follow
  namespace: {{ $root | quote }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: coppice-follow
subjects:
  - kind: ServiceAccount
    name: coppice-hierarchy-watcher
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
