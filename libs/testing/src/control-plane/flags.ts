import { loopback } from '../port.ts';

/** The files that the programs of one control plane share. */
export interface ControlPlaneFiles {
  etcd: string;
  certificates: string;
  /** The API server makes this itself: its certificate, followed by its authority's. */
  ca: string;
  signingKey: string;
  tokens: string;
  auditPolicy: string;
  auditLog: string;
  egressConfiguration: string;
}

export interface ControlPlanePorts {
  etcd: number;
  peer: number;
  api: number;
}

const flags = (values: Record<string, string | number | boolean>) =>
  Object.entries(values).map(([name, value]) => `--${name}=${String(value)}`);
const http = (port: number) => `http://${loopback}:${port}`;

export function etcdFlags(files: ControlPlaneFiles, ports: ControlPlanePorts): string[] {
  return flags({
    'data-dir': files.etcd,
    'listen-client-urls': http(ports.etcd),
    'advertise-client-urls': http(ports.etcd),
    'listen-peer-urls': http(ports.peer),
    'initial-advertise-peer-urls': http(ports.peer),
    'initial-cluster': `default=${http(ports.peer)}`,
    'unsafe-no-fsync': true,
    'quota-backend-bytes': 8 * 2 ** 30,
  });
}

export function apiServerFlags(files: ControlPlaneFiles, ports: ControlPlanePorts): string[] {
  return flags({
    'etcd-servers': http(ports.etcd),
    'bind-address': loopback,
    'advertise-address': loopback,
    'secure-port': ports.api,
    'cert-dir': files.certificates,
    // Endpoints may not contain a loopback address.
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.96.0.0/16',
    'egress-selector-config-file': files.egressConfiguration,
    'authorization-mode': 'RBAC',
    'token-auth-file': files.tokens,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': files.signingKey,
    'service-account-signing-key-file': files.signingKey,
  });
}

export function auditFlags(files: ControlPlaneFiles): string[] {
  return flags({
    'audit-policy-file': files.auditPolicy,
    'audit-log-path': files.auditLog,
    'audit-log-maxsize': 2000,
  });
}

export function controllerManagerFlags(files: ControlPlaneFiles, kubeconfig: string): string[] {
  return flags({
    kubeconfig,
    controllers: [
      'namespace',
      'garbagecollector',
      'serviceaccount',
      'clusterrole-aggregation',
      'root-ca-cert-publisher',
      'resourcequota',
      // Admission gives each claim and volume a finalizer, which only these remove.
      'pvc-protection',
      'pv-protection',
    ].join(),
    // Admission policies tell the controllers apart by their accounts, as in a real cluster.
    'use-service-account-credentials': true,
    'root-ca-file': files.ca,
    'leader-elect': false,
    'secure-port': 0,
    'kube-api-qps': 500,
    'kube-api-burst': 1000,
  });
}
