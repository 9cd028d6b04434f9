import { crdOf, defineKind } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { until } from 'coppice/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { admin, Chore, plane, read, setUp } from '../operator.fixture.ts';

const Ledger = defineKind({
  group: `plain.${Chore.group}`,
  version: 'v1',
  kind: 'Ledger',
  plural: 'ledgers',
  spec: z.object({ id: z.int64(), small: z.int64(), float: z.number(), any: z.unknown() }),
  status: z.object({ next: z.int64(), small: z.int64(), seen: z.unknown() }),
});
await admin.create(crdOf(Ledger));
await until('the CRD', () => admin.list(Ledger));

const id = 1234567890123456789n;
const spec = { id, small: 1, float: id, any: { range: [-(2n ** 63n), 2n ** 63n - 1n] } };
const ledger = (namespace) => ({
  apiVersion: Ledger.apiVersion,
  kind: Ledger.kind,
  metadata: { namespace, name: 'a' },
  spec,
});

test('no verb of the client changes an int64', async () => {
  const namespace = await plane.createNamespace('int64');
  const created = await admin.create(ledger(namespace));
  await admin.update(await read(created));
  await admin.apply(ledger(namespace));
  const { items, resourceVersion } = await admin.list(Ledger, { namespace });
  expect(items).toMatchObject([{ spec, metadata: { generation: 1 } }]);
  await admin.patch(created, { spec: { small: id + 1n } });
  await admin.patch(created, [{ op: 'replace', path: '/spec/id', value: id + 2n }], {
    type: 'json',
  });
  const events = admin.watch(Ledger, { namespace, resourceVersion })[Symbol.asyncIterator]();
  expect((await events.next()).value.object.spec).toEqual({ ...spec, small: id + 1n });
  await events.return();
  const fields = 'jsonpath={.spec.id} {.spec.small} {.spec.any.range}';
  expect(
    await plane.kubectl(['get', `ledgers.${Ledger.group}`, 'a', '-n', namespace, '-o', fields]),
  ).toBe(`${id + 2n} ${id + 1n} [-9223372036854775808,9223372036854775807]`);
});

test('a reconciler gets an int64 exactly, can log it, and writes it to status once', async () => {
  await using it = await setUp();
  const object = await admin.create(ledger(it.namespace));
  const lines = [];
  const log = createLogger({ destination: { write: (line) => lines.push(line) } });
  const reconcile = (current, context) => {
    context.setStatus({
      next: current.spec.id + 1n,
      small: current.spec.small,
      seen: current.spec,
    });
    context.log.info({ spec: current.spec }, 'reconciled');
    return { requeueAfterMs: 10 };
  };
  await it.start((operator) => operator.controller(Ledger, { reconcile }), { telemetry: { log } });
  const runs = () => lines.filter((line) => line.includes(`"id":${id},`));
  await expect.poll(() => runs().length).toBeGreaterThan(4);
  expect((await read(object)).status).toEqual({ next: id + 1n, small: 1, seen: spec });
  const requests = await plane.auditEvents({ user: it.account.username });
  expect(requests.filter(({ verb }) => verb === 'patch')).toHaveLength(1);
});
