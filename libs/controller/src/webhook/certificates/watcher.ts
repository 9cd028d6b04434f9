import { createPrivateKey, X509Certificate } from 'node:crypto';
import { backoffMs, retry, sleep } from '#base';
import { messageOf } from 'coppice/kube';
import { certificateFiles } from './files.ts';
import { issuedCertificates } from './issued.ts';
import {
  defaultCheckIntervalMs,
  type CertificateContext,
  type Certificates,
  type KeyPair,
} from './options.ts';

/** Keeps a server's certificate current. */
export interface CertificateWatcher extends AsyncDisposable {
  readonly initial: KeyPair;
  /** Starts polling, and calls `onChange` with each new pair. A failed check changes nothing. */
  start(onChange: (keyPair: KeyPair) => void): void;
}

/**
 * The limit on one check, and on the wait for a first certificate: long enough for a volume to be
 * filled or a RoleBinding to take effect.
 */
const timeoutMs = 30_000;

/**
 * Resolves once there is a usable certificate. Rejects if there is none in time, or `cancel`
 * aborts.
 */
export async function watchCertificate(
  options: Certificates,
  context: CertificateContext,
  cancel?: AbortSignal,
): Promise<CertificateWatcher> {
  const { log, metrics, clock } = context.telemetry;
  const { checkIntervalMs = defaultCheckIntervalMs } = options;
  const readOrRenew =
    'dir' in options ? certificateFiles(options) : issuedCertificates(options, context);
  const location =
    'dir' in options ? options.dir : `the Secret ${context.namespace}/${options.secret}`;
  const reads = metrics.counter({
    name: 'certwatcher_read_certificate_total',
    help: "Checks of the webhook server's certificate.",
  });
  const errors = metrics.counter({
    name: 'certwatcher_read_certificate_errors_total',
    help: 'Checks that could not read, renew or inject the certificate.',
  });
  errors.inc({}, 0);

  let failures = 0;
  let lastError: unknown;
  const backoff = { baseMs: 50, maxMs: checkIntervalMs };
  const recordFailure = (err: unknown) => {
    errors.inc({});
    if (!failures++ || messageOf(err) !== messageOf(lastError)) {
      log.warn({ err, location }, 'webhook certificate check failed; trying again');
    }
    lastError = err;
  };
  const check = async (stop?: AbortSignal): Promise<KeyPair> => {
    reads.inc({});
    try {
      const signals = [AbortSignal.timeout(timeoutMs), ...(stop ? [stop] : [])];
      const { keyPair, error } = await readOrRenew(AbortSignal.any(signals));
      if (!new X509Certificate(keyPair.cert).checkPrivateKey(createPrivateKey(keyPair.key))) {
        throw new Error('the key does not belong to the certificate');
      }
      if (error) recordFailure(error);
      else failures = 0;
      return keyPair;
    } catch (error) {
      if (!stop?.aborted) recordFailure(error);
      throw error;
    }
  };

  const retrying = { clock, backoff, timeoutMs, signal: cancel };
  const initial = await retry(() => check(cancel), retrying).catch((cause: unknown) => {
    cancel?.throwIfAborted();
    throw new Error(`no webhook certificate in ${location}: ${messageOf(cause)}`, { cause });
  });

  let served = initial;
  const expiry = metrics.gauge(
    {
      name: 'coppice_webhook_certificate_expiration_timestamp_seconds',
      help: 'When the certificate that the webhook server presents expires.',
    },
    (set) => set({}, new X509Certificate(served.cert).validToDate.getTime() / 1000),
  );
  const stopped = new AbortController();
  const poll = async (onChange: (keyPair: KeyPair) => void) => {
    const { signal } = stopped;
    for (;;) {
      await sleep(clock, failures ? backoffMs(failures, backoff) : checkIntervalMs, signal);
      if (signal.aborted) return;
      const keyPair = await check(signal).catch(() => undefined);
      try {
        if (keyPair && keyPair.cert !== served.cert) {
          onChange(keyPair);
          served = keyPair;
          log.info({ location }, 'serving a new webhook certificate');
        }
      } catch (error) {
        recordFailure(error);
      }
    }
  };
  let running: Promise<void> | undefined;
  return {
    initial,
    start: (onChange) => void (running = poll(onChange)),
    async [Symbol.asyncDispose]() {
      stopped.abort();
      expiry[Symbol.dispose]();
      await running;
    },
  };
}
