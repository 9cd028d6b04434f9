import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Container, Mount, PodSpec, Variable } from './pod-spec.ts';
import { accountPath, accountVolume, sidecarName } from './sidecar.ts';
import type { Path } from './yaml-edits.ts';

export const serverVariables = ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT'] as const;

/** A container that has a token and starts after the gateway, and so is to use it. */
export interface Client {
  container: Container;
  /** Within the pod spec. */
  path: Path;
  /** What it mounts as its account, if Kubernetes does not do that for it. */
  mount?: Mount;
}

/** How a pod's containers reached the API server, and the gateway now must. */
export interface Upstream {
  mount?: Mount;
  env: Variable[];
}

/** In most images /var/run is a link to /run. */
const canonical = (mountPath: string) =>
  path.posix.resolve('/', mountPath).replace(/^\/run\//, '/var/run/');

/** Throws for a container whose account is put together from several mounts. */
export function clientsOf(pod: PodSpec, isAutomounted: boolean): Client[] {
  const sidecarAt = pod.initContainers.findIndex(({ name }) => name === sidecarName);
  const located = (['initContainers', 'containers'] as const).flatMap((field) =>
    pod[field].map((container, index) => ({ container, path: [field, index] })),
  );
  return located.slice(sidecarAt + 1).flatMap(({ container, path }) => {
    const { name, volumeMounts } = container;
    const part = volumeMounts.find((it) => canonical(it.mountPath).startsWith(`${accountPath}/`));
    if (part) {
      throw new Error(
        `the container "${name}" mounts ${part.mountPath}; mount one volume at ${accountPath} instead`,
      );
    }
    const mount = volumeMounts.find((it) => canonical(it.mountPath) === accountPath);
    if (!mount) return isAutomounted ? [{ container, path }] : [];
    // An empty directory there is how one container goes without the pod's token.
    const isHidden =
      mount.name !== accountVolume &&
      pod.volumes.some((volume) => volume.name === mount.name && 'emptyDir' in volume);
    return isHidden ? [] : [{ container, path, mount }];
  });
}

/** Throws if the clients differ, since the gateway has one account and one server. */
export function upstreamOf(clients: Client[]): Upstream {
  const [first, ...others] = clients
    .filter(({ mount }) => mount?.name !== accountVolume)
    .map(({ container: { name, env }, mount }) => ({
      name,
      mount: mount && { ...mount, mountPath: accountPath, readOnly: true },
      env: env.filter((it) => serverVariables.some((variable) => variable === it.name)),
    }));
  if (!first) return { env: [] };
  const differs = (field: keyof Upstream, what: string) => {
    const other = others.find((it) => !isDeepStrictEqual(it[field], first[field]));
    if (!other) return;
    throw new Error(
      `the containers "${first.name}" and "${other.name}" ${what}, and one gateway serves both; make them agree`,
    );
  };
  differs('mount', `mount different accounts at ${accountPath}`);
  differs('env', `differ in ${serverVariables.join(' or ')}`);
  const derived = first.env.find(({ value }) => typeof value === 'string' && value.includes('$('));
  if (derived) {
    throw new Error(
      `${derived.name} of the container "${first.name}" refers to another variable, so it cannot move to the gateway; give it a value of its own`,
    );
  }
  return first;
}

/** What would keep a client from using the gateway, or from watching all of its scope. */
export function warningsFor({ container: { name, env, command, args } }: Client): string[] {
  const isSet = (variable: string) =>
    env.some((it) => it.name === variable && Boolean(it.value ?? it.valueFrom));
  const hasFlag = [...command, ...args].some((it) => /(^|\s)--?kubeconfig\b/.test(String(it)));
  return [
    (isSet('KUBECONFIG') || hasFlag) && 'is given a kubeconfig, which passes the gateway by',
    isSet('WATCH_NAMESPACE') && 'has WATCH_NAMESPACE; set it to watch all namespaces',
  ].flatMap((problem) => (problem ? `the container "${name}" ${problem}` : []));
}
