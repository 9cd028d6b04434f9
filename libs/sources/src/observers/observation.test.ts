import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { countProbe, nothingObserved } from './observation.ts';
import { nextProbeTime } from './schedule.ts';
import { resolveSettings } from './settings.ts';

/** A letter is a success with that value, and `!` a failure. In the result, `?` is "too few probes". */
function statesAfter(probes, failureThreshold, successThreshold) {
  let counted = nothingObserved;
  return probes.replace(/./g, (probe) => {
    const outcome = probe === '!' ? { failure: '!' } : { value: probe };
    counted = countProbe(counted, outcome, { failureThreshold, successThreshold });
    return counted.observation.value ?? counted.observation.failure ?? '?';
  });
}

test.each([
  ['aab!b', 1, 1, 'aab!b'],
  ['a!!a!!!a', 3, 1, 'aaaaaa!a'],
  ['!!!', 3, 1, '??!'],
  ['aa!a!aab', 1, 2, '?a!!!!ab'],
])('%s with thresholds %i and %i gives %s', (probes, failures, successes, states) => {
  expect(statesAfter(probes, failures, successes)).toBe(states);
});

test('a steady target, healthy or not, leaves nothing to store', () => {
  const thresholds = { failureThreshold: 1, successThreshold: 1 };
  const healthy = countProbe(nothingObserved, { value: { leader: 'a' } }, thresholds);
  expect(countProbe(healthy, { value: { leader: 'a' } }, thresholds)).toBe(healthy);
  const failing = countProbe(healthy, { failure: 'refused' }, thresholds);
  expect(countProbe(failing, { failure: 'reset' }, thresholds)).toBe(failing);
});

test('probes are due exactly an interval apart, even if one is made a little early or late', async () => {
  const interval = fc.integer({ min: 100, max: 3_600_000 });
  const error = fc.integer({ min: -45, max: 45 });
  await fc.assert(
    fc.property(fc.uuid(), interval, error, (uid, intervalMs, percent) => {
      const dueAt = nextProbeTime(uid, intervalMs, 1.8e12);
      expect(nextProbeTime(uid, intervalMs, dueAt + (intervalMs * percent) / 100)).toBe(
        dueAt + intervalMs,
      );
    }),
    { seed: 1 },
  );
});

test('targets that start together are spread over the interval', async () => {
  const uids = await fc.sample(fc.uuid(), { seed: 1, numRuns: 5_000 });
  const bySecond = Map.groupBy(uids, (uid) => Math.floor(nextProbeTime(uid, 10_000, 0) / 1000));
  expect(bySecond.size).toBe(10);
  for (const { length } of bySecond.values()) expect(length).toBeLessThan(600);
});

test.each([
  [undefined, 10_000, 0],
  ['1m30s', 90_000, 0],
  ['0s', 1_000, 0],
  ['30', 10_000, 1],
  ['-5s', 10_000, 1],
  ['soon', 10_000, 1],
])('the annotation %j gives an interval of %i ms', (text, intervalMs, warnings) => {
  const metadata = { name: 'a', annotations: { 'coppice.dev/observe-interval': text } };
  const warned = [];
  const log = { warn: (fields) => warned.push(fields) };
  expect(resolveSettings({ metadata }, {}, log)).toMatchObject({ intervalMs });
  expect(warned).toHaveLength(warnings);
});

test('an impossible setting is refused by name', () => {
  expect(() => resolveSettings({ metadata: { name: 'a' } }, { timeoutMs: NaN })).toThrow(
    'cannot observe a: timeoutMs must be at least 1',
  );
});
