import { systemClock } from '#base';
import { expect, test } from 'vitest';
import { Census } from './census.ts';
import { defaultSettings } from './settings.ts';

function setUp(troubles = []) {
  const disposable = { [Symbol.dispose]() {} };
  const [timers, handlers] = [[], []];
  const informer = {
    ...disposable,
    troubles: () => troubles,
    addEventHandler: (it) => handlers.push(it),
  };
  const runtime = {
    cache: { watch: () => informer },
    onScopeChange: () => disposable,
    tenantOf: (namespace) => namespace[0],
    telemetry: { clock: { ...systemClock, after: (_, fire) => (timers.push(fire), () => {}) } },
  };
  const census = new Census(runtime, { occupied() {}, vacated() {}, reconsider() {} });
  census.setSettings({ ...defaultSettings, maxChecksPerTenant: 2 });
  const add = (namespace, name) => {
    const object = { metadata: { namespace, name } };
    handlers[0]({ type: 'add', object });
    return object;
  };
  return { census, timers, add };
}

test('a flood is ranked once, and only its own tenant waits for that', async () => {
  const { census, timers, add } = setUp();
  const answers = [...'wxyz'].map((name) => census.isOverQuota(add('a1', name)));
  expect(await census.isOverQuota(add('b1', 'w'))).toBe(false);
  expect(timers).toHaveLength(1);
  timers[0]();
  expect(await Promise.all(answers)).toEqual([false, false, true, true]);
});

test("a tenant's count is incomplete while one of its namespaces is being listed", () => {
  const { census } = setUp([
    { namespace: 'a2', state: 'syncing' },
    { namespace: 'b2', state: 'forbidden' },
  ]);
  expect([census.isCounting('a'), census.isCounting('b')]).toEqual([true, false]);
});
