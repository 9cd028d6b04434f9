import type { ReconcileContext } from 'coppice/controller';
import { groupOf, messageOf, type KubeObject } from 'coppice/kube';
import type { Bundle, Entry } from './bundle.ts';
import { deleteIfUnmarked } from './unmarked.ts';

const idOf = ({ apiVersion, kind }: Pick<Entry, 'apiVersion' | 'kind'>, name: string) =>
  `${groupOf(apiVersion)}/${kind}/${name}`;

/** Applies a Bundle's objects. Those that it no longer lists are pruned when this returns. */
export async function reconcile(bundle: Bundle, context: ReconcileContext<Bundle>): Promise<void> {
  const { child, client, setStatus, setCondition } = context;
  const made = bundle.status?.objects ?? [];
  // `kubectl replace` strips an object of its owner and its marks, but not of its uid.
  const adopt = ({ metadata }: KubeObject) => made.some(({ uid }) => uid === metadata.uid);

  const objects: Entry[] = [];
  const problems: string[] = []; // One bad object does not delay the others.
  for (const manifest of bundle.spec.objects) {
    const { apiVersion, kind } = manifest;
    const { name } = manifest.metadata;
    try {
      const { metadata } = await child(manifest, { adopt });
      objects.push({ apiVersion, kind, name, uid: metadata.uid });
    } catch (error) {
      objects.push(...made.filter((it) => it.kind === kind && it.name === name).slice(0, 1));
      problems.push(`${kind} ${name}: ${messageOf(error)}`);
    }
  }

  const listed = new Set(bundle.spec.objects.map((it) => idOf(it, it.metadata.name)));
  for (const entry of made.filter((it) => !listed.has(idOf(it, it.name)))) {
    if (problems.length === 0) {
      await deleteIfUnmarked(client, bundle, entry).catch((error: unknown) => {
        problems.push(`${entry.kind} ${entry.name}: ${messageOf(error)}`);
      });
    }
    if (problems.length > 0) objects.push(entry); // A run that fails prunes nothing.
  }

  const status = problems.length === 0;
  const message = status ? `${objects.length} applied` : problems.join('; ');
  setStatus({ objects });
  setCondition({ type: 'Ready', status, reason: status ? 'Applied' : 'ApplyFailed', message });
  if (!status) throw new Error(message); // It is retried with backoff; status is written either way.
}
