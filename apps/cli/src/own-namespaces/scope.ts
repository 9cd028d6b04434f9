import { backoffMs, sleep } from '#base';
import { messageOf, type KubeClient } from 'coppice/kube';
import type { Scope, ScopeContext, ScopeSource } from 'coppice/sources';
import { hncTreeScope } from 'coppice/tenancy';
import { warn } from '../output.ts';
import { reviewNamespaces, type OwnNamespaces } from './review.ts';
import { findOwnNamespacesOrStart } from './starting-point.ts';

const pollMs = 1000;

/**
 * A scope of the caller's own namespaces, or else of the subtree at `start`, followed live. Rejects
 * if neither can be had. A later failure leaves the scope as it was, with a warning.
 */
export async function ownNamespacesScope(client: KubeClient, start: string): Promise<ScopeSource> {
  const first = await findOwnNamespacesOrStart(client, start);
  return first ? (context) => poll(first, context) : hncTreeScope({ roots: [start] });
}

async function* poll(
  first: OwnNamespaces,
  { client, signal, telemetry: { clock } }: ScopeContext,
): AsyncGenerator<Scope> {
  let known: OwnNamespaces | undefined;
  let latest = first;
  let failures = 0;
  while (!signal.aborted) {
    if (latest !== known) yield latest.namespaces.map(({ name }) => name);
    known = latest;
    const backoff = { baseMs: pollMs, maxMs: 5 * pollMs };
    await sleep(clock, failures > 0 ? backoffMs(failures, backoff) : pollMs, signal);
    try {
      latest = await reviewNamespaces(client.with({ signal }), known);
      failures = 0;
    } catch (error) {
      if (error === signal.reason) return;
      if (++failures === 3) warn(`your namespaces stay as they were for now: ${messageOf(error)}`);
    }
  }
}
