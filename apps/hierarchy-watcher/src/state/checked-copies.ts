import { isDeepStrictEqual } from 'node:util';
import type { Unstructured } from 'coppice/kube';
import { LRUCache } from 'lru-cache';
import type { PropagatedResource } from '../plan/resources.ts';
import { contentOf, type WantedCopy } from '../plan/sent-record.ts';
import type { Copy, SourceObject } from '../plan/summary.ts';

/** One that is forgotten costs a read, and no write. */
const maxFingerprints = 200_000;

/**
 * The copies that are known to follow their sources, by fingerprint. What the server answers to a
 * write counts as right, whatever admission made of it: that is what lets a copy settle.
 */
export class CheckedCopies {
  readonly #checks = new LRUCache<string, { digest: string; isExact: boolean }>({
    maxSize: maxFingerprints,
    sizeCalculation: () => 1,
  });

  /** The resources of which admission has been seen to take the label off a new copy. */
  readonly unlabelledResources = new Set<string>();

  readonly isCurrent = ({ copy }: Copy, { source }: SourceObject): boolean =>
    this.#checks.get(copy.fingerprint)?.digest === source.digest;

  /** Whether the copy holds just what was sent, so that replacing it unread would lose nothing. */
  isExact({ copy, metadata }: Copy): boolean {
    return !metadata.finalizers && (this.#checks.get(copy.fingerprint)?.isExact ?? false);
  }

  /** Notes that `stored`, which `copy` summarizes, is what has become of `wanted`. */
  add(kind: PropagatedResource, copy: Copy, stored: Unstructured, wanted: WantedCopy): void {
    const { fingerprint } = copy.copy;
    const { digest } = wanted.record;
    const before = this.#checks.get(fingerprint);
    const isExact =
      (before?.digest !== digest || before.isExact) &&
      (kind.resource.hasStatus || !('status' in stored)) &&
      isDeepStrictEqual(contentOf(stored), contentOf(wanted.object));
    this.#checks.set(fingerprint, { digest, isExact });
  }

  clear(): void {
    this.#checks.clear();
    this.unlabelledResources.clear();
  }
}
