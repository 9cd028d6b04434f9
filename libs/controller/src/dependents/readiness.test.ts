import { expect, test } from 'vitest';
import { whyNotReady } from './readiness.ts';

const of =
  (apiVersion, kind) =>
  (spec, status, metadata = {}) => ({
    apiVersion,
    kind,
    metadata: { name: 'a', generation: 2, ...metadata },
    spec,
    status,
  });
const [deployment, set, daemons] = ['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) =>
  of('apps/v1', kind),
);
const [job, custom] = [of('batch/v1', 'Job'), of('example.com/v1', 'Thing')];
const seen = { observedGeneration: 2 };
const rolledOut = { ...seen, replicas: 3, updatedReplicas: 3, availableReplicas: 3 };
const rolling = { ...seen, readyReplicas: 3, currentRevision: 'a', updateRevision: 'b' };
const condition = (type, status, rest = {}) => ({ conditions: [{ type, status, ...rest }] });
const three = { replicas: 3 };

test.each([
  ['a Deployment that has rolled out', deployment(three, rolledOut)],
  ['a Deployment of no replicas', deployment({ replicas: 0 }, seen)],
  ['a StatefulSet', set(three, { ...seen, readyReplicas: 3 })],
  [
    'a StatefulSet, up to its partition',
    set(
      { ...three, updateStrategy: { rollingUpdate: { partition: 2 } } },
      { ...rolling, updatedReplicas: 1 },
    ),
  ],
  ['a DaemonSet with no nodes', daemons({}, { ...seen, desiredNumberScheduled: 0 })],
  ['a Job that has completed', job({}, condition('Complete', 'True'))],
  ['a Service', of('v1', 'Service')({ type: 'ClusterIP' }, {})],
  ['a CronJob', of('batch/v1', 'CronJob')({}, undefined)],
  ['a custom object', custom({}, condition('Ready', 'True'))],
])('%s is ready', (_, object) => {
  expect(whyNotReady(object, true)).toBeUndefined();
});

test.each([
  ['not seen its latest change', deployment(three, { ...rolledOut, observedGeneration: 1 })],
  ['1 of 3 replicas are up to date', deployment(three, { ...rolledOut, updatedReplicas: 1 })],
  ['1 old replicas', deployment(three, { ...rolledOut, replicas: 4 })],
  ['2 of 3 replicas are available', deployment(three, { ...rolledOut, availableReplicas: 2 })],
  ['being deleted', deployment(three, rolledOut, { deletionTimestamp: '2026-01-01T00:00:00Z' })],
  ['0 of 3 replicas are ready', set(three, seen)],
  ['0 of 3 replicas are up to date', set(three, rolling)],
  ['0 of 2 pods are up to date', daemons({}, { ...seen, desiredNumberScheduled: 2 })],
  ['Failed is True: Backoff', job({}, condition('Failed', 'True', { reason: 'Backoff' }))],
  ['not bound', of('v1', 'PersistentVolumeClaim')({}, { phase: 'Pending' })],
  ['no address', of('v1', 'Service')({ type: 'LoadBalancer' }, { loadBalancer: {} })],
  ['no Ready condition yet', custom({}, undefined)],
  ['Ready is False: Broken', custom({}, condition('Ready', 'False', { reason: 'Broken' }))],
  ['not seen its latest', custom({}, condition('Ready', 'True', { observedGeneration: 1 }))],
])('an object is not ready: %s', (why, object) => {
  expect(whyNotReady(object, true)).toContain(why);
});

test('a custom object whose kind has no status is ready at once', () => {
  expect(whyNotReady(custom({}, undefined), false)).toBeUndefined();
});

test.each([
  ['resource.k8s.io/v1', 'ResourceClaim', undefined],
  ['admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', undefined],
  ['apiregistration.k8s.io/v1', 'APIService', 'it has no Available condition yet'],
  ['snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'it has no Ready condition yet'],
])('only a custom kind waits for a Ready condition (%s %s)', (apiVersion, kind, why) => {
  expect(whyNotReady({ apiVersion, kind, metadata: { name: 'a' } }, true)).toBe(why);
});
