import { createTelemetry } from 'coppice/telemetry';
import { expect, test } from 'vitest';
import { EventRecorder, Namespace } from './index.ts';

test("objects with no uid do not use up one another's Events", async () => {
  const written = [];
  const client = { create: (event) => Promise.resolve(written.push(event.metadata.namespace)) };
  {
    await using events = new EventRecorder(client, 'test', createTelemetry());
    for (const name of [...Array(100).fill('noisy'), 'quiet'])
      events.record(
        { ...Namespace, metadata: { namespace: name, name } },
        { reason: 'Tested', message: '' },
      );
  }
  expect(written.sort()).toEqual([...Array(25).fill('noisy'), 'quiet']);
});
