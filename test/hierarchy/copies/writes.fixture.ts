import { Event, Namespace } from 'coppice/kube';
import { admin, patch, sandbox, watcherUser } from '../cluster.fixture.ts';

/** The watcher's requests, each as `verb resource namespace/name`. */
export async function requests() {
  const events = await sandbox.plane.auditEvents({ user: watcherUser });
  return events.map(
    ({ verb, objectRef: it }) => `${verb} ${it?.resource} ${it?.namespace}/${it?.name}`,
  );
}

/** The verbs of the watcher's writes of one object, named as `resource namespace/name`. */
export const writesOf = async (object: string) =>
  (await requests())
    .filter((it) => it.endsWith(` ${object}`) && !/^(get|list|watch) /.test(it))
    .map((it) => it.split(' ')[0]);

/** The messages of the Events about an object. */
export const messagesOn = async (namespace: string, name: string) =>
  (await admin.list(Event, { namespace, fieldSelector: `involvedObject.name=${name}` })).items
    .map(({ message }) => message)
    .join('\n');

let touches = 0;

/** Has the watcher list a leaf's copies now. */
export const touch = (name: string) =>
  patch(Namespace, name, { metadata: { annotations: { touched: String(++touches) } } });

export const toAll = { annotations: { 'propagate.hnc.x-k8s.io/all': 'true' } };
