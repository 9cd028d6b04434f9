import { anchorAnnotations, expiryOf, type SubnamespaceAnchor } from 'coppice/tenancy';
import { anchorStateOf } from './anchor.ts';
import type { Forest } from './forest.ts';
import { cascadeRefusal, orphaningRefusal } from './removal.ts';

/** The warning comes this long before an expiry. */
const noticeMs = 60 * 60_000;

/** What an anchor's expiry calls for now. */
export interface ExpiryPlan {
  readonly warning?: { readonly reason: string; readonly message: string };
  /** Whether the anchor is to be deleted. */
  readonly isDue?: boolean;
  /** When time alone will change the plan. */
  readonly nextInMs?: number;
}

/** When an anchor is deleted, in milliseconds since 1970: `Infinity` if never. */
export function dueTimeOf(anchor: SubnamespaceAnchor | undefined): number {
  const expiry = anchor && expiryOf(anchor);
  return expiry?.state === 'set' ? expiry.at : Infinity;
}

/** Why a text is no expiry. */
export function invalidExpiryMessage(text: string): string {
  const quoted = JSON.stringify(text.slice(0, 64));
  return `the annotation ${anchorAnnotations.expiresAt} is ${quoted}, and must be a time with its zone, such as 2030-01-31T18:00:00Z`;
}

/** An expiry needs the consent that its tenant would need to delete the anchor by hand. */
export function planExpiry(forest: Forest, anchor: SubnamespaceAnchor, now: number): ExpiryPlan {
  const { name, namespace: parent = '', deletionTimestamp } = anchor.metadata;
  const expiry = expiryOf(anchor);
  if (!expiry || deletionTimestamp || !forest.has(parent) || forest.isTerminating(parent))
    return {};
  const advice = `change or remove the annotation ${anchorAnnotations.expiresAt}`;
  if (expiry.state !== 'set') {
    const message =
      expiry.state === 'invalid'
        ? invalidExpiryMessage(expiry.text)
        : `"${name}" is kept, since ${expiry.text} had passed when its anchor was created; delete the anchor, or ${advice}`;
    return { warning: { reason: 'ExpiryIgnored', message } };
  }

  const leftMs = expiry.at - now;
  if (leftMs > noticeMs) return { nextInMs: leftMs - noticeMs };
  const message = `"${name}" expires at ${expiry.text}, and is then deleted; to keep it, ${advice}`;
  const warning = { reason: 'Expiring', message };
  if (leftMs > 0) return { warning, nextInMs: leftMs };

  const isBound = anchorStateOf(forest, anchor).state === 'Bound' && !forest.isTerminating(name);
  const refusal = isBound && (cascadeRefusal(forest, name) ?? orphaningRefusal(forest, name));
  if (!refusal) return { warning, isDue: true };
  const kept = `"${name}" expired at ${expiry.text}, and is kept for now: ${refusal}`;
  return { warning: { reason: 'CannotDeleteNamespace', message: kept } };
}
