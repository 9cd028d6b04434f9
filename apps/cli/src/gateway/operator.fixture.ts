/** An operator's manifests as its authors might ship them. Its pod meets the restricted level. */
export const operatorYaml = `# Source: operator/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: example.org/v1
kind: Counter
metadata:
  name: large
spec: {count: 9007199254740993, mode: 0644, ratio: 1.50, enabled: yes,   day: 2030-01-01}
---

# The operator itself
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator   # keep this name
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata:
      labels:
        app: operator
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: "operator:1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        env:
        - name: GREETING
          value: 'Zoë'   # not ASCII
        args:
        - |
          two
          lines

      # Where the settings are
      volumes:
      - name: settings
        configMap:
          name: settings
          defaultMode: 0440
`;

/** One workload of each kind, with the pod spec `spec`. */
export function everyWorkload(spec) {
  const labels = { app: 'operator' };
  const template = { metadata: { labels }, spec };
  const replicated = { spec: { selector: { matchLabels: labels }, template } };
  const job = { spec: { template: { spec: { ...spec, restartPolicy: 'Never' } } } };
  return [
    ['v1', 'Pod', { spec }],
    ['v1', 'PodTemplate', { template }],
    ['v1', 'ReplicationController', { spec: { template } }],
    ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'].map((kind) => [
      'apps/v1',
      kind,
      replicated,
    ]),
    ['batch/v1', 'Job', job],
    ['batch/v1', 'CronJob', { spec: { schedule: '@daily', jobTemplate: job } }],
  ].map(([apiVersion, kind, rest]) => ({
    apiVersion,
    kind,
    metadata: { name: 'operator' },
    ...rest,
  }));
}
