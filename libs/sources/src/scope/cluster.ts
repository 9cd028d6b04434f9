import { Cache, type Informer, type WatchOptions } from 'coppice/cache';
import {
  ConfigMap,
  formatSelector,
  isDnsLabel,
  Namespace,
  type Kind,
  type KubeObject,
  type Selector,
} from 'coppice/kube';
import { Bell } from './bell.ts';
import { tolerant } from './failure.ts';
import type { ResolvedScope, ScopeContext, ScopeSource } from './scope.ts';
import { parseNamespaceList } from './text.ts';

/**
 * The namespaces under one key of a ConfigMap, followed live and written as for `fileScope`. By
 * default the key is `WATCH_NAMESPACE` and the ConfigMap is in the operator's namespace. While it
 * is missing, blank or invalid, the scope stays as it was. Needs `list` and `watch` on that name.
 */
export function configMapScope(
  name: string,
  options: { namespace?: string; key?: string } = {},
): ScopeSource {
  if (!name.split('.').every(isDnsLabel)) {
    throw new TypeError(`${JSON.stringify(name)} is not a ConfigMap's name`);
  }
  return (context) => {
    const { namespace = context.namespace, key = 'WATCH_NAMESPACE' } = options;
    return followObjects(context, ConfigMap, {
      source: 'configmap',
      place: `the ConfigMap ${namespace}/${name}`,
      namespace,
      watch: { fieldSelector: `metadata.name=${name}` },
      read([configMap]) {
        if (!configMap) throw new Error('it does not exist');
        const text = configMap.data?.[key];
        if (typeof text !== 'string') throw new Error(`it has no key ${JSON.stringify(key)}`);
        return parseNamespaceList(text);
      },
    });
  };
}

/**
 * The namespaces whose labels match, followed live. With `tenantLabel`, that label's value is a
 * namespace's tenant. Needs `list` and `watch` on namespaces, which only a ClusterRoleBinding gives.
 */
export function selectorScope(
  selector: Selector,
  options: { tenantLabel?: string } = {},
): ScopeSource {
  if (formatSelector(selector) === '') {
    throw new TypeError(
      'an empty selector matches every namespace; if that is meant, use allNamespaces',
    );
  }
  return followNamespaces(selector, options.tenantLabel);
}

/** A namespace that is terminating stays in scope until it is gone, so that finalizers can run. */
export function followNamespaces(labelSelector: Selector, tenantLabel?: string): ScopeSource {
  return (context) =>
    followObjects(context, Namespace, {
      source: 'selector',
      place: "the cluster's namespaces",
      watch: { labelSelector, metadataOnly: true },
      read: (namespaces) =>
        new Map(
          namespaces.map(({ metadata: { name, labels = {} } }) => {
            const tenant =
              tenantLabel && Object.hasOwn(labels, tenantLabel) ? labels[tenantLabel] : '';
            return [name, tenant?.length ? tenant : name];
          }),
        ),
    });
}

interface Following<T> {
  source: string;
  place: string;
  namespace?: string;
  watch: WatchOptions<T>;
  read: (objects: T[]) => ResolvedScope;
}

async function* followObjects<T extends KubeObject>(
  context: ScopeContext,
  kind: Kind<T>,
  { source, place, namespace, watch, read }: Following<T>,
): AsyncGenerator<ResolvedScope> {
  const { client, telemetry, signal } = context;
  await using cache = new Cache({
    client,
    telemetry,
    namespaces: namespace === undefined ? [] : [namespace],
  });
  const informer = cache.watch(kind, watch);
  const bell = new Bell();
  informer.addEventHandler(bell.ring);
  informer.onStateChange(bell.ring);
  const attempt = tolerant(context, source, place);
  while (await bell.next(signal)) {
    const scope = await attempt(() => (isKnown(informer) ? read(informer.list()) : undefined));
    if (scope) yield scope;
  }
}

function isKnown<T extends KubeObject>(informer: Informer<T>): boolean {
  const state = informer.state();
  if (state === 'forbidden') throw new Error('403 Forbidden; may this account list and watch it?');
  if (state === 'disconnected') throw new Error('the API server cannot be reached');
  return state === 'synced';
}
