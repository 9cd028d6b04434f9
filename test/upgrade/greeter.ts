// The operator that a release's `coppice init greeter` wrote. Its queue is the one that is paused.
import assert from 'node:assert/strict';
import { globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ConfigMap } from 'coppice/kube';
import { until } from 'coppice/testing';

export const Greeting = { apiVersion: 'greeter.example.com/v1', kind: 'Greeting' };
const queue = 'greeter.greeting';
const namespaces = ['north', 'south-dev'];

/**
 * Writes the scaffold of the checkout `release` into `dir`, with the checkout `library` as its copy
 * of Coppice. Gives the command line that runs it.
 */
export function buildGreeter({ release, library, dir }) {
  const scaffold = path.join(release, 'apps/cli/scaffold');
  for (const file of globSync('{package.json.template,{src,deploy}/*}', { cwd: scaffold })) {
    const target = path.join(dir, file.replace(/\.template$/, ''));
    const template = readFileSync(path.join(scaffold, file), 'utf8');
    mkdirSync(path.dirname(target), { recursive: true });
    writeFileSync(target, template.replaceAll('__NAME__', 'greeter'));
  }
  mkdirSync(path.join(dir, 'node_modules'));
  symlinkSync(library, path.join(dir, 'node_modules/coppice'));
  symlinkSync(path.join(library, 'node_modules/zod'), path.join(dir, 'node_modules/zod'));
  return [process.execPath, '--conditions=coppice-source', path.join(dir, 'src/main.ts')];
}

async function greet(client, who) {
  for (const namespace of namespaces)
    await client.apply({ ...Greeting, metadata: { namespace, name: 'hello' }, spec: { who } });
}

async function assertGreeted(client, who) {
  for (const namespace of namespaces) {
    const { data } = await client.get(ConfigMap, { namespace, name: 'greeting-hello' });
    assert.equal(data.message, `Hello, ${who}!`);
  }
  return true;
}

/** Has the greeter reconcile its Greetings, then pauses its queue and changes them. */
export async function pauseWithWaitingKeys({ plane: { client }, queues }, checkout) {
  await greet(client, 'before');
  await until('the Greetings', () => assertGreeted(client, 'before'));
  await queues(checkout, 'pause', queue);
  await greet(client, 'after');
  await until('the keys to wait', async () => {
    const { paused, depth } = await queues(checkout, 'show', queue);
    return paused && depth === namespaces.length;
  });
}

/** Throws unless the queue is listed once, is paused with its keys waiting, and has run none. */
export async function assertStillPaused({ plane: { client }, queues }, checkout) {
  const listed = await until('the keys to wait', async () => {
    const listed = (await queues(checkout)).items.filter(({ name }) => name === queue);
    return listed.some(({ paused, depth }) => !paused || depth === namespaces.length) && listed;
  });
  assert.deepEqual(
    listed.map(({ paused }) => paused),
    [true],
  );
  await assertGreeted(client, 'before');
}

/** Resumes the queue, and waits until its keys have run. */
export async function resume({ plane: { client }, queues }, checkout) {
  await queues(checkout, 'resume', queue);
  await until('the Greetings', () => assertGreeted(client, 'after'));
}
