import { expect, test } from 'vitest';
import { withCondition } from './condition.ts';

test('the transition time moves with the status alone, and other conditions stay', () => {
  const at = (year) => new Date(`${year}-01-01T00:00:00Z`);
  const other = withCondition([], { type: 'Other', status: 'Unknown', reason: 'New' }, at(2000));
  const failed = withCondition(other, { type: 'Ready', status: false, reason: 'A' }, at(2001));
  const again = withCondition(failed, { type: 'Ready', status: 'False', reason: 'B' }, at(2002));
  const ready = withCondition(again, { type: 'Ready', status: true, reason: 'C' }, at(2003));
  expect(again).toMatchObject([
    other[0],
    { reason: 'B', lastTransitionTime: '2001-01-01T00:00:00Z' },
  ]);
  expect(ready).toMatchObject([
    other[0],
    { status: 'True', lastTransitionTime: '2003-01-01T00:00:00Z' },
  ]);
});
