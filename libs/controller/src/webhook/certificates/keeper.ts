import { createPrivateKey, X509Certificate } from 'node:crypto';
import { backoffMs, sleep } from '#base';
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
export interface Keeper extends AsyncDisposable {
  readonly first: KeyPair;
  /** Starts the checks. After one that fails, the server keeps the pair that it has. */
  follow(use: (keyPair: KeyPair) => void): void;
}

/** Long enough for a volume to be filled or a RoleBinding to take effect. */
const patienceMs = 30_000;

/** Resolves once there is a usable certificate. */
export async function keepCertificate(
  options: Certificates,
  context: CertificateContext,
  cancel?: AbortSignal,
): Promise<Keeper> {
  const { log, metrics, clock } = context.telemetry;
  const { checkIntervalMs = defaultCheckIntervalMs } = options;
  const source =
    'dir' in options ? certificateFiles(options) : issuedCertificates(options, context);
  const place =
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
  const pause = (signal?: AbortSignal) => {
    const ms = failures
      ? backoffMs(failures, { baseMs: 50, maxMs: checkIntervalMs })
      : checkIntervalMs;
    return sleep(clock, ms, signal);
  };
  const failed = (err: unknown) => {
    errors.inc({});
    if (!failures++ || messageOf(err) !== messageOf(lastError)) {
      log.warn({ err, place }, 'webhook certificate check failed; trying again');
    }
    lastError = err;
  };
  const check = async (stop?: AbortSignal): Promise<KeyPair | undefined> => {
    reads.inc({});
    try {
      const signals = [AbortSignal.timeout(patienceMs), ...(stop ? [stop] : [])];
      const { keyPair, trouble } = await source(AbortSignal.any(signals));
      if (!new X509Certificate(keyPair.cert).checkPrivateKey(createPrivateKey(keyPair.key))) {
        throw new Error('the key does not belong to the certificate');
      }
      if (trouble) failed(trouble);
      else failures = 0;
      return keyPair;
    } catch (error) {
      if (!stop?.aborted) failed(error);
      return undefined;
    }
  };

  const deadline = clock.now() + patienceMs;
  let first: KeyPair | undefined;
  while (!(first = await check(cancel))) {
    cancel?.throwIfAborted();
    if (clock.now() >= deadline) {
      throw new Error(`no webhook certificate in ${place}: ${messageOf(lastError)}`, {
        cause: lastError,
      });
    }
    await pause(cancel);
  }

  let served = first;
  const expiry = metrics.gauge(
    {
      name: 'coppice_webhook_certificate_expiration_timestamp_seconds',
      help: 'When the certificate that the webhook server presents expires.',
    },
    (set) => set({}, new X509Certificate(served.cert).validToDate.getTime() / 1000),
  );
  const stopped = new AbortController();
  const run = async (use: (keyPair: KeyPair) => void) => {
    await pause(stopped.signal);
    while (!stopped.signal.aborted) {
      const keyPair = await check(stopped.signal);
      try {
        if (keyPair && keyPair.cert !== served.cert) {
          use(keyPair);
          served = keyPair;
          log.info({ place }, 'serving a new webhook certificate');
        }
      } catch (error) {
        failed(error);
      }
      await pause(stopped.signal);
    }
  };
  let running: Promise<void> | undefined;
  return {
    first,
    follow: (use) => void (running = run(use)),
    async [Symbol.asyncDispose]() {
      stopped.abort();
      expiry[Symbol.dispose]();
      await running;
    },
  };
}
