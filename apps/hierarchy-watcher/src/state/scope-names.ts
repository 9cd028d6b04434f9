import type { Index, Informer } from 'coppice/cache';
import type { LiveSettings, Runtime } from 'coppice/controller';
import type { KubeObject } from 'coppice/kube';
import { OperatorScope } from 'coppice/tenancy';
import type { HierarchySettings } from '../settings.ts';

/** All that the watcher keeps of an OperatorScope. */
interface ScopeSummary extends KubeObject {
  readonly subtrees: readonly string[];
  readonly namespaces: readonly string[];
}

/** The names that OperatorScopes list. Whoever takes one of them gets that scope's operator. */
export class ScopeNames {
  readonly #informer: Informer<ScopeSummary>;
  readonly #byName: Index<ScopeSummary>;

  constructor({ cache }: Runtime, settings: LiveSettings<HierarchySettings>) {
    const { apiVersion, kind } = OperatorScope;
    this.#informer = cache.watch<ScopeSummary>(
      { apiVersion, kind },
      { namespaces: settings.current.operatorNamespaces, transform: summarizeScope },
    );
    this.#byName = this.#informer.index(({ subtrees, namespaces }) => [...subtrees, ...namespaces]);
    settings.onChange(() => this.#informer.setNamespaces(settings.current.operatorNamespaces));
  }

  /** Waits until the first list in each operator namespace has ended or failed. */
  start(signal: AbortSignal): Promise<void> {
    return this.#informer.settled({ signal });
  }

  /** Whether `name` would bring an operator that no namespace below `ancestors` has anyway. */
  bringsOperator(name: string, ancestors: readonly string[]): boolean {
    return this.#byName
      .get(name)
      .some(({ subtrees }) => !subtrees.some((it) => ancestors.includes(it)));
  }
}

function summarizeScope(scope: KubeObject): ScopeSummary {
  const { apiVersion, kind, metadata } = scope;
  const { name, namespace, uid, resourceVersion } = metadata;
  const { subtrees = [], namespaces = [] } = (scope as Partial<OperatorScope>).spec ?? {};
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, resourceVersion },
    subtrees,
    namespaces,
  };
}
