import { randomUUID } from 'node:crypto';
import { sleep, tryParseJson } from '#base';
import type { Telemetry } from 'coppice/telemetry';
import { partitionCount, type SharedMap } from 'coppice/workqueue';
import * as z from 'zod';
import type { Assignment } from './assignment.ts';

const beatMs = 500;
/** A replica that has been silent for this long, while Redis could be reached, is taken for dead. */
const deadMs = 4_000;
/** An outage or a pause of this process counts as no more than this much of the others' silence. */
const longestRoundMs = 1_000;
/** A record that looks old at first sight gets this long to change, since clocks can differ. */
const leastChanceMs = 1_500;

const [memberPrefix, assignmentKey] = ['member:', 'assignment'];

const memberSchema = z.object({
  /** Its own wall clock's time, which changes with each beat. */
  at: z.number(),
  serves: z.array(z.int()).transform((it): ReadonlySet<number> => new Set(it)),
  isLeaving: z.boolean(),
});
const assignmentSchema = z.object({
  members: z.array(z.string()),
  owners: z.array(z.int()).length(partitionCount),
});

/** What a replica says of itself. */
export interface Member {
  /** The partitions whose keys it takes. */
  readonly serves: ReadonlySet<number>;
  readonly isLeaving: boolean;
}

/**
 * The live replicas of a sharded operator and their assignment, in a shared map. Each replica has a
 * copy, which stands while Redis is away and restores it after a loss.
 */
export class Membership {
  /** Sorts by age. */
  readonly id = `${Date.now()}-${randomUUID()}`;
  readonly #map: SharedMap;
  readonly #telemetry: Telemetry;
  readonly #others = new Map<string, Member & { silentMs: number }>();
  #own: Member = { serves: new Set(), isLeaving: false };
  #assignment: Assignment | undefined;
  #isLoaded = false;

  /** `onChange` is called after each change of the map, and after each beat. */
  constructor(map: SharedMap, telemetry: Telemetry, signal: AbortSignal, onChange: () => void) {
    this.#map = map;
    this.#telemetry = telemetry;
    map.onChange((key, value) => {
      this.#receive(key, value);
      onChange();
    });
    signal.addEventListener('abort', () => map.set(memberPrefix + this.id, undefined));
    this.#beat(signal, onChange).catch(() => undefined); // It rejects only when it is stopped.
  }

  /** False until Redis has answered once. Nothing is known of the others until then. */
  get isLoaded(): boolean {
    return this.#isLoaded;
  }

  get others(): ReadonlyMap<string, Member> {
    return this.#others;
  }

  /** The replicas that can be given partitions, this one included, the oldest first. */
  get active(): string[] {
    const all: [string, Member][] = [...this.#others, [this.id, this.#own]];
    return all.flatMap(([id, { isLeaving }]) => (isLeaving ? [] : id)).sort();
  }

  get assignment(): Assignment | undefined {
    return this.#assignment;
  }

  publishAssignment(assignment: Assignment): void {
    this.#map.set(assignmentKey, JSON.stringify(assignment));
  }

  announce(change: Partial<Member>): void {
    this.#own = { ...this.#own, ...change };
    const record = { ...this.#own, serves: [...this.#own.serves], at: Date.now() };
    this.#map.set(memberPrefix + this.id, JSON.stringify(record));
  }

  async #beat(signal: AbortSignal, onBeat: () => void): Promise<void> {
    const { clock, log } = this.#telemetry;
    let last = clock.now();
    while (!signal.aborted) {
      this.announce({});
      const roundMs = Math.min(clock.now() - last, longestRoundMs);
      last = clock.now();
      for (const member of this.#others.values()) member.silentMs += roundMs;
      await this.#map.flush(signal);
      this.#isLoaded = true;
      for (const [id, { silentMs }] of this.#others) {
        if (silentMs < deadMs) continue;
        log.warn({ member: id }, 'a replica has fallen silent; its tenants pass to the others');
        this.#map.set(memberPrefix + id, undefined);
      }
      onBeat();
      await sleep(clock, beatMs, signal);
    }
  }

  #receive(key: string, value: string | undefined): void {
    if (key === assignmentKey) this.#assignment = tryParseJson(assignmentSchema, value);
    const id = key.slice(memberPrefix.length);
    if (!key.startsWith(memberPrefix) || id === this.id) return;
    const member = tryParseJson(memberSchema, value);
    if (!member) return void this.#others.delete(id);
    const ageMs = Math.min(Math.max(Date.now() - member.at, 0), deadMs - leastChanceMs);
    this.#others.set(id, { ...member, silentMs: this.#others.has(id) ? 0 : ageMs });
  }
}
