import { createTelemetry } from 'coppice/telemetry';
import { expect, test } from 'vitest';
import { KnownCopies } from './known-copies.ts';
import { LeaseWatch } from './lease-watch.ts';

const lease = ({ uid = 'first', holderIdentity = 'this', leaseTransitions = 0 } = {}) => ({
  metadata: { uid },
  spec: { holderIdentity, leaseTransitions },
});

test.for([
  ['the same holder throughout', {}, []],
  ['another holder', { holderIdentity: 'another' }, undefined],
  ['a term that the watch skipped', { leaseTransitions: 2 }, undefined],
  ['a Lease that was made again', { uid: 'second' }, undefined],
])('what a new term knows of the copies after %s', ([, change, copies]) => {
  const [kind, namespace] = [{ name: 'roles' }, { metadata: { name: 'leaf' } }];
  const known = new KnownCopies(createTelemetry());
  let send;
  const cache = { watch: () => ({ addEventHandler: (handler) => (send = handler) }) };
  const watch = new LeaseWatch({ cache, namespace: 'home' }, known);
  {
    using _first = watch.during({ epoch: 1 });
    send({ type: 'add', object: lease(), version: '1' });
    known.open(namespace);
    known.set(kind, 'leaf', []);
  }
  using _second = watch.during({ epoch: 9 });
  send({ type: 'update', old: lease(), object: lease(change), version: '9' });
  known.open(namespace);
  expect(known.get(kind, 'leaf')).toEqual(copies);
});
