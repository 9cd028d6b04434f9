# What the operator may do in each namespace of its scope. It is never bound cluster-wide.
# Whoever writes a Bundle gets these rights through it, so they cover only harmless kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundles
rules:
  - apiGroups: [example.coppice.dev]
    resources: [bundles]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [example.coppice.dev]
    resources: [bundles/status, bundles/finalizers]
    verbs: [update, patch]
  - apiGroups: ['']
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [test.coppice.dev]
    resources: [widgets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ['', events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundles-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [example.coppice.dev]
    resources: [bundles]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [test.coppice.dev]
    resources: [widgets]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundles-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [example.coppice.dev]
    resources: [bundles]
    verbs: [get, list, watch]
  - apiGroups: [test.coppice.dev]
    resources: [widgets]
    verbs: [get, list, watch]
