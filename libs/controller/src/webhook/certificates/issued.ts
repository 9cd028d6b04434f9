import { issueCertificate, retry } from '#base';
import { ConflictError, NotFoundError, Secret, type KubeClient } from 'coppice/kube';
import {
  bundleOf,
  certificatesIn,
  decodeKeyring,
  encodeKeyring,
  msLeft,
  planRotation,
  type Keyring,
} from './keyring.ts';
import {
  defaultCheckIntervalMs,
  defaultValidityMs,
  type CertificateCheck,
  type CertificateContext,
  type IssuedCertificates,
  type KeyPair,
} from './options.ts';
import { readTargets, type InjectionTarget } from './targets.ts';

/**
 * Issues and rotates the certificate, and injects the CA bundle. Every replica does this, with no
 * leader: each write has the version that was read as its precondition, so one replica wins and the
 * others read its result.
 */
export function issuedCertificates(
  options: IssuedCertificates,
  { client: base, namespace, telemetry: { clock } }: CertificateContext,
): CertificateCheck {
  const { service, validityMs = defaultValidityMs } = options;
  const hosts = [...(service ? [`${service}.${namespace}.svc`] : []), ...(options.hosts ?? [])];
  const metadata = { namespace, name: options.secret };
  /** The time that API servers are given to learn of a new bundle. */
  const trustDelayMs = 3 * (options.checkIntervalMs ?? defaultCheckIntervalMs);
  /** Since when each certificate has been seen in every target. */
  let trustedSince = new Map<string, number>();
  let served: KeyPair | undefined;

  const isTrusted = (pair?: KeyPair) =>
    clock.now() - (trustedSince.get(pair?.cert ?? '') ?? Infinity) >= trustDelayMs;

  async function advance(keyring: Keyring | undefined, trusted: string[][]): Promise<Keyring> {
    if (!keyring) {
      // If the Secret was lost, other replicas are still serving its certificates, so keep trusting
      // them.
      const retired = new Set([...trusted.flat(), ...(served ? [served.cert] : [])]);
      return { current: await issueCertificate(hosts, validityMs), retired: [...retired] };
    }
    const { current, next, retired } = keyring;
    const inputs = { now: Date.now(), hosts, validityMs, nextIsTrusted: isTrusted(next) };
    const step = planRotation(keyring, inputs);
    if (step.action === 'stage') {
      return {
        current,
        next: await issueCertificate(step.hosts, validityMs),
        retired: step.retired,
      };
    }
    return step.action === 'promote' && next
      ? { current: next, retired: [...retired, current.cert] }
      : keyring;
  }

  async function check(client: KubeClient) {
    // Targets are read before the Secret, so a bundle can never be replaced by an older one.
    const { values: targets, errors } = await partitionResults(readTargets(client, options.inject));
    const trusted = targets.flatMap(({ bundles }) => bundles.map(certificatesIn));
    // RBAC cannot limit a POST to one name, but it can limit an apply that creates.
    const secret =
      (await client.find(Secret, metadata)) ??
      (await client.apply<Secret>({ ...Secret, metadata }));
    const stored = decodeKeyring(secret.data);

    const sawAll = errors.every((error) => error instanceof NotFoundError);
    trustedSince = new Map(
      certificatesIn(stored && sawAll ? bundleOf(stored) : '')
        .filter((cert) => trusted.every((bundle) => bundle.includes(cert)))
        .map((cert) => [cert, trustedSince.get(cert) ?? clock.now()]),
    );

    const keyring = await advance(stored, trusted);
    if (keyring !== stored) {
      const { resourceVersion } = secret.metadata;
      await client.patch(secret, { metadata: { resourceVersion }, data: encodeKeyring(keyring) });
    }
    errors.push(...(await inject(targets, bundleOf(keyring))));

    // After the loss of the Secret `current` was never staged, so the wait for trust happens here.
    const canWait =
      served && keyring.retired.includes(served.cert) && msLeft(served.cert, Date.now()) > 0;
    if (!served || !canWait || isTrusted(keyring.current)) served = keyring.current;
    return { keyPair: served, error: errors[0] };
  }

  return (signal) =>
    retry(() => check(base.with({ signal })), {
      clock,
      signal,
      backoff: { baseMs: 5, maxMs: 50 },
      shouldRetry: (error, failures) => error instanceof ConflictError && failures < 5,
    });
}

/**
 * Writes `bundle` where it differs, and returns the failures. It throws a conflict, to start again.
 */
async function inject(targets: InjectionTarget[], bundle: string): Promise<Error[]> {
  const stale = targets.filter(({ bundles }) => bundles.some((current) => current !== bundle));
  const { errors } = await partitionResults(stale.map((target) => target.inject(bundle)));
  const conflict = errors.find((error) => error instanceof ConflictError);
  if (conflict) throw conflict;
  return errors;
}

async function partitionResults<T>(
  promises: Promise<T>[],
): Promise<{ values: T[]; errors: Error[] }> {
  const results = await Promise.allSettled(promises);
  return {
    values: results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])),
    errors: results.flatMap((result) =>
      result.status === 'rejected' ? [result.reason as Error] : [],
    ),
  };
}
