import { allNamespaces, Cache } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { createTelemetry } from 'coppice/telemetry';
import { sharedControlPlane } from 'coppice/testing';
import { expect, test } from 'vitest';
import { emptyLedger } from '../plan/ledger.ts';
import { Ledgers } from './ledgers.ts';

test('two replicas that race for 50 places fill each once, and a third finds them', async () => {
  const plane = await sharedControlPlane();
  const namespace = await plane.createNamespace();
  await using stack = new AsyncDisposableStack();
  async function replica() {
    const { client } = plane;
    const cache = stack.use(new Cache({ client, namespaces: allNamespaces }));
    const ledgers = new Ledgers({
      client,
      cache,
      namespace,
      telemetry: createTelemetry(),
    } as Runtime);
    await ledgers.start();
    return ledgers;
  }
  const replicas = [await replica(), await replica()];

  const take = (ledgers: Ledgers, id: string) =>
    ledgers
      .update('team', (ledger = emptyLedger) => {
        if (ledger.proposals.length >= 50) throw new Error('full');
        return { ...ledger, proposals: [...ledger.proposals, { id, isInForce: false }] };
      })
      .then(
        () => true,
        () => false,
      );
  const taken: string[] = [];
  const workers = Array.from({ length: 10 }, async (_, worker) => {
    for (let turn = 0; turn < 20; turn++) {
      const id = `${worker}-${turn}`;
      if (await take(replicas[worker % 2]!, id)) taken.push(id);
    }
  });
  await Promise.all(workers);

  const stored = (await replica()).get('team')?.proposals.map(({ id }) => id);
  expect(stored).toHaveLength(50);
  expect(stored).toEqual(expect.arrayContaining(taken));
  expect(new Set(stored).size).toBe(50);
});
