# The chart values that the manifests in deploy/ need.
hierarchy:
  roots: [tenants]
scope:
  operatorNamespaces: [bundles-system]
  clusterRoles: [bundles]
  resources: [{ group: example.coppice.dev, resource: bundles }]
