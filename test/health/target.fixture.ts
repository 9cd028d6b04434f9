import { once } from 'node:events';
import { createServer } from 'node:http';
import { Pod, Service } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { until } from 'coppice/testing';

/** A loopback server that records its requests. Replace `answer` to change what it says. */
export async function startTarget(server = createServer()) {
  const target = {
    requests: [],
    body: { status: 'green', leader: 'node-1' },
    answer: (response) => response.end(JSON.stringify(target.body)),
    port: 0,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  server.on('request', (request, response) => {
    target.requests.push({ url: request.url, headers: request.headers });
    target.answer(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  target.port = server.address().port;
  return target;
}

/** A Pod labelled `app: name` whose address is loopback. No node runs it. */
export async function addPod(client, { namespace, name }, { spec = {}, status = {} } = {}) {
  const pod = await until('the default service account', () =>
    client.create({
      ...Pod,
      metadata: { namespace, name, labels: { app: name } },
      spec: { containers: [{ name: 'main', image: 'none' }], ...spec },
    }),
  );
  const running = { phase: 'Running', podIP: '127.0.0.1', ...status };
  return client.patch(pod, { status: running }, { subresource: 'status' });
}

export function addService(client, metadata, targetPort, spec = {}) {
  const selector = { app: metadata.name };
  const ports = [{ port: 80, targetPort }];
  return client.create({ ...Service, metadata, spec: { selector, ports, ...spec } });
}

export function checkOf(metadata, spec = {}) {
  return {
    apiVersion: HealthCheck.apiVersion,
    kind: HealthCheck.kind,
    metadata,
    spec: { service: { name: metadata.name, port: 80 }, ...(!spec.tcp && { http: {} }), ...spec },
  };
}

/** The samples of a metric whose line contains `filter`, from each process of an app. */
export async function samples({ processes }, app, metric, filter = '') {
  const scrape = async ({ url }) =>
    (await (await fetch(`${url}/metrics`)).text())
      .split('\n')
      .filter((line) => line.split(/[{ ]/)[0] === metric && line.includes(filter))
      .map((line) => Number(line.split(' ').at(-1)));
  const all = await Promise.all(processes.filter(({ name }) => name === app).map(scrape));
  return all.flat();
}

export const sum = (numbers) => numbers.reduce((total, next) => total + next, 0);
