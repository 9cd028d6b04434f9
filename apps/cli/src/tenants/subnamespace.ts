import { ignoring, retry, systemClock } from '#base';
import {
  AlreadyExistsError,
  ApiError,
  messageOf,
  NotFoundError,
  type KubeClient,
} from 'coppice/kube';
import {
  anchorAnnotations,
  expiryOf,
  HierarchyConfiguration,
  hnc,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { isAllowed } from '../access.ts';

export interface Subnamespace {
  parent: string;
  name: string;
  timeoutMs: number;
}

/**
 * Creates an anchor, unless it is there already, and waits until the namespace exists and the
 * caller's own rights have reached it. Rejects if the anchor is refused, or at the time-out.
 * With `ttlMs` it expires that long from now, and so does an existing one that has an expiry.
 */
export async function createSubnamespace(
  client: KubeClient,
  { parent, name, timeoutMs, ttlMs }: Subnamespace & { ttlMs?: number },
): Promise<SubnamespaceAnchor> {
  const annotations =
    ttlMs === undefined ? undefined : { [anchorAnnotations.expiresAt]: timeIn(ttlMs) };
  const metadata = { namespace: parent, name, annotations };
  const { apiVersion, kind } = SubnamespaceAnchor;
  let anchor: SubnamespaceAnchor = { apiVersion, kind, metadata };
  await client.create(anchor).catch(async (error: unknown) => {
    if (!(error instanceof AlreadyExistsError)) throw error;
    if (annotations) await renewExpiry(client, anchor);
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

/** In RFC 3339, rounded up to a second. */
function timeIn(ms: number): string {
  return new Date(Math.ceil((Date.now() + ms) / 1000) * 1000).toISOString().replace('.000', '');
}

/** A subnamespace that was made to last must not get an expiry because a name was used again. */
async function renewExpiry(client: KubeClient, wanted: SubnamespaceAnchor): Promise<void> {
  const { name, namespace: parent = '', annotations } = wanted.metadata;
  const anchor = await client.get(SubnamespaceAnchor, wanted.metadata);
  if (!expiryOf(anchor)) {
    throw new Error(
      `"${name}" exists and does not expire; to change that, run: kubectl annotate subns ${name} -n ${parent} ${anchorAnnotations.expiresAt}=TIME`,
    );
  }
  await client.patch(anchor, { metadata: { uid: anchor.metadata.uid, annotations } });
}

export interface DeleteOptions {
  /** Gives the consent that its subnamespaces go too, if that is missing. */
  cascade?: boolean;
  ignoreNotFound?: boolean;
}

/**
 * Deletes an anchor and waits until it has gone, which it does after its namespace. Rejects at the
 * time-out with what holds it. Resolves with `undefined` if there is none and that is to be ignored.
 */
export async function deleteSubnamespace(
  client: KubeClient,
  { parent, name, timeoutMs }: Subnamespace,
  { cascade, ignoreNotFound }: DeleteOptions = {},
): Promise<SubnamespaceAnchor | undefined> {
  const reading = client.get(SubnamespaceAnchor, { namespace: parent, name });
  const anchor = await (ignoreNotFound ? reading.catch(ignoring(NotFoundError)) : reading);
  if (!anchor) return undefined;
  try {
    await client.delete(anchor).catch(ignoring(NotFoundError));
  } catch (error) {
    if (!messageOf(error).includes('set allowCascadingDeletion')) throw error;
    if (!cascade) throw new Error(`${messageOf(error)}, as --cascade does`, { cause: error });
    await deleteWithConsent(client, anchor);
  }
  await waitWhile(timeoutMs, async () => {
    const now = await client.find(SubnamespaceAnchor, anchor.metadata);
    if (now?.metadata.uid !== anchor.metadata.uid || !now) return undefined;
    const cause = holderOf(now);
    return `"${name}" is still terminating${cause ? `, and is held: ${cause}` : ''}`;
  });
  return anchor;
}

/** The consent is taken back if the deletion is refused all the same. */
async function deleteWithConsent(client: KubeClient, anchor: SubnamespaceAnchor): Promise<void> {
  const { apiVersion, kind } = HierarchyConfiguration;
  const metadata = { namespace: anchor.metadata.name, name: hnc.hierarchyName };
  const consent = (allowCascadingDeletion: true | null) =>
    client.patch({ apiVersion, kind, metadata }, { spec: { allowCascadingDeletion } });
  await consent(true);
  try {
    await client.delete(anchor).catch(ignoring(NotFoundError));
  } catch (error) {
    await consent(null).catch(ignoring(ApiError));
    throw error;
  }
}

function holderOf({ metadata: { annotations, finalizers = [] } }: SubnamespaceAnchor) {
  const own: string[] = [hnc.finalizers.anchor, hnc.finalizers.newAnchor];
  if (finalizers.some((it) => own.includes(it))) return annotations?.[anchorAnnotations.heldBy];
  return `its anchor has the finalizer ${finalizers.join(', ')}`;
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

// The command loads only this module, and only when it runs.
export { expiryOf } from 'coppice/tenancy';
