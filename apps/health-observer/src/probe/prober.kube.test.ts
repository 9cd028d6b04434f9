import { Cache } from 'coppice/cache';
import { Secret } from 'coppice/kube';
import { createTelemetry } from 'coppice/telemetry';
import { sharedControlPlane } from 'coppice/testing';
import { expect, test } from 'vitest';
import { ServiceProber } from './prober.ts';

test('a probe is inconclusive if Services become unreadable while it reads its Secret', async () => {
  const plane = await sharedControlPlane();
  const [{ client }, namespace] = [plane, await plane.createNamespace('prober')];
  const metadata = { namespace, name: 'login' };
  await client.create({ ...Secret, metadata, stringData: { token: 'token' } });
  const telemetry = createTelemetry();
  await using cache = new Cache({ client, telemetry, namespaces: [namespace] });
  using prober = new ServiceProber({ cache, client, telemetry, tenantOf: (name) => name });
  prober.addNamespace(namespace);
  const service = { name: 'missing', port: 80 };
  const context = { key: metadata, timeoutMs: 60_000, signal: new AbortController().signal };
  const failure = () => prober.run({ service }, context).catch((error) => error.message);
  await expect.poll(failure).toBe('there is no Service "missing"');

  const probing = prober.run({ service, http: { secretName: 'login' } }, context);
  prober.removeNamespace(namespace);
  expect(await probing).toBeUndefined();
});
