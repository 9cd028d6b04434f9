import { sleep, type Clock } from '#base';
import { versionReaches } from 'coppice/cache';

/** A burst is this many grants with one key that were made while another run was under way, within `burstMs`. */
const [burstGrants, burstMs] = [10, 10_000];
/** In a burst, grants wait for others to share a review with: this long, or until there are this many. */
const [gatherMs, maxGroupSize] = [500, 32];
/** A review that is slower than this holds up only its own namespace. */
const patienceMs = 1_000;

interface Member {
  /** The resource version of its newest binding. */
  readonly version: string;
}

interface Group {
  readonly members: Member[];
  readonly closed: PromiseWithResolvers<undefined>;
  readonly confirmed: PromiseWithResolvers<boolean>;
}

/**
 * Lets the new grants of a burst share one access review. RBAC learns of RoleBindings in the order
 * in which they were written, in whatever namespace, so the newest vouches for the others.
 */
export class SharedReviews {
  readonly #clock: Clock;
  readonly #open = new Map<string, Group>();
  #running = 0;
  #overlaps: { key: string; at: number }[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Counts a namespace's run as under way until the result is disposed of. */
  track(): Disposable {
    this.#running++;
    return { [Symbol.dispose]: () => this.#running-- };
  }

  /**
   * Resolves once bindings that were created up to `version` are in effect: by `review`, or by that
   * of a later grant with the same `key`, which stands for the roles and the account. Outside a
   * burst it calls `review` at once. It rejects only with what `review` does.
   */
  async confirm(key: string, version: string, review: () => Promise<void>): Promise<void> {
    if (this.#running > 1) this.#noteOverlap(key);
    const group = this.#open.get(key) ?? (this.#isBurst(key) ? this.#openGroup(key) : undefined);
    if (!group) return review();
    const member = { version };
    if (group.members.push(member) === maxGroupSize) this.#close(key, group);
    await group.closed.promise;

    const newest = group.members.reduce((a, b) => (versionReaches(a.version, b.version) ? a : b));
    if (member === newest) {
      const reviewed = review();
      void reviewed
        .then(
          () => true,
          () => false,
        )
        .then(group.confirmed.resolve);
      void sleep(this.#clock, patienceMs).then(() => group.confirmed.resolve(false));
      return reviewed;
    }
    const isCovered = versionReaches(newest.version, version) && (await group.confirmed.promise);
    if (!isCovered) await review();
  }

  #noteOverlap(key: string): void {
    const now = this.#clock.now();
    this.#overlaps = [...this.#overlaps.filter(({ at }) => now - at < burstMs), { key, at: now }];
  }

  #isBurst(key: string): boolean {
    const now = this.#clock.now();
    const ages = this.#overlaps.flatMap((it) => (it.key === key ? now - it.at : []));
    // A run that is alone has nobody to wait for, unless others have only just ended.
    const isRecent = (ages.at(-1) ?? Infinity) < 2 * gatherMs;
    return (ages.at(-burstGrants) ?? Infinity) < burstMs && isRecent;
  }

  #openGroup(key: string): Group {
    const group: Group = {
      members: [],
      closed: Promise.withResolvers(),
      confirmed: Promise.withResolvers(),
    };
    this.#open.set(key, group);
    this.#clock.after(gatherMs, () => this.#close(key, group));
    return group;
  }

  #close(key: string, group: Group): void {
    if (this.#open.get(key) === group) this.#open.delete(key);
    group.closed.resolve(undefined);
  }
}
