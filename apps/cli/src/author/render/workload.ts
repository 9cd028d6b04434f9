import { Deployment, Pod, type KubeObject } from 'coppice/kube';

/** Every rendered object has this label, with the operator's name. So do its pods, for the PodMonitor. */
export const operatorLabel = 'coppice.dev/operator';

/** The Secret that the scope controller fills in, in each operator namespace. */
export const redisSecret = 'coppice-operator-redis';

export const podSelector = (name: string) => ({ 'app.kubernetes.io/name': name });

export interface WorkloadSettings {
  name: string;
  namespace: string;
  image: string;
  replicas: number;
  env: Readonly<Record<string, string>>;
  /** Left out if it serves no webhooks. */
  webhookPort?: number;
}

const metricsPort = 8080;

/** What the rest of the manifests rely on. */
const reservedVariables = ['POD_NAMESPACE', 'REDIS_URL', 'METRICS_ADDRESS', 'WEBHOOK_ADDRESS'];

/** The Deployment, which meets the restricted Pod Security level, and its PodDisruptionBudget. */
export function renderWorkload(settings: WorkloadSettings): KubeObject[] {
  const { name, namespace, replicas } = settings;
  const metadata = { namespace, name };
  const selector = { matchLabels: podSelector(name) };
  const deployment: Deployment = {
    ...Deployment,
    metadata,
    spec: { replicas, selector, template: templateOf(settings) },
  };
  const budget = {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
  };
  return [deployment, budget];
}

/**
 * A Pod that stands for a process on this machine. It never starts, but a local control plane looks
 * up a Service's named port in Pods first. The Deployment so keeps the port that it has anywhere else.
 */
export function renderLocalPod(settings: WorkloadSettings): Pod {
  const { name, namespace } = settings;
  const { metadata, spec } = templateOf(settings);
  return { ...Pod, metadata: { ...metadata, namespace, name }, spec };
}

function templateOf(settings: WorkloadSettings) {
  const { name } = settings;
  // The chart's NetworkPolicy selects the last. It opens the ports named "metrics" and "webhook".
  const labels = {
    ...podSelector(name),
    [operatorLabel]: name,
    'coppice.dev/restrict-ingress': 'true',
  };
  const spec: Pod['spec'] = {
    serviceAccountName: name,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    topologySpreadConstraints: [
      {
        topologyKey: 'kubernetes.io/hostname',
        maxSkew: 1,
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: { matchLabels: podSelector(name) },
      },
    ],
    containers: [containerOf(settings)],
  };
  return { metadata: { labels }, spec };
}

function containerOf({ image, env, webhookPort }: WorkloadSettings) {
  const reserved = reservedVariables.find((name) => name in env);
  if (reserved) throw new Error(`--env cannot set ${reserved}, which the manifests rely on`);
  if (webhookPort === metricsPort) {
    throw new Error(`the webhooks have the port of the metrics, ${metricsPort}; give them another`);
  }
  const probe = (path: string) => ({ httpGet: { path, port: 'metrics' }, timeoutSeconds: 5 });
  return {
    name: 'operator',
    image,
    env: [
      { name: 'POD_NAMESPACE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } },
      { name: 'REDIS_URL', valueFrom: { secretKeyRef: { name: redisSecret, key: 'REDIS_URL' } } },
      // The kubelet expands $(NAME) in a value, and turns $$ into $.
      ...Object.entries(env).map(([name, text]) => ({ name, value: text.split('$').join('$$') })),
    ],
    ports: [
      { name: 'metrics', containerPort: metricsPort },
      ...(webhookPort ? [{ name: 'webhook', containerPort: webhookPort }] : []),
    ],
    startupProbe: { ...probe('/healthz'), periodSeconds: 2, failureThreshold: 90 },
    livenessProbe: { ...probe('/healthz'), failureThreshold: 6 },
    readinessProbe: { ...probe('/readyz'), periodSeconds: 5 },
    // The API server goes on calling a pod for a moment after it has left the Service.
    ...(webhookPort && { lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    resources: { requests: { cpu: '50m', memory: '128Mi' }, limits: { memory: '512Mi' } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}
