import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { KeyPair } from './options.ts';

/** The certificates that the replicas share in their Secret. All of them are in the CA bundle. */
export interface Keyring {
  current: KeyPair;
  /** Takes over once the API server trusts it. */
  next?: KeyPair;
  /** Certificates that a replica which is behind may still be serving. */
  retired: string[];
}

export type RotationStep =
  { action: 'keep' | 'promote' } | { action: 'stage'; hosts: readonly string[]; retired: string[] };

export interface RotationInputs {
  now: number;
  hosts: readonly string[];
  validityMs: number;
  /** Whether the API server has had time to learn of `next`. */
  nextIsTrusted: boolean;
}

/**
 * The next step of a rotation. `stage` issues `next` and adds it to the bundle; `keep` changes
 * nothing; `promote` makes `next` current, once the API server trusts it or `current` has expired.
 */
export function planRotation(
  { current, next, retired }: Keyring,
  inputs: RotationInputs,
): RotationStep {
  const { now, hosts, validityMs } = inputs;
  const left = (cert: string) => msLeft(cert, now);
  if (next && left(next.cert) > 0) {
    return { action: inputs.nextIsTrusted || left(current.cert) <= 0 ? 'promote' : 'keep' };
  }
  const stage = { action: 'stage', retired: retired.filter((cert) => left(cert) > 0) } as const;
  if (left(current.cert) < validityMs / 3) return { ...stage, hosts };
  if (hosts.every((host) => covers(current.cert, host))) return { action: 'keep' };
  // During a rollout the old replicas still want the old hosts. Keep them, or the two versions
  // would go on replacing each other's certificate.
  return { ...stage, hosts: [...new Set([...hostsOf(current.cert), ...hosts])] };
}

/** How long after `now` a certificate expires. */
export function msLeft(cert: string, now: number): number {
  return new X509Certificate(cert).validToDate.getTime() - now;
}

/** What the API server must trust, in PEM. */
export function bundleOf({ current, next, retired }: Keyring): string {
  return [...retired, current.cert, next?.cert ?? ''].join('');
}

/** The certificates in some PEM, leaving out any that cannot be read. */
export function certificatesIn(pem: string): string[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return new X509Certificate(block).toString();
    } catch {
      return [];
    }
  });
}

/** Reads a Secret's data. It gives nothing if there is no usable pair in it. */
export function decodeKeyring(data: Record<string, string> = {}): Keyring | undefined {
  const text = (key: string) => Buffer.from(data[key] ?? '', 'base64').toString();
  const pair = (name: string): KeyPair | undefined => {
    try {
      const [certificate, key] = [new X509Certificate(text(`${name}.crt`)), text(`${name}.key`)];
      const fits = certificate.checkPrivateKey(createPrivateKey(key));
      return fits ? { cert: certificate.toString(), key } : undefined;
    } catch {
      return undefined;
    }
  };
  const [current, next] = [pair('tls'), pair('next')];
  if (!current) return undefined;
  const inUse = [current.cert, next?.cert];
  return {
    current,
    next,
    retired: certificatesIn(text('ca.crt')).filter((c) => !inUse.includes(c)),
  };
}

/** A Secret's data, as a merge patch. */
export function encodeKeyring(keyring: Keyring): Record<string, string | null> {
  const encode = (text?: string) => (text ? Buffer.from(text).toString('base64') : null);
  return {
    'ca.crt': encode(bundleOf(keyring)),
    'tls.crt': encode(keyring.current.cert),
    'tls.key': encode(keyring.current.key),
    'next.crt': encode(keyring.next?.cert),
    'next.key': encode(keyring.next?.key),
  };
}

function covers(cert: string, host: string): boolean {
  const certificate = new X509Certificate(cert);
  return (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;
}

function hostsOf(cert: string): string[] {
  const names = new X509Certificate(cert).subjectAltName?.split(', ') ?? [];
  return names.flatMap((name) => /^(?:DNS|IP Address):(.+)$/.exec(name)?.[1] ?? []);
}
