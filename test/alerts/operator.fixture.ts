// An operator that nobody scrapes, whose reconciles go wrong in a chosen way.
import { untilAborted } from '#base';
import { Operator } from 'coppice/controller';
import { channel } from 'coppice/sources';
import { minuteMs } from './prometheus.fixture.ts';

const tenants = ['acme', 'globex', 'initech'];

/** 60 keys, shared between the first `count` tenants. */
export const keysOf = (count) =>
  Array.from({ length: 60 }, (_, at) => ({ namespace: tenants[at % count], name: `key-${at}` }));

export const faults = {
  none() {},
  hangsUntilAborted: (_, { signal }) => untilAborted(signal),
  hangsForEver: () => new Promise(() => {}),
  fails: () => Promise.reject(new Error('the database refuses the password')),
  blocks: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  // Runs succeed until then, so only the deaths can raise an alert.
  crashes: () => void setTimeout(() => process.kill(process.pid, 'SIGKILL'), 1500),
};

/** Starts the operator, whose queue is `NAME.jobs`. It has the default time-out, scaled down. */
export async function startOperator(name, env, reconcile, keys = keysOf(3)) {
  const requests = channel();
  const running = await new Operator({ name, env, scope: tenants })
    .keyedController({
      name: 'jobs',
      timeoutMs: 2 * minuteMs,
      sources: [requests.source],
      keys: () => keys,
      reconcile,
    })
    .start();
  return Object.assign(running, { send: (key) => requests.send(key) });
}

if (import.meta.main) {
  const [name, fault] = process.argv.slice(2);
  await startOperator(name, process.env, faults[fault]);
  await new Promise(() => {});
}
