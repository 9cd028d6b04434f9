import type { RedisConnection } from 'coppice/redis';
import * as z from 'zod';
import type { TreeNode } from '../tree/index.ts';

/** How often a publisher with nothing to say shows that it is alive, and finds out about a wipe. */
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
export interface Version {
  readonly epoch: number;
  readonly sequence: number;
}

export function formatVersion({ epoch, sequence }: Version): string {
  return `${epoch}-${sequence}`;
}

export function parseVersion(text: string): Version {
  const match = /^(\d+)-(\d+)$/.exec(text);
  if (!match) throw new Error(`the tree feed's version ${JSON.stringify(text)} is malformed`);
  return { epoch: Number(match[1]), sequence: Number(match[2]) };
}

/** Negative if `a` is the older. */
export function compareVersions(a: Version, b: Version): number {
  return a.epoch - b.epoch || a.sequence - b.sequence;
}

/** A namespace and its node as JSON, or the empty string if it has gone. */
export type Change = [name: string, node: string];

const changes = z.array(z.tuple([z.string(), z.string()]));

/** Fields from a newer publisher pass through. */
const node = z.looseObject({
  name: z.string(),
  uid: z.string().optional(),
  parent: z.string().optional(),
  terminating: z.boolean().optional(),
});

export function parseChanges(text: string): Change[] {
  return changes.parse(JSON.parse(text));
}

export function parseNodes(list: Change[]): [string, TreeNode | undefined][] {
  return list.map(([name, text]) => [name, text ? node.parse(JSON.parse(text)) : undefined]);
}
