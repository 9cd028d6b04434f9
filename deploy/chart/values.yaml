# A published chart names its image here. From a checkout, build deploy/Dockerfile and name that.
image:
  repository: coppice
  # The chart's appVersion by default. To pin a digest, write TAG@sha256:DIGEST.
  tag: ''
  pullPolicy: IfNotPresent
  # Names of Secrets in the release namespace.
  pullSecrets: []

# Which objects are rendered. A cluster admin can apply the first group, and someone with rights
# only in the release namespace and the roots can then install the second.
render:
  clusterScoped: true
  namespaced: true

# The settings under hierarchy, scope and health are reloaded by running pods: changing one restarts none.
# The exception is hierarchy.mode.
hierarchy:
  # manage: Coppice creates namespaces and copies objects. follow: an installed HNC does.
  mode: manage
  # The namespaces under which tenants live. Each must exist already.
  roots: []
  # Existing namespaces whose whole name matches this regular expression may join a tree.
  adopt: ''
  # Names or regular expressions of namespaces that never take part, besides the system's,
  # Coppice's own and scope.operatorNamespaces.
  excludedNamespaces: []
  # reserved: a tenant cannot take a name that begins with another tenant's name and a hyphen.
  # required: each of its names must also begin with its own. none: first come, first served.
  tenantPrefix: reserved
  # If set, the whole name of each new subnamespace must match this regular expression.
  # Neither rule applies to existing namespaces, or to cluster admins.
  namePattern: ''
  # Regular expressions for the namespace labels and annotations that tenants may propagate.
  managedLabels: []
  managedAnnotations: []
  # Labels and annotations that are left off copies.
  unpropagatedLabels: []
  unpropagatedAnnotations: []
  # Objects with one of these labels, each as key=value, are never copied.
  noPropagationLabels: []
  # What the HNCConfiguration may list, each as {group, resource}. The watcher gets rights on these
  # inside the trees, and nowhere else.
  propagatableResources:
    - { group: '*', resource: '*' }
  # The groups whose members may ask for their own namespaces, as `coppice namespaces` and
  # `coppice proxy` do. Change it if your cluster refuses bindings to system:authenticated.
  namespaceReviewGroups: ['system:authenticated']
  # Levels below a root.
  maxDepth: 64
  maxNamespacesPerTenant: 5000
  # What one tenant may hand down: the number of source objects, and their total size as JSON.
  # Those in a root are not counted.
  maxSourcesPerTenant: 2000
  maxSourceMiBPerTenant: 16

scope:
  # The namespaces whose OperatorScopes are honoured. Each must exist, outside the trees.
  # Each gets a Redis user of its own.
  operatorNamespaces: []
  # The ClusterRoles that an OperatorScope may ask for.
  clusterRoles: []
  # Namespaces outside the trees that an OperatorScope may name. Each must exist already.
  namespaces: []
  # The kinds that an OperatorScope may list in its own `resources`, each as {group, resource}.
  resources: []

health:
  maxChecksPerTenant: 1000
  minInterval: 1s
  # Probes in flight on each replica.
  concurrency: 256
  # If set, only Pod IPs in these ranges are probed. Otherwise all but loopback, link-local and multicast.
  podCIDRs: []

webhook:
  # Replaces the Service in the webhook configurations. The sandbox sets it.
  url: ''
  # A secret of 20 to 64 lower-case letters and digits, by which the watcher knows the API server.
  # Helm or the watcher makes one. Set it only if you use `url` with `helm template`.
  pathKey: ''
  # For the webhook configuration. It has admissions.enforcer/disabled: 'true' already, for AKS.
  annotations: {}
  certManager:
    # Has cert-manager issue the webhook's certificate. Otherwise Coppice issues and renews its own.
    enabled: false

# Every app's pods, and the uninstall hook's. A key under `overrides.APP` replaces the one here.
apps:
  replicas: 2
  logLevel: info
  resources:
    requests: { cpu: 50m, memory: 192Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ''
  podLabels: {}
  podAnnotations: {}
  # Each key replaces the chart's own, which meet the restricted Pod Security level and name no user.
  podSecurityContext: {}
  securityContext: {}
  # Added to the chart's own, and written as in a Pod.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # Certificate authorities to trust besides the public ones: a ConfigMap or a Secret in the release
  # namespace, and its key that has them in PEM (ca.crt by default). A pod reads them when it starts.
  extraCAs: { configMap: '', secret: '', key: '' }
  overrides:
    hierarchy-watcher: {}
    scope-controller: {}
    health-observer: {}
    uninstall: {}

redis:
  # A Secret in the release namespace whose key `platform-url` is the URL of your own Redis.
  # Each key `operator-url.NAMESPACE` is copied to that operator namespace.
  # With this set, the bundled Valkey is not installed.
  existingSecret: ''
  # A Secret that is mounted at /etc/coppice/redis-tls, for the URL's ca, cert and key.
  tlsSecret: ''

# The bundled Valkey. It keeps nothing on disk, since all its data can be rebuilt.
valkey:
  image:
    repository: docker.io/valkey/valkey
    tag: 9.1.0
    pullPolicy: IfNotPresent
  # The image's own user is root. Set this to null where the cluster assigns one. On OpenShift the
  # chart leaves 999 out by itself.
  runAsUser: 999
  # Writes are refused beyond this. It must be below the memory limit; leave a quarter spare.
  maxMemory: 384mb
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }
  # For the container beside Valkey that keeps a user for each of scope.operatorNamespaces.
  reloaderResources:
    requests: { cpu: 10m, memory: 96Mi }
    limits: { memory: 256Mi }
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ''
  # These are as under `apps`, for each container of the pod.
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  securityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

flowControl:
  # Gives the Leases of Coppice and of scope.operatorNamespaces a priority level of their own at the
  # API server, so that a renewal never waits behind lists.
  enabled: true

networkPolicy:
  enabled: true
  # Who may scrape the metrics, as NetworkPolicy peers. Empty means any pod outside the trees.
  # In follow mode its namespace must also be one that HNC or hierarchy.excludedNamespaces excludes.
  metricsFrom: []
  # Who may call the watcher's and the operators' webhooks, as NetworkPolicy peers. Empty means anyone.
  # They must cover where the API server's calls come from: its addresses, or its tunnel's pods.
  webhooksFrom: []

uninstallHook:
  # Has `helm uninstall` run `coppice uninstall` first, under an account that exists only then.
  # It applies in manage mode, when both groups under `render` are on.
  enabled: true

monitoring:
  # For the objects below, such as the labels by which your Prometheus selects them.
  labels: {}
  # These three need the Prometheus operator. Without it, load files/alerts.yaml yourself.
  serviceMonitor:
    # Scrapes Coppice's own apps.
    enabled: false
  podMonitor:
    # Scrapes the pods in scope.operatorNamespaces that have the label coppice.dev/operator.
    enabled: false
  prometheusRule:
    enabled: false
    # Where this repository can be browsed. With it, each alert gets a runbook_url.
    repositoryUrl: ''
  dashboard:
    # Puts files/dashboard.json in a ConfigMap that Grafana's sidecar picks up.
    enabled: false
