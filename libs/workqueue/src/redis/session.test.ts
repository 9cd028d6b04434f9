import { expect, test, vi } from 'vitest';
import { observed } from '../rig.fixture.ts';
import { Session, type SessionOptions } from './session.ts';

type Ops = { op: { input: object; reply: object } };

// A failover that falls between two calls in flight cannot be arranged on a real cluster.
test.each([
  [2, 0],
  [1, 1],
])('a third call that finds call %d stored shows %d losses', async (stored, losses) => {
  const replies = [0, 1, stored].map((previousCall) => ({ previousCall }));
  const onLoss = vi.fn();
  const session = new Session({
    redis: { problem: () => undefined },
    script: { run: async () => replies.shift() },
    log: observed().telemetry.log,
    onLoss,
  } as unknown as SessionOptions<Ops>);
  await session.call('op', {});
  await Promise.all([session.call('op', {}), session.call('op', {})]);
  expect(onLoss).toHaveBeenCalledTimes(losses);
});
