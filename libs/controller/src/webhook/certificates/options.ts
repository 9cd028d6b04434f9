import { isIP } from 'node:net';
import { isDnsLabel, type KubeClient } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';

/** A certificate in files that cert-manager, OLM or the like renews. They are polled for changes. */
export interface CertificateFiles {
  /** OLM mounts them at `/tmp/k8s-webhook-server/serving-certs`. */
  dir: string;
  /** `tls.crt` by default. */
  certName?: string;
  /** `tls.key` by default. */
  keyName?: string;
  /** 10 s by default. */
  checkIntervalMs?: number;
}

/** A certificate that the replicas issue and rotate themselves, and share in a Secret. */
export interface IssuedCertificates {
  /** The Secret's name. It is made if it is missing. */
  secret: string;
  /** The Service, in the operator's namespace, through which the API server calls. */
  service?: string;
  /** Other DNS names and IP addresses by which it calls. */
  hosts?: readonly string[];
  /** The names of the webhook configurations and CRDs whose `caBundle` is kept up to date. */
  inject: {
    validating?: readonly string[];
    mutating?: readonly string[];
    crds?: readonly string[];
  };
  /** A year by default. A certificate is replaced when a third of this is left. */
  validityMs?: number;
  /** How often the Secret and each `caBundle` are checked: 10 s by default. */
  checkIntervalMs?: number;
}

/** Where a webhook server gets its certificate. */
export type Certificates = CertificateFiles | IssuedCertificates;

/** A certificate and its private key, in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface CertificateContext {
  client: KubeClient;
  namespace: string;
  telemetry: Telemetry;
}

/**
 * Reads or renews the certificate, and gives the pair to serve now. With an `error`, the pair is
 * usable but part of the work failed, so the next check comes early.
 */
export type CertificateCheck = (
  signal: AbortSignal,
) => Promise<{ keyPair: KeyPair; error?: Error }>;

export const defaultCheckIntervalMs = 10_000;
export const defaultValidityMs = 365 * 24 * 3_600_000;

/** Throws an error that names the first setting that cannot work. */
export function validateCertificateOptions(options: Certificates): void {
  const { checkIntervalMs = defaultCheckIntervalMs } = options;
  requirePositive({ checkIntervalMs });
  if ('dir' in options) return;
  const { service, hosts = [], validityMs = defaultValidityMs } = options;
  if (service === undefined && hosts.length === 0) {
    throw new TypeError('a webhook certificate needs a "service" or "hosts" to be issued for');
  }
  const bad = [...hosts, service ?? 'none'].find(
    (host) => !isIP(host) && !host.toLowerCase().split('.').every(isDnsLabel),
  );
  if (bad !== undefined) {
    throw new TypeError(`the webhook host ${JSON.stringify(bad)} is not a DNS name or IP address`);
  }
  if (!(validityMs >= 30 * checkIntervalMs && Number.isFinite(validityMs))) {
    throw new TypeError(
      'validityMs must be at least 30 times checkIntervalMs, to leave time to rotate',
    );
  }
}

export function requirePositive(settings: Record<string, number>): void {
  for (const [name, value] of Object.entries(settings)) {
    if (!(value > 0 && Number.isFinite(value))) {
      throw new TypeError(`${name} is ${value}; it must be a number above 0`);
    }
  }
}
