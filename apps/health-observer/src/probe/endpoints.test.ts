import { expect, test } from 'vitest';
import { endpointsOf, trimPod } from './endpoints.ts';

const service = (port) => ({
  metadata: { name: 'search' },
  spec: { selector: { app: 'search' }, ports: [{ port: 80, ...port }] },
});
const pod = (name, podIP, ready, metadata = {}) =>
  trimPod({
    metadata: { name, ...metadata },
    status: { podIP, conditions: [{ type: 'Ready', status: ready }] },
  });

test('ready Pods come first, by name, and those with no address of their own not at all', () => {
  const pods = [
    pod('a', '127.0.0.1', 'False'),
    pod('c', '127.0.0.3', 'True'),
    pod('b', '127.0.0.2', 'True'),
    pod('ending', '127.0.0.4', 'True', { deletionTimestamp: '2026-01-01T00:00:00Z' }),
    pod('unscheduled', undefined, 'False'),
  ];
  expect(endpointsOf(service({ targetPort: 8080 }), 80, () => pods)).toEqual(
    ['127.0.0.2', '127.0.0.3', '127.0.0.1'].map((host) => ({ host, port: 8080 })),
  );
});

test.each([
  [{ port: 81 }, 'the Service "search" has no TCP port 80'],
  [{ protocol: 'UDP' }, 'the Service "search" has no TCP port 80'],
  [{ targetPort: 'web' }, 'no Pod of the Service "search" has a port named web'],
])('the port %j is refused', (port, why) => {
  expect(() => endpointsOf(service(port), 80, () => [pod('a', '127.0.0.1', 'True')])).toThrow(why);
});
