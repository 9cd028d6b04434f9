import type { Context } from '../context.ts';
import type { Membership } from '../state/membership.ts';
import type { Views } from '../state/views.ts';
import type { PagedLists } from './paged-lists.ts';

/** What a request is answered from. */
export interface Services extends Context {
  readonly views: Views;
  readonly membership: Membership;
  readonly pagedLists: PagedLists;
}
