import type { Mount, Variable } from './pod-spec.ts';

export const sidecarName = 'coppice-gateway';

/** Where a program finds its service account. */
export const accountPath = '/var/run/secrets/kubernetes.io/serviceaccount';

/** What the gateway writes for the other containers: its certificate, and the pod's token. */
export const accountVolume = 'coppice-gateway-account';
const stateVolume = 'coppice-gateway-state';

export const sidecarVolumes = [
  { name: accountVolume, emptyDir: { medium: 'Memory', sizeLimit: '4Mi' } },
  // Under `keep` it has what the operator was shown, up to 64 MiB, and the changes since.
  { name: stateVolume, emptyDir: { medium: 'Memory', sizeLimit: '100Mi' } },
];

export const defaultPorts = { port: 10443, metricsPort: 10480 };
export const metricsPortName = 'gateway-metrics';

interface SidecarSettings {
  image: string;
  env: Variable[];
  metricsPort: number;
  /** The pod's real account, unless Kubernetes mounts it. */
  accountMount?: Mount;
  /** Whether the pod's containers run as root unless they say otherwise. */
  isPodRoot: boolean;
}

/** The gateway's container: a native sidecar that meets the restricted Pod Security level. */
export function sidecarOf({ image, env, metricsPort, accountMount, isPodRoot }: SidecarSettings) {
  const probe = (path: string) => ({ httpGet: { path, port: metricsPortName }, timeoutSeconds: 5 });
  return {
    name: sidecarName,
    image,
    args: ['run', 'gateway'],
    restartPolicy: 'Always',
    env,
    ports: [{ name: metricsPortName, containerPort: metricsPort }],
    startupProbe: { ...probe('/readyz'), periodSeconds: 1, failureThreshold: 300 },
    readinessProbe: probe('/readyz'),
    livenessProbe: { ...probe('/healthz'), failureThreshold: 6 },
    // Node takes half of the limit as its heap, and the state volume counts against the other half.
    resources: { requests: { cpu: '50m', memory: '128Mi' }, limits: { memory: '768Mi' } },
    securityContext: {
      runAsNonRoot: true,
      ...(isPodRoot && { runAsUser: 1000 }),
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [
      { name: accountVolume, mountPath: '/var/run/coppice/account' },
      { name: stateVolume, mountPath: '/var/run/coppice/state' },
      ...(accountMount ? [accountMount] : []),
    ],
  };
}
