import { retry, systemClock } from '#base';
import { AlreadyExistsError, type KubeClient } from 'coppice/kube';
import { hnc, SubnamespaceAnchor } from 'coppice/tenancy';
import { isAllowed } from '../access.ts';

export interface Subnamespace {
  parent: string;
  name: string;
  timeoutMs: number;
}

/**
 * Creates an anchor, unless it is there already, and waits until the namespace exists and the
 * caller's own rights have reached it. Rejects if the anchor is refused, or at the time-out.
 */
export async function createSubnamespace(
  client: KubeClient,
  { parent, name, timeoutMs }: Subnamespace,
): Promise<SubnamespaceAnchor> {
  const metadata = { namespace: parent, name };
  const { apiVersion, kind } = SubnamespaceAnchor;
  let anchor: SubnamespaceAnchor = { apiVersion, kind, metadata };
  await client.create(anchor).catch((error: unknown) => {
    if (!(error instanceof AlreadyExistsError)) throw error;
  });
  const nested = { verb: 'create', group: hnc.group, resource: 'subnamespaceanchors' };
  await waitWhile(timeoutMs, async () => {
    anchor = await client.get(SubnamespaceAnchor, metadata);
    const state = anchor.status?.status;
    if (anchor.metadata.deletionTimestamp) throw new Error(`"${name}" is being deleted`);
    if (state === 'Conflict' || state === 'Forbidden') {
      throw new Error(`the anchor "${name}" is ${state}; delete it, and choose another name`);
    }
    if (state !== 'Ok') return `the namespace "${name}" has not been made`;
    const usable = await isAllowed(client, { ...nested, namespace: name });
    return usable ? undefined : `your rights in "${parent}" have not reached "${name}"`;
  });
  return anchor;
}

/** Deletes an anchor and waits until it has gone, which it does after its namespace, or rejects. */
export async function deleteSubnamespace(
  client: KubeClient,
  { parent, name, timeoutMs }: Subnamespace,
): Promise<SubnamespaceAnchor> {
  const anchor = await client.get(SubnamespaceAnchor, { namespace: parent, name });
  await client.delete(anchor);
  await waitWhile(timeoutMs, async () => {
    const now = await client.find(SubnamespaceAnchor, anchor.metadata);
    return now?.metadata.uid === anchor.metadata.uid ? `"${name}" is still terminating` : undefined;
  });
  return anchor;
}

class NotYetError extends Error {}

/** Polls until `pending` names nothing to wait for. At the time-out, rejects with what it last named. */
async function waitWhile(timeoutMs: number, pending: () => Promise<string | undefined>) {
  const check = async () => {
    const problem = await pending();
    if (problem === undefined) return;
    throw new NotYetError(`after ${timeoutMs / 1000} s, ${problem}; the request stands`);
  };
  await retry(check, {
    clock: systemClock,
    timeoutMs,
    backoff: { baseMs: 20, maxMs: 500 },
    shouldRetry: (error) => error instanceof NotYetError,
  });
}
