import { Webhooks } from 'coppice/controller';
import { Namespace, ResourceQuota, type Environment } from 'coppice/kube';
import {
  HierarchicalResourceQuota,
  HierarchyConfiguration,
  HNCConfiguration,
  SelfNamespaceReview,
  SubnamespaceAnchor,
} from 'coppice/tenancy';
import { admitBudget } from '../budgets/admission/budgets.ts';
import { admitCharge } from '../budgets/admission/charges.ts';
import { admitMoveOfBudgets } from '../budgets/admission/moves.ts';
import { enforceFirst } from '../budgets/admission/proposals.ts';
import { watcherName, webhookConfigurationName } from '../names.ts';
import { admitReview, answerReviews } from '../own-namespaces/review.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { admitAnchor } from './anchors.ts';
import { admitConfiguration } from './configuration.ts';
import { addFinalizers } from './finalizers.ts';
import { admitHierarchy } from './hierarchies.ts';
import { admitNamespace } from './namespaces.ts';
import { admitObject } from './objects.ts';
import { keepAnchorRefused } from './refused-anchors.ts';

/** The checks that need to know the trees. A call that comes before they are known waits. */
export function admission(env: Environment, state: Promise<WatcherState>): Webhooks {
  const { WEBHOOK_ADDRESS: address = ':9443', WEBHOOK_CERT_DIR: dir, WEBHOOK_HOSTS: hosts } = env;
  const issued = {
    secret: 'coppice-webhook-tls',
    service: watcherName,
    hosts: hosts?.split(',').filter(Boolean),
    inject: { validating: [webhookConfigurationName], mutating: [webhookConfigurationName] },
  };
  const withState =
    <R>(...checks: ((request: R, state: WatcherState) => Promise<void>)[]) =>
    async (request: R) => {
      for (const check of checks) await check(request, await state);
    };
  return new Webhooks({ address, certificates: dir ? { dir } : issued })
    .mutate(SelfNamespaceReview, admitReview, { path: '/reviews' })
    .mutate(SelfNamespaceReview, answerReviews(state), { path: '/answers/*' })
    .mutate('/finalizers', (request) => {
      addFinalizers(request);
      keepAnchorRefused(request);
    })
    .validate(SubnamespaceAnchor, withState(admitAnchor), { path: '/anchors' })
    .validate(HierarchyConfiguration, withState(admitHierarchy, admitMoveOfBudgets), {
      path: '/hierarchies',
    })
    .validate(HNCConfiguration, withState(admitConfiguration), { path: '/configuration' })
    .validate(Namespace, withState(admitNamespace), { path: '/namespaces' })
    .validate(HierarchicalResourceQuota, withState(admitBudget), { path: '/budgets' })
    .validate(ResourceQuota, withState(admitCharge), { path: '/charges' })
    .validate('/proposals/*', withState(enforceFirst))
    .validate('/objects', withState(admitObject));
}
