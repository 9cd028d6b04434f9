import { hash } from 'node:crypto';
import { systemClock } from '#base';
import { Denial, type Mutator } from 'coppice/controller';
import type { SelfNamespaceReview } from 'coppice/tenancy';
import type { Forest } from '../plan/forest.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { findOwnNamespaces } from './find.ts';
import { ReviewPacer } from './pacer.ts';
import { describeNamespaces } from './plan.ts';
import { withoutEveryone } from './subjects.ts';

/** The webhook that fills in the status of a SelfNamespaceReview. It admits only dry runs. */
export function answerReviews(opened: Promise<WatcherState>): Mutator<SelfNamespaceReview> {
  const pacer = new ReviewPacer(systemClock);
  return async ({ object, client, userInfo, dryRun, signal }) => {
    if (!dryRun) {
      throw new Denial('a SelfNamespaceReview is never stored; create it with --dry-run=server', {
        code: 400,
      });
    }
    const state = await opened;
    const caller = { client, dryRun, userInfo: withoutEveryone(userInfo) };
    const line = lineOf(state.trees.forest, userInfo.username);
    const namespaces = await pacer.run(line, async (charge) => {
      signal.throwIfAborted();
      const names = await findOwnNamespaces(caller, state, charge);
      charge(names.size);
      return describeNamespaces(state.trees.forest, names);
    });
    const digest = hash('sha256', JSON.stringify(namespaces), 'base64url');
    object.status = digest === object.spec?.knownDigest ? { digest } : { digest, namespaces };
  };
}

/** A tenant can make any number of service accounts, so all of them wait in one line. */
function lineOf(forest: Forest, username: string): string {
  const [, namespace] = /^system:serviceaccount:([^:]+):/.exec(username) ?? [];
  return namespace && forest.has(namespace)
    ? `tenant ${forest.tenantOf(namespace)}`
    : `user ${username}`;
}
