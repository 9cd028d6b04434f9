import { expect, test } from 'vitest';
import { planStatus, reportOf } from './status.ts';

const healthy = reportOf({ value: { leader: 'a' } });
const failing = reportOf({ failure: 'HTTP 503' });
const pending = reportOf({});
const refused = { health: 'Unknown', reason: 'TooManyChecks', message: 'a tenant may have 1' };

function checkWith(report) {
  if (!report) return {};
  const { health, observed, reason, message } = report;
  return { status: { health, observed, conditions: [{ type: 'Healthy', reason, message }] } };
}

test.each([
  ['a new check with too few probes', undefined, pending],
  ['a known check whose state was lost', healthy, pending],
  ['the same fields', healthy, healthy],
  ['another failure', failing, reportOf({ failure: 'HTTP 500' })],
  ['the same limit', refused, refused],
])('nothing is written for %s', (_, before, now) => {
  expect(planStatus(checkWith(before), now)).toBeUndefined();
});

test.each([
  ['a first success', undefined, healthy, 'Healthy'],
  ['a changed field', healthy, reportOf({ value: { leader: 'b' } }), 'FieldChanged'],
  ['a failure', healthy, failing, 'Unhealthy'],
  ['a changed limit', refused, { ...refused, message: 'a tenant may have 2' }, 'TooManyChecks'],
  ['a check that is within the limits again', refused, pending, undefined],
])('the status is written for %s', (_, before, now, eventReason) => {
  const { status, condition, event } = planStatus(checkWith(before), now);
  expect(status).toEqual({ health: now.health, observed: now.observed });
  expect([condition.reason, event?.reason]).toEqual([now.reason, eventReason]);
});
