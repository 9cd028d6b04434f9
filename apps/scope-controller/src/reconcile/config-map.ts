import { isDeepStrictEqual } from 'node:util';
import { retry, systemClock } from '#base';
import { ConfigMap, ConflictError, NotFoundError, type KubeClient } from 'coppice/kube';
import { grantMarks, hnc, OperatorScope } from 'coppice/tenancy';
import { purposes, scopeKeyOn } from '../plan/bindings.ts';
import { scopeKey } from '../plan/effective-spec.ts';

/** An empty or missing WATCH_NAMESPACE means every namespace. No tenant may take a `kube-` name. */
const placeholder = 'kube-empty-scope';

/** The name in `spec.configMapName` belongs to a ConfigMap that is not this scope's. */
export class NameTakenError extends Error {
  override readonly name = 'NameTakenError';
}

function dataOf(namespaces: readonly string[]): Record<string, string> {
  return {
    WATCH_NAMESPACE: namespaces.join(',') || placeholder,
    namespaces: namespaces.map((name) => `${name}\n`).join(''),
  };
}

/**
 * Copies `status.namespaces` to the scope's ConfigMap. The ConfigMap is read before the status and
 * written only if unchanged, so a slow replica never puts an older list over a newer one.
 * Throws `NameTakenError` if the ConfigMap is someone else's.
 */
export function publish(client: KubeClient, scope: OperatorScope, { create }: { create: boolean }) {
  return retry(() => writeConfigMap(client, scope, create), {
    clock: systemClock,
    backoff: { baseMs: 1, maxMs: 20 },
    shouldRetry: (error, failures) => error instanceof ConflictError && failures <= 5,
  });
}

async function writeConfigMap(client: KubeClient, scope: OperatorScope, create: boolean) {
  const { configMapName: name } = scope.spec;
  if (!name) return;
  const old = await client.find(ConfigMap, { namespace: scope.metadata.namespace, name });
  if (old && scopeKeyOn(old) !== scopeKey(scope)) {
    throw new NameTakenError(
      `the ConfigMap "${name}" is not this scope's; change spec.configMapName`,
    );
  }
  if (!old && !create) return;
  const { status } = await client.get(OperatorScope, scope.metadata);
  // The first creation is on the way to a first status, which may have no list yet.
  if (old && !status?.namespaces) return;
  const next: ConfigMap = {
    apiVersion: ConfigMap.apiVersion,
    kind: ConfigMap.kind,
    metadata: {
      ...old?.metadata,
      name,
      labels: { ...old?.metadata.labels, [grantMarks.label]: purposes.output },
      annotations: {
        ...old?.metadata.annotations,
        [grantMarks.scope]: scopeKey(scope),
        [hnc.annotations.none]: 'true',
      },
    },
    data: dataOf(status?.namespaces ?? []),
  };
  if (!old) await client.create(next, { owner: scope });
  else if (!isDeepStrictEqual(old, next)) await client.update(next);
}

/** Deletes the ConfigMaps that the scope had under earlier names. */
export async function pruneConfigMaps(client: KubeClient, scope: OperatorScope): Promise<void> {
  const { items } = await client.list(ConfigMap, {
    namespace: scope.metadata.namespace,
    labelSelector: `${grantMarks.label}=${purposes.output}`,
    metadataOnly: true,
  });
  for (const item of items) {
    if (scopeKeyOn(item) !== scopeKey(scope)) continue;
    if (item.metadata.name === scope.spec.configMapName) continue;
    await client.delete(item).catch((error: unknown) => {
      if (!(error instanceof NotFoundError)) throw error;
    });
  }
}
