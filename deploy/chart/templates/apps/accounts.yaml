{{- if .Values.render.namespaced }}
{{- range $app := splitList " " (include "coppice.apps" .) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "coppice.metadata" (list $ $app) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "coppice.metadata" (list $ (print $app "-runtime")) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "coppice.metadata" (list $ (print $app "-runtime")) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: coppice-{{ $app }}-runtime
subjects:
  - kind: ServiceAccount
    name: coppice-{{ $app }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
