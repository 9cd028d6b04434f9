import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ByteBudget } from './byte-budget.ts';
import { sizeOf } from './size.ts';

/** A budget in which the tenant of `a1` is `a`, unless `moved` says otherwise. */
function open(limits) {
  const [parked, moved, accounts] = [[], {}, {}];
  const budget = new ByteBudget({ ...limits, tenantOf: (name) => moved[name] ?? name[0] });
  const grow = (namespace, bytes) => {
    const account = (accounts[namespace] ??= {
      namespace,
      bytes: 0,
      evict({ limit }) {
        parked.push(`${namespace} ${limit}`);
        budget.resize(account, 0);
      },
    });
    budget.resize(account, bytes);
    budget.enforce(account);
  };
  return { budget, grow, parked, moved };
}

test("a tenant's largest namespace is parked, and not the one that crossed the limit", () => {
  const { budget, grow, parked } = open({ tenantBytes: 100, totalBytes: 1000 });
  grow('a1', 90);
  grow('b1', 100);
  grow('a2', 10);
  expect(parked).toEqual([]);
  grow('a2', 11);
  expect(parked).toEqual(['a1 tenant']);
  expect(budget.roomFor('a1')).toBe(89);
});

test('when tenants within their budgets fill the cache, the one with the most is parked', () => {
  const { budget, grow, parked } = open({ tenantBytes: 100, totalBytes: 200 });
  grow('a1', 50);
  grow('a2', 40);
  grow('b1', 80);
  grow('c1', 30);
  expect(budget.roomFor('d1')).toBe(50);
  grow('d1', 1);
  expect(parked).toEqual(['a1 total']);
  expect(budget.roomFor('a1')).toBeLessThan(50);
});

test('a namespace that has moved does not count against its old tenant', () => {
  const { grow, parked, moved } = open({ tenantBytes: 100, totalBytes: 1000 });
  grow('a1', 90);
  moved.a1 = 'b';
  grow('a2', 90);
  expect(parked).toEqual([]);
});

test.for([0, -1, NaN])('a limit of %d is refused', (bytes) => {
  expect(() => open({ tenantBytes: bytes })).toThrow(/tenantBytes must be/);
  expect(() => open({ totalBytes: bytes })).toThrow(/totalBytes must be/);
});

test.for([
  ['text', `({ data: 'x'.repeat(4e6) })`],
  ['text with one wide character', `({ data: '€' + 'x'.repeat(4e6) })`],
  ['empty objects', 'Array.from({ length: 2e5 }, () => ({}))'],
  ['short keys', `Object.fromEntries(Array.from({ length: 1e5 }, (_, n) => ['k' + n, '']))`],
])('the estimate for %s is near what the heap shows', ([, source]) => {
  const make = `JSON.parse(JSON.stringify(${source}))`;
  const script = `
    const used = () => (gc(), gc(), process.memoryUsage().heapUsed);
    const before = used();
    globalThis.kept = (() => ${make})();
    console.log(used() - before);`;
  const measured = Number(execFileSync(process.execPath, ['--expose-gc', '-e', script]));
  const ratio = sizeOf(eval(make)) / measured;
  expect(ratio).toBeGreaterThan(0.6);
  expect(ratio).toBeLessThan(1.6);
});
