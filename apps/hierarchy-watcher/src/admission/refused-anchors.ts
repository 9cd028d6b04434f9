import type { MutationRequest } from 'coppice/controller';
import type { SubnamespaceAnchor } from 'coppice/tenancy';
import { waitingAnnotation } from '../names.ts';
import { isMarkedWaiting } from '../plan/anchor.ts';

/**
 * Makes a restored anchor that had been refused its name one that never gets it. It could otherwise
 * take the name before the namespace or the binding that stood in its way is restored.
 */
export function keepAnchorRefused({ operation, object }: MutationRequest): void {
  if (operation !== 'CREATE' || object.kind !== 'SubnamespaceAnchor') return;
  const anchor = object as SubnamespaceAnchor;
  if (!isMarkedWaiting(anchor) && anchor.status?.status !== 'Forbidden') return;
  const { [waitingAnnotation]: waiting, ...annotations } = anchor.metadata.annotations ?? {};
  anchor.metadata.annotations = annotations;
  anchor.status = { status: 'Conflict' };
}
