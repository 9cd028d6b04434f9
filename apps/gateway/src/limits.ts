import { oldSpaceBytes } from '#base';

const MiB = 2 ** 20;

/** Every bound on the gateway's memory and waits. docs/reference/gateway.md has the main ones. */
export const defaultLimits = {
  /** Views at once. One that nobody uses makes way for a new one. */
  views: 200,
  /** A view is dropped when nobody has used it for this long. */
  idleViewMs: 60_000,
  requestBytes: 8 * MiB,
  /** The events of one view from which a watch can resume. */
  journalBytes: 2 * MiB,
  /** A watch is cut off once it has been behind the journal for this long, or is this far behind. */
  slowClientMs: 5_000,
  backlogBytes: 64 * MiB,
  /** A list is abandoned if its client takes nothing for this long. */
  stalledListMs: 30_000,
  /** Lists that are being read in pages, and how long each waits for its next request. */
  pagedLists: 32,
  pagedListMs: 60_000,
  /** How long a join waits for a slow or failing namespace, and a first answer once no other syncs. */
  syncMs: 20_000,
  /** The same for one that is forbidden: a new grant takes effect well within this. */
  forbiddenMs: 1_000,
  /**
   * The heap for the objects that clients have been shown, kept ones included: see `Shares`. The cache
   * may hold as much. Its objects are mostly the same ones, but under a flood they can all be others.
   */
  totalBytes: oldSpaceBytes() / 3,
  /** One tenant's part of that, past which its namespaces are parked: by default at most half. */
  tenantBytes: undefined as number | undefined,
  /** Those objects as JSON, if they are stored for a restart: by default what the volume has room for. */
  storedBytes: undefined as number | undefined,
};

export type Limits = typeof defaultLimits;
