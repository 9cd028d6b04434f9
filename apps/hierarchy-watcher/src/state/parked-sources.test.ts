import { systemClock, untilAborted } from '#base';
import { createTelemetry } from 'coppice/telemetry';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { ParkedSources } from './parked-sources.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Parks a namespace whose watch stays open, and whose whole list is `listEach`. */
async function park(listEach) {
  const client = {
    listEach,
    list: async () => ({ resourceVersion: '1' }),
    async *watch(_, { onOpen, signal }) {
      onOpen();
      await untilAborted(signal);
      signal.throwIfAborted();
      yield { type: 'BOOKMARK' };
    },
  };
  const [report, stopWaiting] = [vi.fn(), vi.fn()];
  const telemetry = createTelemetry({ clock: systemClock });
  const sources = new ParkedSources(
    { client, telemetry, signal: new AbortController().signal },
    { resource: {}, isParked: () => true, report, reader: { visit: vi.fn(), stopWaiting } },
  );
  onTestFinished(() => sources[Symbol.dispose]());
  sources.recheck('flood');
  await vi.advanceTimersByTimeAsync(0);
  return { report, stopWaiting };
}

test('a list that never ends holds up no revocation, and other tenants only for a while', async () => {
  const { report, stopWaiting } = await park(() => new Promise(() => undefined));
  expect(report).toHaveBeenCalledWith('flood');
  expect(stopWaiting).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(stopWaiting).toHaveBeenCalledWith('flood');
});

test('a list that fails is tried again before the wait ends', async () => {
  const listEach = vi.fn().mockRejectedValueOnce(new Error('refused')).mockResolvedValue({});
  const { stopWaiting } = await park(listEach);
  expect(stopWaiting).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(2000);
  expect(listEach).toHaveBeenCalledTimes(2);
  expect(stopWaiting).toHaveBeenCalledWith('flood');
});
