import { ForbiddenError } from 'coppice/kube';

export const forbidden = Symbol('forbidden');

/** What a request gives, or `forbidden` for a 403, which says nothing of whether the object exists. */
export function unlessForbidden<T>(request: Promise<T>): Promise<T | typeof forbidden> {
  return request.catch((error: unknown) => {
    if (error instanceof ForbiddenError) return forbidden;
    throw error;
  });
}
