import {
  conditions,
  ConfigMap,
  crdOf,
  defineKind,
  Event,
  ForbiddenError,
  Secret,
} from 'coppice/kube';
import { envScope } from 'coppice/sources';
import { createLogger } from 'coppice/telemetry';
import { sharedControlPlane, until } from 'coppice/testing';
import { test, type ExpectStatic } from 'vitest';
import { z } from 'zod';
import { Operator } from '../operator/operator.ts';
import { rbacOf, type Access, type Install } from './render.ts';

const plane = await sharedControlPlane();
const admin = plane.client;

/** Each test has a kind of its own, or the cluster-wide operator would take the others' objects. */
async function install(mode: string, scope: 'Namespaced' | 'Cluster' = 'Namespaced') {
  const Note = defineKind({
    group: `${mode.toLowerCase()}.rbac.test.coppice.dev`,
    version: 'v1',
    kind: 'Note',
    plural: 'notes',
    scope,
    spec: z.object({ text: z.string() }),
    status: z.object({ conditions }),
  });
  await admin.apply(crdOf(Note));
  await until('the CRD', () => admin.list(Note));
  const create = (role: string) => plane.createNamespace(`rbac-${role}`);
  return { Note, own: await create('own'), a: await create('a'), b: await create('b') };
}
type Note = Awaited<ReturnType<typeof install>>['Note'];

/** Runs an operator that uses all that the library offers, under nothing but the rendered rights. */
async function operate(Note: Note, access: Access, where: Install, WATCH_NAMESPACE: string) {
  for (const object of rbacOf(access, where)) await admin.apply(object);
  const { kubeconfig } = await plane.serviceAccount(where.namespace, access.name);
  const led = Promise.withResolvers<void>();
  const running = await new Operator({
    name: access.name,
    scope: envScope(),
    env: { KUBECONFIG: kubeconfig, METRICS_ADDRESS: 'off', WATCH_NAMESPACE },
    telemetry: { log: createLogger({ level: 'silent' }) },
  })
    .controller(Note, {
      owns: [ConfigMap],
      finalizer: {
        name: 'test.coppice.dev/notes',
        async finalize({ metadata: { name, namespace = WATCH_NAMESPACE } }, { client }) {
          const copy = await client.find(ConfigMap, { namespace, name });
          if (copy) await client.delete(copy);
        },
      },
      async reconcile(note, { client, setCondition, event }) {
        const { name, namespace = WATCH_NAMESPACE } = note.metadata;
        await client.apply(
          { ...ConfigMap, metadata: { namespace, name }, data: note.spec },
          { owner: note },
        );
        setCondition({ type: 'Ready', status: true, reason: 'Copied' });
        event({ reason: 'Copied', message: 'copied' });
      },
    })
    .leaderTask('task', (_, { signal }) => {
      led.resolve();
      return new Promise((resolve) => signal.addEventListener('abort', () => resolve()));
    })
    .start();
  await led.promise;
  return running;
}

async function exercise(expect: ExpectStatic, Note: Note, namespace: string) {
  const { apiVersion, kind } = Note;
  const isNamespaced = Note.definition.scope === 'Namespaced';
  const metadata = { name: 'note', ...(isNamespaced && { namespace }) };
  const note = await admin.create({ apiVersion, kind, metadata, spec: { text: 'hello' } });
  const copy = () => admin.find(ConfigMap, { namespace, name: 'note' });
  await expect
    .poll(() => admin.get(Note, metadata))
    .toMatchObject({
      metadata: { finalizers: ['test.coppice.dev/notes'] },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    });
  await admin.delete({ ...ConfigMap, metadata: { namespace, name: 'note' } });
  await expect.poll(copy).toMatchObject({ data: { text: 'hello' } });
  const events = {
    namespace: isNamespaced ? namespace : 'default',
    fieldSelector: `involvedObject.apiVersion=${apiVersion}`,
  };
  await expect
    .poll(async () => (await admin.list(Event, events)).items[0]?.count ?? 0)
    .toBeGreaterThan(1);
  await admin.delete(note);
  await expect.poll(() => admin.find(Note, metadata)).toBeUndefined();
}

test.concurrent.for([
  'OwnNamespace',
  'SingleNamespace',
  'MultiNamespace',
  'AllNamespaces',
] as const)(
  'an operator works under the rights for %s, and has no others',
  async (mode, { expect }) => {
    const { Note, own, a, b } = await install(mode);
    const watched = {
      OwnNamespace: [own],
      SingleNamespace: [a],
      MultiNamespace: [a, b],
      AllNamespaces: [own, a, b],
    }[mode];
    const access = { name: 'notes', controls: [Note], owns: [ConfigMap] };
    const where = { mode, namespace: own, target: a, targets: [a, b] };
    await using running = await operate(
      Note,
      access,
      where,
      mode === 'AllNamespaces' ? '' : watched.join(),
    );
    await Promise.all(watched.map((namespace) => exercise(expect, Note, namespace)));
    await expect.poll(running.problem).toBeUndefined();

    const { client } = running;
    await expect(client.list(Secret, { namespace: own })).rejects.toThrow(ForbiddenError);
    if (mode === 'AllNamespaces') return;
    for (const namespace of [undefined, own, a, b].filter(
      (name) => !watched.includes(name ?? ''),
    )) {
      await expect(client.list(Note, { namespace })).rejects.toThrow(ForbiddenError);
      await expect(client.list(ConfigMap, { namespace })).rejects.toThrow(ForbiddenError);
    }
  },
);

test.concurrent(
  'an operator of a cluster-scoped kind gets that kind alone cluster-wide',
  async ({ expect }) => {
    const { Note, own } = await install('cluster', 'Cluster');
    const access = { name: 'notes', owns: [ConfigMap], cluster: { controls: [Note] } };
    await using running = await operate(
      Note,
      access,
      { mode: 'OwnNamespace', namespace: own },
      own,
    );
    await exercise(expect, Note, own);
    await expect(running.client.list(ConfigMap)).rejects.toThrow(ForbiddenError);
  },
);
