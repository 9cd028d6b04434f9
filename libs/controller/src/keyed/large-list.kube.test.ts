import { ConfigMap } from 'coppice/kube';
import { run, sharedControlPlane, tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { review } from '../webhook/call.fixture.ts';

const plane = await sharedControlPlane();

test("a tenant's list that is too large fails alone, in a run or a webhook, and any other has no limit", async () => {
  const namespace = await plane.createNamespace('large');
  const data = { text: 'x'.repeat(1e6) };
  for (let n = 0; n < 36; n++) {
    const metadata = { namespace, name: `large-${n}`, labels: { large: '' } };
    await plane.client.create({ ...ConfigMap, metadata, data });
  }
  await using dir = await tempDir();
  // A key with no namespace is its own tenant. A quarter of this heap has room for 33 of the objects.
  const script = `
    import { Operator, Webhooks } from 'coppice/controller';
    import { ConfigMap } from 'coppice/kube';
    import { address, call, writeCertificate } from '../webhook/call.fixture.ts';
    const list = (client, limit) =>
      client
        .list(ConfigMap, { namespace: '${namespace}', labelSelector: 'large', limit })
        .then(({ items }) => items.length, String);
    const results = { greedy: Promise.withResolvers(), modest: Promise.withResolvers() };
    const ca = await writeCertificate('${dir.path}');
    let inWebhook;
    const webhooks = new Webhooks({ address, certificates: { dir: '${dir.path}' } });
    webhooks.validate('/lists', async ({ client }) => void (inWebhook = await list(client)));
    const operator = new Operator({ name: '${namespace}', scope: ['${namespace}'], webhooks });
    operator.keyedController({
      name: 'lists',
      keys: () => Object.keys(results).map((name) => ({ name })),
      async reconcile({ name }, { client }) {
        results[name].resolve(await (name === 'greedy' ? list(client.with({})) : list(client, 20)));
      },
    });
    await using running = await operator.start();
    const inRuns = [await results.greedy.promise, await results.modest.promise];
    await call({ port: running.webhookPort, ca, path: '/lists' }, ${JSON.stringify(review({ namespace }))});
    console.log(JSON.stringify([...inRuns, inWebhook, await list(running.client)]));`;
  const flags = ['--conditions=coppice-source', '--max-old-space-size=128', '--input-type=module'];
  const env = {
    KUBECONFIG: plane.kubeconfig,
    POD_NAMESPACE: namespace,
    METRICS_ADDRESS: 'off',
    REDIS_URL: '',
    LOG_LEVEL: 'error',
  };
  const output = await run(process.execPath, flags, {
    input: script,
    env,
    cwd: import.meta.dirname,
  });
  const refusal = expect.stringContaining(
    `ListTooLargeError: cannot list configmaps in "${namespace}": a tenant's lists under way may take 32 MiB`,
  );
  expect(JSON.parse(output)).toEqual([refusal, 20, refusal, 36]);
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  await plane.client.request({ method: 'DELETE', path });
});
