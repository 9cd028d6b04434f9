import { backoffMs, sleep } from '#base';
import { ForbiddenError, messageOf, Namespace, type KubeClient } from 'coppice/kube';
import type { Scope, ScopeContext, ScopeSource } from 'coppice/sources';
import { HierarchyConfiguration, hnc, hncTreeScope } from 'coppice/tenancy';
import { findOwnNamespaces, NoReviewError, reviewNamespaces } from './review.ts';
import type { OwnNamespaces } from './review.ts';

const pollMs = 1000;

/**
 * A scope of the caller's own namespaces, followed live. Where the cluster cannot name them, as in
 * `follow` mode, it is the subtree at `start`. Rejects if neither can be had. Later failures leave
 * the scope as it was, and are passed to `warn`.
 */
export async function ownNamespacesScope(
  client: KubeClient,
  start: string,
  warn: (message: string) => void,
): Promise<ScopeSource> {
  try {
    const first = await findOwnNamespaces(client);
    return (context) => poll(first, context, warn);
  } catch (error) {
    if (!(error instanceof NoReviewError)) throw error;
    if (!(await isWalkable(client, start))) {
      throw new Error(`${error.message}. Name the top of your subtree with -n`, { cause: error });
    }
    warn(`${error.message}. Following "${start}" and all below it instead`);
    return hncTreeScope({ roots: [start] });
  }
}

async function* poll(
  first: OwnNamespaces,
  { client, signal, telemetry: { clock } }: ScopeContext,
  warn: (message: string) => void,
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

/** Whether the caller can read `name` as a member of a tree. */
async function isWalkable(client: KubeClient, name: string): Promise<boolean> {
  try {
    const namespace = await client.find(Namespace, { name });
    if (!namespace?.metadata.labels?.[name + hnc.labels.depthSuffix]) return false;
    await client.list(HierarchyConfiguration, { namespace: name });
    return true;
  } catch (error) {
    if (error instanceof ForbiddenError) return false;
    throw error;
  }
}
