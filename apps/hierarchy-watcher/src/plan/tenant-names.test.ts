import { expect, test } from 'vitest';
import { anchor, depth, forestOf } from './forest.fixture.ts';
import {
  alternativesTo,
  laterTenantRefusal,
  nameRefusal,
  strangersUnderPrefix,
} from './tenant-names.ts';

const sketches = {
  root: {},
  team: { sub: 'root' },
  'team-a': { sub: 'root', createdAt: '2026-02-01T00:00:00Z' },
  shop: { sub: 'root' },
  'shop-dev': { sub: 'shop' },
  'next-one': { sub: 'shop' },
  adopted: {},
  lost: { sub: 'gone', labels: { [depth('gone')]: '1', [depth('root')]: '2' } },
  'x-outside': {},
};

test.each([
  ['reserved', 'shop', 'shop-ci', undefined],
  ['reserved', 'shop', 'anything', undefined],
  ['reserved', 'shop', 'teamwork', undefined],
  ['reserved', 'shop', 'root-x', undefined],
  ['reserved', 'shop', 'x-outside-1', undefined],
  ['reserved', 'team', 'next-one-more', undefined],
  ['reserved', 'team', 'team-ab', undefined],
  ['reserved', 'team-a', 'team-a-dev', undefined],
  ['reserved', 'shop-dev', 'team-x', 'the tenant "team"'],
  ['reserved', 'shop', 'adopted-x', 'the tenant "adopted"'],
  ['reserved', 'team', 'team-a-dev', 'the tenant "team-a"'],
  ['reserved', 'team-a', 'team-b', 'the tenant "team"'],
  ['reserved', 'root', 'shop-x', 'the tenant "shop"'],
  ['required', 'root', 'fresh', undefined],
  ['required', 'shop-dev', 'shop-x', undefined],
  ['required', 'lost', 'gone-x', undefined],
  ['required', 'shop', 'shopping', 'must begin with "shop-"'],
  ['required', 'team', 'team-a-dev', 'the tenant "team-a"'],
  ['none', 'shop', 'team-x', undefined],
])('with prefixes %s, a child of %s named %s', (tenantPrefix, parent, name, why) => {
  const refusal = nameRefusal(forestOf(sketches, { tenantPrefix }), parent, name);
  expect(refusal?.why).toEqual(why && expect.stringContaining(why));
});

test.each([
  [{}, 'team-x', 'shop-x'],
  [{ tenantPrefix: 'required' }, 'a'.repeat(63), `shop-${'a'.repeat(58)}`],
  [{ namePattern: '[a-z]+-[a-z]+-(dev|ci)' }, 'web', 'shop-web-dev'],
  [{ namePattern: 'ns-.*' }, 'web', 'ns-shop-web'],
  [{ namePattern: 'shop-.{1,3}\\d' }, 'shop-web', 'shop-web2'],
])('under %j, the refused name %s has the alternative %s', (settings, name, expected) => {
  const forest = forestOf(sketches, settings);
  expect(nameRefusal(forest, 'shop', name)).toBeDefined();
  const allowed = [...alternativesTo(forest, 'shop', name)].filter(
    (it) => !nameRefusal(forest, 'shop', it),
  );
  expect(allowed[0]).toBe(expected);
});

test('an anchor that has waited since before a tenant came does not get its name', () => {
  const refusalFrom = (creationTimestamp: string) => {
    const { metadata, ...rest } = anchor('shop', 'team-a-dev');
    const waiting = { ...rest, metadata: { ...metadata, creationTimestamp } };
    return laterTenantRefusal(forestOf(sketches), waiting);
  };
  expect(refusalFrom('2026-01-01T00:00:00Z')).toContain('the tenant "team-a"');
  expect(refusalFrom('2026-03-01T00:00:00Z')).toBeUndefined();
});

test("a new tenant's prefix may be in use, but not by a tenant with a longer one", () => {
  const forest = forestOf({
    ...sketches,
    'next-b': { sub: 'root' },
    'next-b-1': { sub: 'next-b' },
  });
  expect(strangersUnderPrefix(forest, 'next')).toEqual(['next-one']);
});
