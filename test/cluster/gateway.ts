// An unmodified Traefik, with in-cluster configuration and an injected gateway.
import assert from 'node:assert/strict';
import { Pod, Secret } from 'coppice/kube';
import { until } from 'coppice/testing';
import { stringify } from 'yaml';
import { accountPath } from '../../apps/cli/src/gateway/sidecar.ts';
import { addRoute, readsIn, traefikAccess, traefikArgs } from '../proxy/traefik.fixture.ts';
import { bind } from '../proxy/world.fixture.ts';

const namespace = 'bundles-system';
const webPort = 8000;
const backendPort = 8001;

/** The first has the token that Kubernetes mounts, and the second one that the test can replace. */
const routers = ['mounted', 'rotated'];

function podOf(name, traefikImage, image) {
  const securityContext = {
    runAsUser: 65532,
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  const container = {
    name: 'traefik',
    image: traefikImage,
    args: traefikArgs(webPort),
    securityContext,
  };
  const sources = [
    { secret: { name: 'traefik-token' } },
    { configMap: { name: 'kube-root-ca.crt' } },
    {
      downwardAPI: {
        items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }],
      },
    },
  ];
  const ownToken = {
    automountServiceAccountToken: false,
    containers: [{ ...container, volumeMounts: [{ name: 'account', mountPath: accountPath }] }],
    volumes: [{ name: 'account', projected: { sources } }],
  };
  const script = `http.createServer((_, it) => it.end()).listen(${backendPort}, '127.0.0.1')`;
  const backend = { name: 'backend', image, command: ['node', '-e', script], securityContext };
  const labels = { 'app.kubernetes.io/name': 'traefik' };
  const { containers, ...rest } = name === 'rotated' ? ownToken : { containers: [container] };
  const spec = { serviceAccountName: 'traefik', terminationGracePeriodSeconds: 1, ...rest };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { namespace, name, labels } };
  return { ...pod, spec: { ...spec, containers: [...containers, backend] } };
}

/** The steps, which need the tenant `acme`. `add` makes a subnamespace. */
export function gatewaySteps({ client, kubectl, coppiceWith, image, traefikImage }, add) {
  const inSidecar = (pod, script) =>
    kubectl(['exec', '-n', namespace, pod, '-c', 'coppice-gateway', '--', 'node', '-p', script]);
  async function statusOf(pod, path) {
    const script = `http.get('http://127.0.0.1:${webPort}${path}', (it) => process.exit(console.log('status', it.statusCode))), ''`;
    return Number(/status (\d+)/.exec(await inSidecar(pod, script))[1]);
  }
  const answer = (name, status) =>
    Promise.all(
      routers.map((pod) =>
        until(
          `${status} from ${pod} for ${name}`,
          async () => (await statusOf(pod, `/${name}/`)) === status,
        ),
      ),
    );
  async function addRouted(name) {
    await add('acme', name);
    await addRoute(client, name, backendPort);
    await answer(name, 200);
  }

  /**
   * A kubelet renews a token of its own after eight minutes at the soonest. So this one comes from a
   * Secret, which it swaps into the volume in the same way. Deleting the result revokes the token.
   */
  async function issueToken(name) {
    const secret = (secretName, fields = {}) => ({
      ...{ apiVersion: Secret.apiVersion, kind: Secret.kind },
      metadata: { namespace, name: secretName },
      ...fields,
    });
    const holder = await client.create(secret(name));
    const bound = ['--bound-object-kind=Secret', `--bound-object-name=${name}`];
    const token = (await kubectl(['create', 'token', 'traefik', '-n', namespace, ...bound])).trim();
    await client.apply(secret('traefik-token', { data: { token: btoa(token) } }));
    return { holder, token };
  }
  const scrape = "http.get('http://127.0.0.1:10480/metrics', (it) => it.pipe(process.stdout)), ''";
  const reads = () =>
    Promise.all(routers.map(async (pod) => readsIn(await inSidecar(pod, scrape))));
  let first;

  return {
    async 'an injected Traefik serves a route in a new subnamespace'() {
      for (const object of traefikAccess(namespace, 'acme')) await client.apply(object);
      first = await issueToken('first-token');
      const manifests = routers
        .map((name) => stringify(podOf(name, traefikImage, image)))
        .join('---\n');
      const flags = ['--scope=traefik', '--on-leave=drop', `--image=${image}`];
      await kubectl(['create', '-f-'], await coppiceWith(manifests, 'gateway', 'inject', ...flags));
      await kubectl([
        'wait',
        '-n',
        namespace,
        'pod',
        ...routers,
        '--for=condition=Ready',
        '--timeout=3m',
      ]);
      await addRouted('acme-web');
    },

    async 'it follows the scope after its token is replaced and revoked, with no restart'() {
      const before = await reads();
      const second = await issueToken('second-token');
      // A change to the pod makes the kubelet refresh its volumes now.
      await until("Traefik's copy of the token", async () => {
        await kubectl([
          'annotate',
          '--overwrite',
          '-n',
          namespace,
          'pod/rotated',
          `at=${Date.now()}`,
        ]);
        const copy = await inSidecar(
          'rotated',
          "fs.readFileSync('/var/run/coppice/account/token', 'utf8')",
        );
        return copy.trim() === second.token;
      });
      await client.delete(first.holder);
      // The API server remembers a token that it has accepted for ten seconds.
      const asFirst = `
        https.get({ host: process.env.KUBERNETES_SERVICE_HOST, port: process.env.KUBERNETES_SERVICE_PORT, path: '/api',
          ca: fs.readFileSync('${accountPath}/ca.crt'), headers: { authorization: 'Bearer ${first.token}' } },
          (it) => process.exit(console.log('status', it.statusCode))), ''`;
      await until('the first token to be refused', async () =>
        (await inSidecar('rotated', asFirst)).includes('status 401'),
      );

      await addRouted('acme-rotated');
      await kubectl(['delete', 'subnamespaceanchor', '-n', 'acme', 'acme-web', '--wait=false']);
      await answer('acme-web', 404);
      assert.deepEqual(await reads(), before);
      for (const name of routers) {
        const { status } = await client.get(Pod, { namespace, name });
        const containers = [...status.initContainerStatuses, ...status.containerStatuses];
        assert.deepEqual(
          containers.map(({ restartCount }) => restartCount),
          [0, 0, 0],
        );
      }
      await kubectl(['delete', '-n', namespace, 'pod', ...routers, '--wait=false']);
      const access = traefikAccess(namespace, 'acme').map((it) => stringify(it));
      await kubectl(['delete', '--wait=false', '-f-'], access.join('---\n'));
    },

    async "a tenant's kubectl reads logs and runs a command through coppice proxy"() {
      await bind(
        client,
        { namespace: 'acme', name: 'alice', role: 'admin' },
        { kind: 'User', name: 'alice' },
      );
      const command = ['node', '-e', "console.log('started'); setInterval(Date.now, 1000)"];
      await client.create({
        ...{ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'acme', name: 'shell' } },
        spec: { containers: [{ name: 'shell', image, command }], terminationGracePeriodSeconds: 0 },
      });
      await kubectl(['wait', '-n', 'acme', 'pod/shell', '--for=condition=Ready', '--timeout=3m']);
      const proxied = (input, ...args) =>
        coppiceWith(input, 'proxy', '--as=alice', '-n', 'acme', '--', 'kubectl', ...args);
      assert.match(
        await proxied('', 'get', 'pods', '-A'),
        /^NAMESPACE .*\nacme +shell +1\/1 .*\n$/,
      );
      await until('the log', async () => (await proxied('', 'logs', 'shell')) === 'started\n');
      assert.equal(await proxied('typed', 'exec', '-i', 'shell', '--', 'cat'), 'typed');
      await kubectl(['delete', '-n', 'acme', 'pod/shell', 'rolebinding/alice']);
      const left = async () =>
        (await kubectl(['get', 'rolebindings', '-A', '--field-selector=metadata.name=alice'])) ===
        '';
      await until('the copies to go', left);
    },
  };
}
