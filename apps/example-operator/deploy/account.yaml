apiVersion: v1
kind: Namespace
metadata:
  name: bundles-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundles
  namespace: bundles-system
---
# What the operator does in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bundles
  namespace: bundles-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [coppice.dev]
    resources: [operatorscopes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bundles
  namespace: bundles-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: bundles }
subjects:
  - { kind: ServiceAccount, name: bundles, namespace: bundles-system }
