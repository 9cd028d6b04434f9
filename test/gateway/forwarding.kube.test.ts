import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { buffer, text } from 'node:stream/consumers';
import { issueCertificate } from '#base';
import { allNamespaces } from 'coppice/cache';
import { ConfigMap, Pod } from 'coppice/kube';
import { until } from 'coppice/testing';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../../apps/gateway/src/index.ts';
import { writtenVersion } from '../../apps/gateway/src/plan/written-version.ts';
import { accepts } from './caller.fixture.ts';
import { admin, configMap, maps, setUp } from './protocol.fixture.ts';

test("writes in protobuf, cluster-scoped kinds and impersonation get the server's own answers", async () => {
  const { a, kubectl, send } = await setUp();
  await send(maps);
  await kubectl('create', 'configmap', 'typed', '-n', a, '--from-literal=x=1');
  expect((await admin.get(ConfigMap, { namespace: a, name: 'typed' })).data).toEqual({ x: '1' });
  const one = await send(`/api/v1/namespaces/${a}/configmaps/typed`, {
    headers: { accept: accepts.protobuf },
  });
  expect(one.raw).toMatch(/^k8s\0/);
  expect((await send('/api/v1/nodes')).json.message).toContain('at the cluster scope');
  expect((await send(maps, { headers: { 'impersonate-user': 'admin' } })).json.message).toContain(
    'cannot impersonate',
  );
});

test.for([accepts.protobuf, 'application/json'])(
  "a write's version is read from %s",
  async (accept) => {
    const { a, open, send } = await setUp();
    await send(maps);
    async function patch(metadata) {
      const { headers, body } = await open(`/api/v1/namespaces/${a}/configmaps/a`, {
        method: 'PATCH',
        headers: { accept, 'content-type': 'application/merge-patch+json' },
        body: Buffer.from(JSON.stringify({ metadata, data: { long: 'x'.repeat(20_000) } })),
      });
      expect(accept).toContain(headers['content-type']);
      return writtenVersion(headers['content-type'], await buffer(body));
    }
    const stored = async () =>
      (await admin.get(ConfigMap, { namespace: a, name: 'a' })).metadata.resourceVersion;
    expect(await patch({ finalizers: ['test.coppice.dev/hold'] })).toBe(await stored());
    await admin.delete(configMap(a, 'a'));
    expect(await patch({ annotations: { still: 'here' } })).toBe(await stored());
    expect(await patch({ finalizers: null })).toBeUndefined();
  },
);

test('logs, exec and port-forward reach the kubelet', async () => {
  const { a, gateway, kubectl } = await setUp();
  const kubelet = createServer(await issueCertificate(['127.0.0.1'], 3_600_000), (_, response) =>
    response.end('a line\n'),
  );
  kubelet.on('upgrade', (_, socket) => {
    socket.write(
      'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n',
    );
    socket.on('error', () => undefined).pipe(socket);
  });
  await once(kubelet.listen(0, '127.0.0.1'), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: kubelet.address().port } },
  };
  const node = await admin.create({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: a },
    status,
  });
  onTestFinished(async () => {
    kubelet.close().closeAllConnections();
    await admin.delete(node);
  });
  const spec = { nodeName: a, containers: [{ name: 'main', image: 'unused' }] };
  await until('the pod', () =>
    admin.create({ ...Pod, metadata: { namespace: a, name: 'pod' }, spec }),
  );
  expect(await kubectl('logs', 'pod', '-n', a)).toBe('a line\n');

  const upgrade = (path, token = gateway.token) =>
    request(`${gateway.url}/api/v1/namespaces/${a}/pods/${path}`, {
      method: 'POST',
      ca: gateway.ca,
      agent: false,
      headers: { authorization: `Bearer ${token}`, connection: 'Upgrade', upgrade: 'SPDY/3.1' },
    }).end();
  for (const path of ['pod/exec?command=cat&stdout=1', 'pod/portforward']) {
    const [, socket] = await once(upgrade(path), 'upgrade');
    socket.write('echo');
    expect(String((await once(socket, 'data'))[0])).toBe('echo');
    socket.destroy();
  }
  const [missing] = await once(upgrade('none/portforward'), 'response');
  expect(JSON.parse(await text(missing)).code).toBe(404);
  const [refused] = await once(upgrade('pod/portforward', 'wrong'), 'response');
  expect(refused.resume().statusCode).toBe(401);
});

test('HTTP/1.1 is served, and only with the token', async () => {
  const { gateway, account } = await setUp();
  const get = async (path, headers) => {
    const sent = request(gateway.url + path, { ca: gateway.ca, agent: false, headers }).end();
    const [response] = await once(sent, 'response');
    return [response.statusCode, (await text(response)).trim().split('\n').length];
  };
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  expect(await get(`${maps}&watch=1&timeoutSeconds=1`, bearer(gateway.token))).toEqual([200, 2]);
  expect(await get(maps, {})).toEqual([401, 1]);
  expect(await get('/version', bearer(account.token))).toEqual([401, 1]);
});

test('bad requests are refused with their cause', async () => {
  const { a, send, metric } = await setUp({ limits: { requestBytes: 1000 } });
  const refusal = async (...args) =>
    (({ json }) => `${json.code} ${json.message}`)(await send(...args));
  expect(await refusal(`${maps}%20in`)).toMatch(/^400 .*invalid label selector/);
  expect(await refusal(`${maps}&fieldSelector=colour%3Dred`)).toMatch(/^400 .*colour/);
  expect(await refusal('/api/v1/namespaces?fieldSelector=colour%3Dred')).toMatch(/^400 .*colour/);
  expect(await refusal(`${maps}&limit=many`)).toMatch(/^400 .*limit is "many"/);
  expect(await refusal(maps, { headers: { accept: 'application/yaml' } })).toMatch(/^406 /);
  expect(await refusal('/api/v1/bindings')).toMatch(/^405 /);
  const body = Buffer.alloc(3_000_000);
  expect(await refusal(`/api/v1/namespaces/${a}/configmaps`, { method: 'POST', body })).toMatch(
    /^413 .*1000 bytes/,
  );
  expect(await metric('views')).toBe(0);
  await expect(startGateway({ client: admin, scope: allNamespaces })).rejects.toThrow(
    'whole cluster',
  );
});
