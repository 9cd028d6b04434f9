import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { hour, type ParkedRun, type Rig } from './rig.fixture.ts';

type Lane = 'normal' | 'low';
type Numbers = Record<string, number>;

const greatest = (...all: Numbers[]): Numbers =>
  Object.fromEntries(all.flatMap((one) => Object.entries(one)).sort((a, b) => a[1] - b[1]));
const asText = (versions: Numbers) =>
  Object.fromEntries(Object.entries(versions).map(([stream, n]) => [stream, String(n)]));

const versions = fc.dictionary(fc.constantFrom('x', 'y'), fc.integer({ min: 1, max: 120 }));
const add = fc.record({
  key: fc.constantFrom('k1', 'k2', 'k3', 'k4', 'k5', 'k6', 'k7', 'k8', 'k9'),
  tenant: fc.constantFrom('a', 'a', 'a', 'b', 'c'),
  priority: fc.constantFrom<Lane>('normal', 'normal', 'low'),
  delayed: fc.constantFrom(false, false, false, true),
  event: fc.constantFrom(undefined, undefined, 'e1', 'e2'),
  replica: fc.nat(1),
  versions,
});
const end = fc.record({
  which: fc.nat(5),
  how: fc.constantFrom('succeed', 'succeed', 'fail', 'requeue'),
  wrote: versions,
});
type Value<A> = A extends fc.Arbitrary<infer T> ? T : never;

/** The guarantees, written for clarity. Timers are an hour long, so none fires. */
class Model {
  readonly keys = new Map<string, ReturnType<typeof newKey>>();
  readonly running: { run: ParkedRun; versions: Numbers }[] = [];
  readonly slots: number;
  /** Ready keys, in the order in which they took their places. */
  ready: string[] = [];
  /** Normal starts since the last low one: in all, and by tenant. */
  passedOver = 0;
  readonly passed = new Map<string, number>();

  constructor(slots: number) {
    this.slots = slots;
  }

  add({ key, tenant, priority, delayed, event, versions }: Value<typeof add>) {
    const state = this.keys.get(key) ?? newKey();
    this.keys.set(key, state);
    if (event && state.events.has(event)) return;
    state.events.add(event);
    const before = `${state.tenant} ${state.lane}`;
    state.tenant = tenant;
    state.versions = greatest(state.versions, versions);
    if (delayed) state.timer = true;
    else if (state.lane !== 'normal') state.lane = priority;
    if (before !== `${state.tenant} ${state.lane}`) this.#takePlace(key);
  }

  end({ which, how, wrote }: Value<typeof end>) {
    if (this.running.length === 0) return;
    const [{ run, versions }] = this.running.splice(which % this.running.length, 1);
    const state = this.keys.get(run.key)!;
    state.past = greatest(state.past, versions, wrote);
    state.failures = how === 'fail' ? state.failures + 1 : 0;
    state.timer ||= how !== 'succeed';
    this.#takePlace(run.key);
    run.wrote(asText(wrote));
    if (how === 'fail') run.fail();
    else run.succeed(how === 'requeue' ? { requeueAfterMs: hour } : undefined);
  }

  /** The keys of which one must start now: each the first of a tenant that uses the fewest. */
  candidates(): string[] {
    return this.#choice().keys;
  }

  #lowOf(tenant?: string) {
    const states = this.ready.map((key) => ({ key, ...this.keys.get(key)! }));
    return states.find((it) => it.lane === 'low' && it.tenant === (tenant ?? it.tenant))?.key;
  }

  #choice() {
    for (const tenant of this.passed.keys()) if (!this.#lowOf(tenant)) this.passed.delete(tenant);
    const free = this.slots - this.running.length;
    const used = (key: string) =>
      this.running.filter(({ run }) => run.tenant === this.keys.get(key)!.tenant).length;
    const [normal, low] = (['normal', 'low'] as const).map((lane) => {
      const inLane = this.ready.filter((key) => this.keys.get(key)!.lane === lane);
      const byTenant = Map.groupBy(inLane, (key) => this.keys.get(key)!.tenant);
      const heads = [...byTenant.values()].map(([first]) => first);
      const fewest = Math.min(...heads.map(used));
      return free > (fewest === 0 ? 0 : 1) ? heads.filter((key) => used(key) === fewest) : [];
    });
    if (normal.length === 0 || (this.passedOver >= 7 && low.length > 0))
      return { keys: low, lowWon: true };
    const keys = normal.map((key) => {
      const { tenant } = this.keys.get(key)!;
      return this.passed.get(tenant) === 7 ? this.#lowOf(tenant)! : key;
    });
    return { keys, lowWon: false };
  }

  start(run: ParkedRun) {
    const state = this.keys.get(run.key)!;
    expect([run.tenant, run.failures, run.versions]).toEqual([
      state.tenant,
      state.failures,
      asText(greatest(state.versions, state.past)),
    ]);
    const { lowWon } = this.#choice();
    this.ready = this.ready.filter((key) => key !== run.key);
    this.passedOver = !lowWon && this.#lowOf() ? this.passedOver + 1 : 0;
    this.passed.set(run.tenant, state.lane === 'low' ? 0 : (this.passed.get(run.tenant) ?? 0) + 1);
    this.running.push({ run, versions: state.versions });
    Object.assign(state, { lane: undefined, timer: false, versions: {} });
  }

  status() {
    const states = [...this.keys.values()];
    return {
      depth: this.ready.length,
      running: this.running.length,
      delayed: states.filter((state) => state.timer).length,
      failing: states.filter((state) => state.failures > 0).length,
    };
  }

  #takePlace(key: string) {
    this.ready = this.ready.filter((other) => other !== key);
    const isRunning = this.running.some(({ run }) => run.key === key);
    if (this.keys.get(key)!.lane && !isRunning) this.ready.push(key);
  }
}

const newKey = () => ({
  tenant: '',
  lane: undefined as Lane | undefined,
  timer: false,
  failures: 0,
  events: new Set<string | undefined>(),
  versions: {} as Numbers,
  past: {} as Numbers,
});

/** Checks every start, and the status after every step, of random histories against the model. */
export function modelSuite(open: () => Rig, numRuns: number) {
  test('random histories follow the model', async () => {
    const steps = fc.array(fc.oneof({ arbitrary: add, weight: 3 }, { arbitrary: end, weight: 2 }), {
      minLength: 60,
      maxLength: 100,
    });
    const history = fc.asyncProperty(fc.integer({ min: 1, max: 5 }), steps, async (slots, all) => {
      await using rig = open();
      const [queues, runs, model] = [[rig.queue(), rig.queue()], rig.runs(), new Model(slots)];
      queues[0].work(runs.handler, { concurrency: slots });
      await rig.reaches({ slots });
      const catchUp = async () => {
        // Keys that were handed out at the same moment can reach the handler in either order.
        const seen: ParkedRun[] = [];
        while (model.candidates().length > 0) {
          const index = seen.findIndex(({ key }) => model.candidates().includes(key));
          if (index >= 0) model.start(seen.splice(index, 1)[0]);
          else seen.push(await runs.next());
        }
        expect(seen).toEqual([]);
        await rig.reaches(model.status());
      };
      for (const step of all) {
        if ('key' in step) {
          const { key, delayed, replica, versions, ...options } = step;
          model.add(step);
          queues[replica].addAfter(key, delayed ? hour : 0, {
            ...options,
            versions: asText(versions),
          });
          await queues[replica].flush();
        } else {
          model.end(step);
        }
        await catchUp();
      }
      while (model.running.length > 0) {
        model.end({ which: 0, how: 'succeed', wrote: {} });
        await catchUp();
      }
      expect((await rig.status()).depth).toBe(0);
    });
    await fc.assert(history, { seed: 20_240_611, numRuns, endOnFailure: true });
  });
}
