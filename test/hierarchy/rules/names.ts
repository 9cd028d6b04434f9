import { KubeClient, Namespace, Role, RoleBinding } from 'coppice/kube';
import { OperatorScope, SubnamespaceAnchor } from 'coppice/tenancy';
import { test } from 'vitest';
import {
  admin,
  create,
  dryRun,
  find,
  grant,
  grow,
  manifest,
  outcome,
  sandbox,
  userOf,
  watcherUser,
} from '../cluster.fixture.ts';

const claim = (client: KubeClient, key: string, fields?: object) =>
  outcome(client.create(manifest(SubnamespaceAnchor, key, fields), dryRun));

export function nameRules() {
  test("a tenant cannot take a name with another's prefix, and is told one that will do", async ({
    expect,
  }) => {
    await Promise.all([grow('tenants', 'elm'), grow('tenants', 'oak', 'oak-db')]);
    await grow('tenants', 'oak-red');
    const [oak, red] = await Promise.all([userOf('oak', ['oak']), userOf('red', ['oak-red'])]);
    expect(await claim(oak, 'oak/elm-web')).toMatch(/403.*the tenant "elm".*such as "oak-web"$/);
    expect(await claim(oak, 'oak/oak-web')).toBe('allowed');
    expect(await claim(oak, 'oak/elm-db')).toMatch(/such as "oak-elmdb"$/);
    expect(await claim(oak, 'oak/oak-red-1')).toMatch(/the tenant "oak-red"/);
    expect(await claim(red, 'oak-red/oak-red-1')).toBe('allowed');
    expect(await claim(red, 'oak-red/oak-1')).toMatch(/the tenant "oak"/);
    const exported = { metadata: { finalizers: ['hnc.x-k8s.io'] }, status: { status: 'Ok' } };
    expect(await claim(oak, 'oak/elm-web', exported)).toMatch(/the tenant "elm"/);

    // Only someone who could convert a namespace is told how.
    expect(await claim(oak, 'oak/elm')).toMatch(/409.*already exists.*such as "oak-elm"$/);
    expect(await claim(admin, 'oak/elm')).toMatch(/409.*convert it with the annotation/);

    await grow('oak', 'elm-lent');
    expect(await find(Namespace, 'elm-lent')).toBeDefined();
  });

  test("a new tenant needs the admin of the one whose prefix it has, and hears of others' use of its own", async ({
    expect,
  }) => {
    await grow('tenants', 'fir', 'yew-old');
    const { kubeconfig, username } = await sandbox.plane.serviceAccount('default', 'planter');
    const kubectl = (line: string) => sandbox.plane.kubectl(line.split(' '));
    await kubectl('-n tenants create role planter --verb=create --resource=subnamespaceanchors');
    await kubectl(`-n tenants create rolebinding planter --role=planter --user=${username}`);
    const warnings: string[] = [];
    const onWarning = (it: string) => warnings.push(it);
    await using planter = await KubeClient.connect({ kubeconfig, env: {}, onWarning });

    await expect.poll(() => claim(planter, 'tenants/fir-x')).toMatch(/the tenant "fir"/);
    await kubectl(`-n fir create rolebinding keeper --clusterrole=admin --user=${username}`);
    await expect.poll(() => claim(planter, 'tenants/fir-x')).toBe('allowed');
    expect(await claim(planter, 'tenants/yew')).toBe('allowed');
    expect(warnings.join()).toContain('begin with "yew-" (yew-old)');
  });

  test('a RoleBinding reserves every name that it mentions', async ({ expect }) => {
    await Promise.all([grow('tenants', 'alder'), grow('tenants', 'hazel')]);
    const subjects = Array.from({ length: 1000 }, (_, index) => ({
      kind: 'ServiceAccount',
      name: 'ci',
      namespace: `mentioned-${index}`,
    }));
    await create(RoleBinding, 'alder/wide', { ...grant('view', ''), subjects });
    await expect
      .poll(() => claim(admin, 'hazel/mentioned-999'))
      .toMatch(/403.*has a subject in "mentioned-999"/);
    expect(await claim(admin, 'alder/mentioned-999')).toBe('allowed');
  });

  test("a tenant cannot gain an operator by taking a name in that operator's scope", async ({
    expect,
  }) => {
    await Promise.all([grow('tenants', 'aspen'), grow('tenants', 'rowan')]);
    const [aspen, rowan] = await Promise.all(['aspen', 'rowan'].map((it) => userOf(it, [it])));
    await create(OperatorScope, 'bundles-system/ahead', {
      spec: {
        ...{ serviceAccountName: 'operator', clusterRoles: ['view'] },
        ...{ subtrees: ['rowan', 'payroll'], namespaces: ['ledger', 'aspen-db'] },
      },
    });
    for (const name of ['payroll', 'ledger']) {
      await expect
        .poll(() => claim(aspen, `aspen/${name}`))
        .toMatch(new RegExp(`403.*an OperatorScope lists.*such as "aspen-${name}"`));
    }
    expect(await claim(aspen, 'aspen/aspen-db')).toBe('allowed');
    expect(await claim(rowan, 'rowan/ledger')).toBe('allowed');
    expect(await claim(admin, 'aspen/ledger')).toBe('allowed');
  });

  test("a tenant cannot gain or escape a root's objects by taking a name in their selectors", async ({
    expect,
  }) => {
    await grow('tenants', 'birch');
    const birch = await userOf('birch', ['birch']);
    for (const [name, selector, text] of [
      ['vault', 'treeSelect', 'vault'],
      ['exempt', 'treeSelect', 'birch, !exempt'],
      ['safe', 'select', 'kubernetes.io/metadata.name in (safe, birch-safe)'],
    ]) {
      const annotations = { [`propagate.hnc.x-k8s.io/${selector}`]: text };
      await create(Role, `tenants/for-${name}`, { metadata: { annotations } });
      await expect
        .poll(() => claim(birch, `birch/${name}`))
        .toMatch(/403.*in "tenants" singles out/);
      expect(await claim(admin, `birch/${name}`)).toBe('allowed');
    }
    for (const name of ['birch-safe', 'unselected'])
      expect(await claim(birch, `birch/${name}`)).toBe('allowed');
  });

  test('admission reads a free name once, and afresh for the next anchor', async ({ expect }) => {
    await grow('tenants', 'larch');
    let tries = 0;
    // On a busy machine the first webhook's finding can lapse before the second is called.
    const readsOfOneClaim = async () => {
      const name = `larch-${++tries}`;
      await admin.create(manifest(SubnamespaceAnchor, `larch/${name}`), dryRun);
      const events = await sandbox.plane.auditEvents({ user: watcherUser });
      return events.filter(({ objectRef }) => objectRef?.name === name).length;
    };
    await expect.poll(readsOfOneClaim).toBe(1);

    await admin.create(manifest(Namespace, `larch-${tries}`));
    expect(await claim(admin, `larch/larch-${tries}`)).toMatch(/409.*already exists/);
  });
}
