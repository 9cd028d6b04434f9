import type { KubeObject } from 'coppice/kube';
import { z } from 'zod';

/** Coppice's annotations on a SubnamespaceAnchor. */
export const anchorAnnotations = {
  /** When the anchor, and so its subnamespace, is to be deleted: a time in RFC 3339. */
  expiresAt: 'coppice.dev/expires-at',
  /** On a deleted anchor, from the watcher: why its namespace has not gone yet. */
  heldBy: 'coppice.dev/held-by',
} as const;

/**
 * What an anchor's `coppice.dev/expires-at` means. `at` is in milliseconds since 1970.
 *
 * - `set`: the anchor is deleted at that time.
 * - `lapsed`: the time had passed when the anchor was created, as in a restore. It deletes nothing.
 * - `invalid`: the text is no time. It deletes nothing.
 */
export type Expiry =
  | { readonly state: 'set' | 'lapsed'; readonly text: string; readonly at: number }
  | { readonly state: 'invalid'; readonly text: string };

const time = z.iso.datetime({ offset: true });

/** An anchor's expiry, or `undefined` if it has none. It never throws. */
export function expiryOf({ metadata }: KubeObject): Expiry | undefined {
  const text = metadata.annotations?.[anchorAnnotations.expiresAt];
  if (text === undefined) return undefined;
  if (!time.safeParse(text).success) return { state: 'invalid', text };
  const at = Date.parse(text);
  return { state: at < Date.parse(metadata.creationTimestamp ?? '') ? 'lapsed' : 'set', text, at };
}
