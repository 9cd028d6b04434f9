import { anchorAnnotations } from 'coppice/tenancy';
import { expect, test } from 'vitest';
import { planExpiry } from './expiry.ts';
import { anchor, forestOf } from './forest.fixture.ts';

const now = Date.parse('2026-06-01T12:00:00Z');
const hour = 3_600_000;

function plan(text: string, more = {}) {
  const forest = forestOf({ root: {}, top: { sub: 'root' }, it: { sub: 'top' }, ...more });
  const { metadata, ...rest } = anchor('top', 'it');
  const annotations = { [anchorAnnotations.expiresAt]: text };
  const creationTimestamp = '2026-06-01T00:00:00Z';
  const expiring = { ...rest, metadata: { ...metadata, annotations, creationTimestamp } };
  const { warning, ...result } = planExpiry(forest, expiring, now);
  return { ...result, reason: warning?.reason };
}

test.each([
  ['2026-06-01T15:00:00Z', { nextInMs: 2 * hour }],
  ['9999-12-31T23:59:59Z', { nextInMs: Date.parse('9999-12-31T22:59:59Z') - now }],
  ['2026-06-01T14:30:00+02:00', { reason: 'Expiring', nextInMs: hour / 2 }],
  ['2026-06-01T12:00:00.000Z', { reason: 'Expiring', isDue: true }],
  ['2026-05-31T23:59:59Z', { reason: 'ExpiryIgnored' }],
  ['0001-01-01T00:00:00Z', { reason: 'ExpiryIgnored' }],
])('an expiry at %s', (text, expected) => {
  expect(plan(text)).toEqual(expected);
});

test.each(['', '0', '48h', 'never', '2026-06-01', '2026-06-01T06:00:00', '2026-05-32T06:00:00Z'])(
  '%j is no time, and deletes nothing',
  (text) => {
    expect(plan(text)).toEqual({ reason: 'ExpiryIgnored' });
  },
);

test('an expiry needs consent to cascade, and orphans no full namespace', () => {
  const due = '2026-06-01T06:00:00Z';
  const consent = { it: { sub: 'top', spec: { allowCascadingDeletion: true } } };
  const kept = { reason: 'CannotDeleteNamespace' };
  expect(plan(due, { child: { sub: 'it' } })).toEqual(kept);
  expect(plan(due, { ...consent, child: { sub: 'it' } })).toMatchObject({ isDue: true });
  expect(plan(due, { ...consent, child: { parent: 'it' } })).toEqual(kept);
});
