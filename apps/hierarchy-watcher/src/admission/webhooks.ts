import { Webhooks } from 'coppice/controller';
import { Namespace, type Environment } from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { SelfNamespaceReview } from 'coppice/tenancy';
import { watcherName, webhookConfigurationName } from '../names.ts';
import { answerReviews } from '../own-namespaces/review.ts';
import type { WatcherState } from '../state/watcher-state.ts';
import { admitAnchor } from './anchors.ts';
import { admitConfiguration } from './configuration.ts';
import { addFinalizers } from './finalizers.ts';
import { admitHierarchy } from './hierarchies.ts';
import { admitNamespace } from './namespaces.ts';
import { admitObject } from './objects.ts';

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
    <R>(admit: (request: R, state: WatcherState) => Promise<void>) =>
    async (request: R) =>
      admit(request, await state);
  return new Webhooks({ address, certificates: dir ? { dir } : issued })
    .mutate('/finalizers', addFinalizers)
    .mutate(SelfNamespaceReview, answerReviews(state), { path: '/reviews' })
    .validate(SubnamespaceAnchor, withState(admitAnchor), { path: '/anchors' })
    .validate(HierarchyConfiguration, withState(admitHierarchy), { path: '/hierarchies' })
    .validate(HNCConfiguration, withState(admitConfiguration), { path: '/configuration' })
    .validate(Namespace, withState(admitNamespace), { path: '/namespaces' })
    .validate('/objects', withState(admitObject));
}
