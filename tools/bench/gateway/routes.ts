import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Ingress, Service } from 'coppice/kube';
import { findProgram, freePort, startProcess } from 'coppice/testing';
import type { StockOperator, World } from '../../../test/gateway/world.fixture.ts';

/** A restart that has not answered by now counts as this long, which understates it. */
const restartLimitMs = 60_000;
/** Traefik applies a configuration at once only if it has applied none for two seconds. */
const quietMs = 2_500;

/** From a subnamespace's anchor until its Ingress answers: through the gateway, and by a restart. */
export async function measureRoutes(world: World, operator: StockOperator, scope: string[]) {
  await using stack = new AsyncDisposableStack();
  const backend = stack.use(createServer((_, response) => response.end('ok')));
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  const { port: backendPort } = backend.address() as AddressInfo;
  const address = `127.0.0.1:${await freePort()}`;
  const namespaces = [...scope];

  const startTraefik = async (kubeconfig: string, ...flags: string[]) =>
    stack.use(
      startProcess({
        command: await findProgram('traefik'),
        args: [
          '--global.checkNewVersion=false',
          '--global.sendAnonymousUsage=false',
          `--entryPoints.web.address=${address}`,
          '--providers.kubernetesIngress.disableClusterScopeResources=true',
          '--providers.kubernetesIngress.allowExternalNameServices=true',
          ...flags,
        ],
        env: { KUBECONFIG: kubeconfig },
      }),
    );

  async function addRoute(namespace: string): Promise<void> {
    await world.addNamespace(namespace, scope[0]);
    namespaces.push(namespace);
    const metadata = { namespace, name: 'web' };
    const spec = {
      type: 'ExternalName',
      externalName: '127.0.0.1',
      ports: [{ port: backendPort }],
    };
    await world.admin.create({ ...Service, metadata, spec });
    const service = { name: 'web', port: { number: backendPort } };
    const paths = [{ path: `/${namespace}`, pathType: 'Exact', backend: { service } }];
    await world.admin.create({ ...Ingress, metadata, spec: { rules: [{ http: { paths } }] } });
  }

  async function answers(namespace: string, limitMs: number): Promise<boolean> {
    const deadline = performance.now() + limitMs;
    while (performance.now() < deadline) {
      const text = await fetch(`http://${address}/${namespace}`).then((it) => it.text(), String);
      if (text === 'ok') return true;
      await sleep(10);
    }
    return false;
  }

  const sidecar = await world.startSidecar(operator.name, 'drop');
  const following = await startTraefik(sidecar.kubeconfig);
  const gateway: number[] = [];
  // The first waits for Traefik to start, and is left out.
  for (let index = 0; index <= 5; index++) {
    const startedAt = performance.now();
    await addRoute(`route-${index}`);
    if (!(await answers(`route-${index}`, 120_000)))
      throw new Error(`no route:\n${following.output().slice(-4000)}`);
    if (index > 0) gateway.push(performance.now() - startedAt);
    await sleep(quietMs);
  }
  await Promise.all([following.stop('SIGKILL'), sidecar.process().stop()]);
  await sleep(quietMs);

  // This leaves out the old process's stop, and whatever would notice the change and restart it.
  const startedAt = performance.now();
  await addRoute('restarted');
  await operator.reaches(namespaces);
  await startTraefik(
    operator.account.kubeconfig,
    `--providers.kubernetesIngress.namespaces=${namespaces.join()}`,
  );
  const gaveUp = !(await answers('restarted', restartLimitMs));
  return { gateway, restart: performance.now() - startedAt, gaveUp };
}
