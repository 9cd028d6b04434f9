import type { ReconcileContext } from 'coppice/controller';
import {
  controllerOf,
  groupOf,
  messageOf,
  UnknownKindError,
  wasMadeFor,
  type KubeObject,
} from 'coppice/kube';
import type { Bundle, Entry } from './bundle.ts';

const entryOf = ({ apiVersion, kind, metadata: { name } }: KubeObject): Entry => ({
  apiVersion,
  kind,
  name,
});
const idOf = ({ apiVersion, kind, name }: Entry) => `${groupOf(apiVersion)}/${kind}/${name}`;

/** Applies a Bundle's objects, and deletes those that it made and no longer lists. */
export async function reconcile(bundle: Bundle, context: ReconcileContext<Bundle>): Promise<void> {
  const { client, watchOwned, setStatus, setCondition } = context;
  const { namespace, uid } = bundle.metadata;

  const made = new Map(bundle.status?.objects?.map((entry) => [idOf(entry), entry]));
  const isOurs = (object: KubeObject) => {
    const owner = controllerOf(object); // One that has lost its owner is known by its uid.
    return owner ? owner.uid === uid : object.metadata.uid === made.get(idOf(entryOf(object)))?.uid;
  };
  const problems: string[] = []; // One bad object does not delay the others.
  const note =
    ({ kind, name }: Entry) =>
    (error: unknown) =>
      void problems.push(`${kind} ${name}: ${messageOf(error)}`);

  async function apply(manifest: KubeObject, entry: Entry) {
    await watchOwned(manifest); // From now on, a change to such an object brings us back here.
    const existing = await client.find(manifest, { namespace, name: entry.name }); // From the cache.
    const adopt = existing !== undefined && isOurs(existing);
    if (existing && !adopt && !wasMadeFor(existing, bundle))
      throw new Error('it exists, and belongs to something else');
    if (!made.has(idOf(entry))) {
      // Written down first, so that it can be pruned even if this process dies in a moment.
      const objects = [...made.set(idOf(entry), entry).values()];
      await client.patch(
        bundle,
        { metadata: { uid }, status: { objects } },
        { subresource: 'status' },
      );
    }
    // The uid keeps the adoption to the very object that was found to be ours.
    const metadata = { ...manifest.metadata, uid: existing?.metadata.uid };
    const applied = await client.apply({ ...manifest, metadata }, { owner: bundle, adopt });
    made.set(idOf(entry), { ...entry, uid: applied.metadata.uid });
  }

  async function prune(entry: Entry) {
    try {
      const existing = await client.find(entry, { namespace, name: entry.name });
      if (existing && isOurs(existing)) await client.delete(existing);
    } catch (error) {
      if (!(error instanceof UnknownKindError)) throw error; // Or else it went with its CRD.
    }
    made.delete(idOf(entry));
  }

  const listed = new Set<string>();
  for (const manifest of bundle.spec.objects) {
    const entry = entryOf(manifest);
    if (listed.has(idOf(entry))) note(entry)('it is listed twice');
    else await apply(manifest, entry).catch(note(entry));
    listed.add(idOf(entry));
  }
  for (const [id, entry] of made) if (!listed.has(id)) await prune(entry).catch(note(entry));

  const ready = problems.length === 0;
  const message = ready ? `${listed.size} applied` : problems.join('; ');
  setStatus({ objects: [...made.values()] });
  setCondition({
    type: 'Ready',
    status: ready,
    reason: ready ? 'Applied' : 'ApplyFailed',
    message,
  });
  if (!ready) throw new Error(message); // It is retried with backoff; status is written either way.
}
