import type { RedisConnection } from 'coppice/redis';
import * as z from 'zod';
import type { TreeChange } from '../tree/tree.ts';

/** How often an idle publisher writes, to show that it is alive and to notice a loss of data. */
export const heartbeatMs = 1_000;

/**
 * A deposed publisher stops within one Lease period. One that goes on for this long holds the
 * Lease whatever its epoch says, as happens when etcd is restored and Redis is not.
 */
export const probationMs = 15_000;

/** The snapshot's field for its own version. No namespace can have this name. */
export const versionField = '@version';

/**
 * The snapshot is a hash from namespace to node. The log is a stream whose entry IDs are versions;
 * an entry has `changes`, or else marks a new snapshot. Both are in one Cluster slot.
 */
export function feedKeys({ keys }: RedisConnection): { snapshot: string; log: string } {
  return { snapshot: `${keys.feed}{tree}:snapshot`, log: `${keys.feed}{tree}:log` };
}

/** A Lease epoch, and a count of the writes made in it. */
export interface FeedVersion {
  readonly epoch: number;
  readonly sequence: number;
}

export function formatVersion({ epoch, sequence }: FeedVersion): string {
  return `${epoch}-${sequence}`;
}

export function parseVersion(text: string): FeedVersion {
  const match = /^(\d+)-(\d+)$/.exec(text);
  if (!match) throw new Error(`the tree feed's version ${JSON.stringify(text)} is malformed`);
  return { epoch: Number(match[1]), sequence: Number(match[2]) };
}

/** Negative if `a` is the older. */
export function compareVersions(a: FeedVersion, b: FeedVersion): number {
  return a.epoch - b.epoch || a.sequence - b.sequence;
}

/** A namespace and its node as JSON, or the empty string if it has gone. */
export type EncodedChange = [name: string, node: string];

const changes = z.array(z.tuple([z.string(), z.string()]));

/** Unknown fields pass through, so that a follower can read a newer publisher's feed. */
const node = z.looseObject({
  name: z.string(),
  uid: z.string().optional(),
  parent: z.string().optional(),
  root: z.string().optional(),
  tenant: z.string().optional(),
  terminating: z.boolean().optional(),
});

export function parseChanges(text: string): EncodedChange[] {
  return changes.parse(JSON.parse(text));
}

export function parseNodes(list: EncodedChange[]): TreeChange[] {
  return list.map(([name, text]) => [name, text ? node.parse(JSON.parse(text)) : undefined]);
}
