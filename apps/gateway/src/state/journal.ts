import { versionPrecedes, versionReaches } from 'coppice/cache';

export interface JournalEvent {
  /** A `BOOKMARK` only marks a version, and has no object. */
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly key: string;
  readonly version: string;
  /** As JSON. */
  readonly object: string;
}

/** A watch holds the last entry that it has sent, and so keeps those after it in memory. */
export interface JournalEntry extends JournalEvent {
  /** The size of the journal up to here, since it began. It rises with each entry. */
  readonly offset: number;
  next?: JournalEntry;
}

/** What an entry costs besides its text. */
const entryBytes = 200;

/**
 * One view's recent events, in the order in which they were sent. Streams are merged, so that is not
 * the order of their versions, and a version can come more than once: an object that leaves and joins
 * again keeps its own, and the highest is repeated in a bookmark after each event that is out of order.
 */
export class Journal {
  /** The version of a list that is made now. */
  highest: string;
  newest: JournalEntry;
  #oldest: JournalEntry;
  readonly #maxBytes: number;
  /** For each version, the first and the last place at which a client can have been given it. */
  readonly #places = new Map<string, { first: JournalEntry; lastOffset: number }>();
  /** A client at this version, or a lower one, may be at an entry that has been dropped. */
  #dropped = '';
  /** A client below this version may have it from an earlier process. */
  readonly #inherited: string;
  /** Up to here, a client may have seen events that come after its version's last place. */
  #unorderedUntil = 0;

  constructor(version: string, options: { maxBytes: number; isInherited: boolean }) {
    this.highest = version;
    this.newest = this.#oldest = { type: 'BOOKMARK', key: '', version, object: '', offset: 0 };
    this.#places.set(version, { first: this.newest, lastOffset: 0 });
    this.#maxBytes = options.maxBytes;
    this.#inherited = options.isInherited ? version : '';
  }

  append(event: JournalEvent): void {
    this.#add(event);
    while (
      this.newest.offset - this.#oldest.offset > this.#maxBytes &&
      this.#oldest.next !== this.newest
    )
      this.#dropOldest();
    this.#keepHighestResumable();
  }

  /** Makes every version that has been sent unknown. */
  clear(): void {
    while (this.#oldest.next) this.#dropOldest();
    this.#dropped = this.highest;
    this.#keepHighestResumable();
  }

  /** Whether `entry` is so old that only a watch keeps it in memory. */
  hasDropped(entry: JournalEntry): boolean {
    return entry.offset < this.#oldest.offset;
  }

  /** Call it when a watch is sent the present objects, whose versions it may then resume from. */
  noteSnapshot(): void {
    this.#unorderedUntil = this.newest.offset;
  }

  /**
   * How to go on for a client whose last version is `version`: `missed`, and then what follows `after`.
   * Gives nothing if that is not known. Where the client's place is uncertain, each object is sent
   * only as it last was, so that none goes back to an older version.
   */
  resume(version: string): { missed: JournalEvent[]; after: JournalEntry } | undefined {
    const place = this.#places.get(version);
    if (!place || this.#isDropped(version) || versionPrecedes(version, this.#inherited))
      return undefined;
    const until = Math.max(place.lastOffset, this.#unorderedUntil);
    const missed = new Map<string, JournalEvent>();
    let after = place.first;
    for (; after.next && after.offset < until; after = after.next) {
      const { type, key, version, object } = after.next;
      if (type === 'BOOKMARK') continue;
      const isNew = type === 'MODIFIED' && missed.get(key)?.type === 'ADDED';
      missed.delete(key);
      missed.set(key, { type: isNew ? 'ADDED' : type, key, version, object });
    }
    if (missed.size > 0) this.#unorderedUntil = until;
    return { missed: [...missed.values()], after };
  }

  #add(event: JournalEvent): void {
    const entry = { ...event, offset: this.newest.offset + event.object.length + entryBytes };
    this.newest = this.newest.next = entry;
    if (!versionReaches(this.highest, event.version)) this.highest = event.version;
    for (const version of [event.version, this.highest]) {
      const place = this.#places.get(version);
      if (place) place.lastOffset = entry.offset;
      else if (version === event.version)
        this.#places.set(version, { first: entry, lastOffset: entry.offset });
    }
  }

  #dropOldest(): void {
    const { version, next } = this.#oldest;
    if (this.#places.get(version)?.first === this.#oldest) this.#places.delete(version);
    if (!this.#isDropped(version)) this.#dropped = version;
    this.#oldest = next ?? this.#oldest;
  }

  #isDropped(version: string): boolean {
    return versionReaches(this.#dropped, version);
  }

  /**
   * If older objects alone have filled the journal, no watch could follow a list. So lists get the next
   * version. A real event may have it too, which is one more version that comes twice.
   */
  #keepHighestResumable(): void {
    if (!this.#isDropped(this.highest) || !/^\d+$/.test(this.highest)) return;
    this.#add({
      type: 'BOOKMARK',
      key: '',
      version: String(BigInt(this.highest) + 1n),
      object: '',
    });
  }
}
