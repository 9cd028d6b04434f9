{{- $name := "coppice-hierarchy-watcher" }}
{{- if include "coppice.hierarchy.clusterScoped" . }}
# Cluster-wide: the shape of the trees, and no user data. The fence limits each write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hnc.x-k8s.io]
    resources: [subnamespaceanchors]
    verbs: [get, list, watch, patch]
  - apiGroups: [hnc.x-k8s.io]
    resources: [hierarchyconfigurations]
    verbs: [get, list, watch, create, update]
  - apiGroups: [hnc.x-k8s.io]
    resources: [hncconfigurations]
    verbs: [list, watch, create, update]
  - apiGroups: [hnc.x-k8s.io]
    resources: [hierarchicalresourcequotas]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [resourcequotas]
    resourceNames: [hrq.hnc.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [{{ $name }}]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}-tree]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [subnamespaceanchors.hnc.x-k8s.io]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [hierarchyconfigurations.hnc.x-k8s.io]
    verbs: [get, list, watch]
  {{- if include "coppice.hierarchy.hasForeignBudgetCrd" . }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [hierarchicalresourcequotas.hnc.x-k8s.io]
    verbs: [patch]
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [coppice-hierarchy]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [coppice-hierarchy]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# The watcher binds this in each namespace of a tree, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-tree
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [bind, escalate]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [bind]
  # For those that expire.
  - apiGroups: [hnc.x-k8s.io]
    resources: [subnamespaceanchors]
    verbs: [delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  - apiGroups: ['']
    resources: [resourcequotas]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ['']
    resources: [resourcequotas/status]
    verbs: [patch]
  - apiGroups: [hnc.x-k8s.io]
    resources: [hierarchicalresourcequotas]
    verbs: [patch]
  {{- range .Values.hierarchy.propagatableResources }}
  - apiGroups: [{{ .group | default "" | quote }}]
    resources: [{{ .resource | quote }}]
    verbs: [get, list, watch, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: coppice-hierarchy-admin
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
  - apiGroups: [hnc.x-k8s.io]
    resources: [subnamespaceanchors, hierarchyconfigurations, hierarchicalresourcequotas]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: coppice-hierarchy-view
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [hnc.x-k8s.io]
    resources: [subnamespaceanchors, hierarchyconfigurations, hierarchicalresourcequotas]
    verbs: [get, list, watch]
{{- end }}
{{- if and (eq .Values.hierarchy.mode "manage") .Values.render.namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coppice-hierarchy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [coppice-hierarchy]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [coppice-webhook-tls]
    verbs: [get, create, patch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [coppice-budget-crd]
    verbs: [get]
  # The budgets' ledgers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, delete]
  # For the dry run that checks a budget. The fence refuses a real one.
  - apiGroups: ['']
    resources: [resourcequotas]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coppice-hierarchy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "coppice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: coppice-hierarchy}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- range uniq .Values.scope.operatorNamespaces }}
---
# The names that OperatorScopes list are kept from tenants.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coppice-hierarchy-scopes
  namespace: {{ quote . }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coppice.dev]
    resources: [operatorscopes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coppice-hierarchy-scopes
  namespace: {{ quote . }}
  labels:
    {{- include "coppice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: coppice-hierarchy-scopes}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
