import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import { sleep } from '#base';
import { messageOf } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import * as z from 'zod';
import type { Identity } from '../start.ts';
import { readIfPresent, writeAtomically } from './files.ts';
import { KnownTokens } from './known-tokens.ts';

export interface Directories {
  /** The pod's service account, as the kubelet keeps it. */
  source: string;
  /** What the operator's containers mount in its place. */
  account: string;
  /** The sidecar's own. It outlasts a restart of the sidecar alone. */
  state: string;
}

const pollMs = 1_000;
const KeyPair = z.object({ cert: z.string(), key: z.string() });

/**
 * Keeps a copy of the pod's service account whose `ca.crt` also trusts the gateway, and gives the
 * identity that goes with it. Resolves once the copy is complete, and rejects if it cannot be made.
 */
export async function shareAccount(
  { source, account, state }: Directories,
  { clock, log }: Telemetry,
): Promise<Identity & Disposable> {
  const keyFile = path.join(state, 'certificate.json');
  const inherited = await readIfPresent(keyFile);
  const pair = KeyPair.parse(JSON.parse(inherited ?? (await issueInChildProcess())));
  if (!inherited) await writeAtomically(keyFile, JSON.stringify(pair), 0o600);
  const tokens = await KnownTokens.load(path.join(state, 'tokens.json'));

  const copied = new Map<string, string>();
  async function copy(): Promise<void> {
    for (const name of ['ca.crt', 'namespace', 'token']) {
      const text = await readFile(path.join(source, name), 'utf8');
      if (text === copied.get(name)) continue;
      // A token is accepted before the operator can have it.
      if (name === 'token') await tokens.add(text.trim());
      const shared = name === 'ca.crt' ? pair.cert + text : text;
      await writeAtomically(path.join(account, name), shared, 0o644);
      copied.set(name, text);
    }
  }
  await copy().catch((cause: unknown) => {
    throw new Error(`cannot copy the pod's service account: ${messageOf(cause)}`, { cause });
  });

  const stop = new AbortController();
  void (async () => {
    for (;;) {
      await sleep(clock, pollMs, stop.signal);
      if (stop.signal.aborted) return;
      await copy().catch((err: unknown) => log.warn({ err }, 'cannot copy the service account'));
    }
  })();
  return {
    ...pair,
    isInherited: inherited !== undefined,
    accepts: (token) => tokens.has(token),
    [Symbol.dispose]: () => stop.abort(),
  };
}

/** The X.509 library is needed once, and would take 9 MB of this process for good. */
async function issueInChildProcess(): Promise<string> {
  const script = path.join(
    import.meta.dirname,
    `print-certificate${path.extname(import.meta.filename)}`,
  );
  return (await promisify(execFile)(process.execPath, [...process.execArgv, script])).stdout;
}
