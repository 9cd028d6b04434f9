import { systemClock } from '#base';
import { expect, test } from 'vitest';
import { QuotaTracker } from './quota.ts';
import { defaultSettings } from '../settings.ts';

function setUp(unsyncedStreams = []) {
  const disposable = { [Symbol.dispose]() {} };
  const [timers, handlers] = [[], []];
  const informer = {
    ...disposable,
    unsyncedStreams: () => unsyncedStreams,
    addEventHandler: (it) => handlers.push(it),
  };
  const runtime = {
    cache: { watch: () => informer },
    onScopeChange: () => disposable,
    tenantOf: (namespace) => namespace[0],
    telemetry: { clock: { ...systemClock, after: (_, fire) => (timers.push(fire), () => {}) } },
  };
  const quota = new QuotaTracker(runtime, { addNamespace() {}, removeNamespace() {} });
  quota.setSettings({ ...defaultSettings, maxChecksPerTenant: 2 });
  const add = (namespace, name) => {
    const object = { metadata: { namespace, name } };
    handlers[0]({ type: 'add', object });
    return object;
  };
  return { quota, timers, add };
}

test('a flood is ranked once, and only its own tenant waits for that', async () => {
  const { quota, timers, add } = setUp();
  const answers = [...'wxyz'].map((name) => quota.isOverQuota(add('a1', name)));
  expect(await quota.isOverQuota(add('b1', 'w'))).toBe(false);
  expect(timers).toHaveLength(1);
  timers[0]();
  expect(await Promise.all(answers)).toEqual([false, false, true, true]);
});

test("a tenant's count is incomplete while one of its namespaces is being listed", () => {
  const { quota } = setUp([
    { namespace: 'a2', state: 'syncing' },
    { namespace: 'b2', state: 'forbidden' },
  ]);
  expect([quota.isListing('a'), quota.isListing('b')]).toEqual([true, false]);
});
