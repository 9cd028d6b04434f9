import { Denial, type MutationRequest } from 'coppice/controller';
import { anchorAnnotations, expiryOf, hnc, type SubnamespaceAnchor } from 'coppice/tenancy';
import { dueTimeOf, invalidExpiryMessage } from '../plan/expiry.ts';
import { isAllowed, isClusterAdmin } from './checks.ts';

/** A time this far back still means "now", for a caller whose clock is behind. */
const toleranceMs = 60_000;

/**
 * Throws `Denial` for a new expiry that does not parse or has passed, and for one that brings the
 * deletion forward for a caller who could not delete the anchor.
 */
export async function admitExpiry(request: MutationRequest<SubnamespaceAnchor>): Promise<void> {
  const { object, oldObject } = request;
  const { name, namespace } = object.metadata;
  const expiry = expiryOf(object);
  if (!expiry || expiry.text === (oldObject && expiryOf(oldObject))?.text) return;
  if (expiry.state === 'invalid')
    throw new Denial(invalidExpiryMessage(expiry.text), { code: 422 });

  // A mistyped year must not delete anything.
  if (expiry.state === 'lapsed' || expiry.at < Date.now() - toleranceMs) {
    const passed = `${expiry.text}, in the annotation ${anchorAnnotations.expiresAt}, has passed`;
    if (oldObject || !(await isClusterAdmin(request)))
      throw new Denial(`${passed}; give a time that is to come`, { code: 422 });
    request.warn(`${passed}, so "${name}" is kept until you delete it or give another time`);
  }

  if (dueTimeOf(object) >= dueTimeOf(oldObject)) return;
  const resource = 'subnamespaceanchors';
  if (await isAllowed(request, { verb: 'delete', group: hnc.group, resource, namespace, name }))
    return;
  throw new Denial(
    `${JSON.stringify(request.userInfo.username)} cannot delete this anchor, and so cannot give it an expiry or an earlier one; ask an admin of "${namespace ?? ''}"`,
  );
}
