apiVersion: coppice.dev/v1alpha1
kind: OperatorScope
metadata:
  name: bundles
  namespace: bundles-system
spec:
  serviceAccountName: bundles
  clusterRoles: [bundles]
  subtrees: [tenants]
  resources: [{ group: example.coppice.dev, resource: bundles }]
