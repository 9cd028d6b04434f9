import { mkdirSync, writeFileSync } from 'node:fs';
import { findProgram, run, tempDir } from 'coppice/testing';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { appScript, nodeFlags, packageFile } from '../installation.ts';
import { inject } from './inject.ts';
import { everyWorkload, operatorYaml } from './operator.fixture.ts';
import { accountPath } from './sidecar.ts';

const injected = (text, options = {}) =>
  inject([{ name: 'a.yaml', text }], { scope: 'ops', ...options });
const dialect = { merge: true, uniqueKeys: false };
const valuesOf = (text) => parseAllDocuments(text, dialect).map((it) => it.toJS());
const podOf = (spec) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec });
const podYaml = (spec) => stringify(podOf(spec), { aliasDuplicateObjects: false });
const specAfter = (spec, options = {}) => parse(injected(podYaml(spec), options).text).spec;
const envOf = ({ env }) => Object.fromEntries(env.map(({ name, value }) => [name, value]));

const main = { name: 'main', image: 'main' };
const ourMount = { name: 'coppice-gateway-account', mountPath: accountPath, readOnly: true };
const toGateway = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '10443' };

/** Whether `part` is `whole` with some items left out. */
function isSubsequence(part, whole) {
  let at = 0;
  for (const item of whole) if (item === part[at]) at++;
  return at === part.length;
}

describe('the text', () => {
  test.each([
    ['LF', operatorYaml],
    ['CRLF', operatorYaml.replaceAll('\n', '\r\n')],
  ])('with %s only gains lines, and only once', (_, source) => {
    const { text, warnings } = injected(source);
    expect(isSubsequence(source.split('\n'), text.split('\n'))).toBe(true);
    expect(new Set(text.match(/\r?\n/g)).size).toBe(1);
    expect(injected(text).text).toBe(text);
    expect(warnings).toEqual([]);
    const { containers, initContainers, volumes } = valuesOf(text)[2].spec.template.spec;
    expect(envOf(containers[0])).toEqual({ GREETING: 'Zoë', ...toGateway });
    expect(containers[0].volumeMounts).toEqual([ourMount]);
    expect(initContainers).toMatchObject([{ args: ['run', 'gateway'], restartPolicy: 'Always' }]);
    expect(volumes).toHaveLength(3);
  });

  test.each([undefined, 2, '\t'])('stays JSON, with the indentation %j', (indent) => {
    const pod = podOf({ initContainers: [main], containers: [{ ...main, env: [] }] });
    const source = JSON.stringify({ ...pod, large: 0 }, undefined, indent).replace(
      /0(\s*}$)/,
      '9007199254740993$1',
    );
    const { text } = injected(source);
    expect(JSON.parse(text).spec).toEqual(specAfter(pod.spec));
    expect(text).toContain('9007199254740993');
  });

  const head = 'apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n';
  test.each([
    [
      'keys with no value',
      'spec:\n  volumes:\n  initContainers: ~\n  containers:\n    - env: # none\n      name: a\n      volumeMounts: [] # none\n',
    ],
    ['no last newline', 'spec:\n  containers:\n  - name: a\n    env:'],
    ['a block scalar last', 'spec:\n  containers:\n  - name: a\n    image: |+\n      a\n\n'],
    [
      'flow with comments',
      'spec: {containers: [ # all\n  {name: a, env: [{name: A}, ], volumeMounts: }, # first\n ]}\n',
    ],
    [
      'a repeated key',
      'spec:\n  containers:\n  - name: a\n    env: [{name: A}]\n    env: [{name: B}]\n',
    ],
    [
      'a shared list',
      'spec:\n  containers:\n  - name: e1\n    env: &env\n    - {name: A, value: "0644"}\n  - name: b\n    env: *env\nother: *env\n',
    ],
    [
      'a shared empty list',
      'spec:\n  containers:\n  - name: a\n    env: &none []\n    volumeMounts: *none\nother: *none\n',
    ],
    [
      'a merged container',
      'other: &base\n  mode: 0644\n  env: [{name: A}]\nspec:\n  containers:\n  - &a\n    <<: *base\n    name: a\n  - <<: [*a]\n    name: b\n',
    ],
    [
      'a variable to replace',
      'spec:\n  containers:\n  - name: a\n    env:\n    - name: KUBERNETES_SERVICE_HOST\n      value: api # ours\n',
    ],
  ])('can have %s', (_, body) => {
    const [before] = valuesOf(`${head}${body.replace(/\n?$/, '\n')}`);
    const { text } = injected(head + body);
    expect(valuesOf(text)).toEqual([{ ...before, spec: specAfter(before.spec) }]);
    expect(text.match(/#.*/g)).toEqual(body.match(/#.*/g));
    expect(injected(text).text).toBe(text);
  });

  test('is refused if its lines end with CR', () => {
    expect(() => injected(operatorYaml.replaceAll('\n', '\r'))).toThrow('CR alone');
  });

  test.each([
    ['{"kind": "Pod"}\n{"kind": "Pod"}\n', 'line 2: an object follows another'],
    ['kind: Pod\nspec: {{ .Values.spec }}\n', 'line 2: a key is not text; if this is a template'],
  ])('%j is refused', (source, cause) => {
    expect(() => injected(source)).toThrow(cause);
  });

  test('means the same in any layout', async () => {
    const listOf = (item) => fc.constantFrom(undefined, null, [], [item]);
    const container = fc.record({
      name: fc.constant('a'),
      env: fc.oneof(listOf({ name: 'A', value: 'x\ny' }), listOf({ name: 'B' })),
      volumeMounts: listOf({ name: 'v', mountPath: '/v' }),
    });
    const spec = fc.record({
      initContainers: fc.array(container, { maxLength: 2 }),
      volumes: listOf({ name: 'v' }),
      containers: fc.array(container, { minLength: 1, maxLength: 3 }),
    });
    const layout = fc.record({
      indent: fc.integer({ min: 2, max: 4 }),
      indentSeq: fc.boolean(),
      collectionStyle: fc.constantFrom('any', 'flow'),
      nullStr: fc.constantFrom('', 'null'),
      aliasDuplicateObjects: fc.boolean(),
    });
    const property = fc.property(spec, layout, (given, options) => {
      const { text } = injected(stringify(podOf(given), options));
      expect(parse(text).spec).toEqual(specAfter(given));
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

describe('the workloads', () => {
  const workloads = everyWorkload({ containers: [main] });
  const countIn = (text) => text.match(/GATEWAY_SCOPE/g)?.length ?? 0;

  test('are of every kind, in documents and in Lists', () => {
    const inner = { apiVersion: 'v1', kind: 'PodList', items: [{ spec: { containers: [main] } }] };
    const list = { apiVersion: 'v1', kind: 'List', items: [...workloads, inner] };
    expect(countIn(injected(workloads.map((it) => stringify(it)).join('---\n')).text)).toBe(9);
    expect(countIn(injected(stringify(list)).text)).toBe(10);
  });

  test('of an unknown kind are left, with a warning', () => {
    const source = stringify({ ...workloads[3], apiVersion: 'example.org/v1' });
    expect(injected(source)).toEqual({
      text: source,
      warnings: [
        expect.stringContaining('no workload'),
        expect.stringContaining('kind is unknown'),
      ],
    });
  });

  test('can be chosen by name', () => {
    const source = `${podYaml({ containers: [main] })}---\n${operatorYaml}`;
    expect(countIn(injected(source, { workload: ['p'] }).text)).toBe(1);
    expect(() => injected(source, { workload: ['q'] })).toThrow('there is no workload "q"');
  });

  test('with no token are left, with a warning, unless there are no others', () => {
    const closed = podYaml({ automountServiceAccountToken: false, containers: [main] });
    const { text, warnings } = injected(`${closed}---\n${operatorYaml}`);
    expect(text.startsWith(closed)).toBe(true);
    expect(warnings).toEqual([
      expect.stringMatching(/^Pod "p" is left as it is: no container has a token/),
    ]);
    expect(() => injected(closed)).toThrow('automountServiceAccountToken is false');
    const account =
      'apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default}\nautomountServiceAccountToken: no\n';
    expect(() => injected(`${account}---\n${podYaml({ containers: [main] })}`)).toThrow(
      'has a token',
    );
    const ofAnother = podYaml({ serviceAccount: 'another', containers: [main] });
    expect(countIn(injected(`${account}---\n${ofAnother}`).text)).toBe(1);
  });
});

describe('a pod', () => {
  const mounting = (name, mountPath = accountPath) => ({
    ...main,
    name,
    volumeMounts: [{ name, mountPath }],
  });

  test('starts the gateway before its init containers, which use it too', () => {
    const { initContainers } = specAfter({ initContainers: [main], containers: [main] });
    expect(initContainers.map(({ name }) => name)).toEqual(['coppice-gateway', 'main']);
    expect(envOf(initContainers[1])).toEqual(toGateway);
  });

  test('gives the gateway a token that it mounts itself, and no other container gains it', () => {
    const { containers, initContainers } = specAfter({
      automountServiceAccountToken: false,
      containers: [mounting('token', `${accountPath}/`), main],
    });
    expect(initContainers[0].volumeMounts).toContainEqual({ ...ourMount, name: 'token' });
    expect(containers[0].volumeMounts).toEqual([ourMount]);
    expect(containers[1]).toEqual(main);
  });

  test('keeps the token from a container that hides it', () => {
    const volumes = [{ name: 'none', emptyDir: {} }];
    const { containers } = specAfter({ volumes, containers: [main, mounting('none')] });
    expect(containers[1]).toEqual(mounting('none'));
  });

  test('gives the gateway its own address for the API server', () => {
    const env = [{ name: 'KUBERNETES_SERVICE_HOST', value: 'api.example' }];
    const { containers, initContainers } = specAfter({ containers: [{ ...main, env }] });
    expect(envOf(containers[0])).toEqual(toGateway);
    expect(initContainers[0].env).toContainEqual(env[0]);
  });

  test("gives the gateway's address to a variable that refers to the server's", () => {
    const env = [{ name: 'URL', value: 'https://$(KUBERNETES_SERVICE_HOST)' }];
    const { containers } = specAfter({ containers: [{ ...main, env }] });
    expect(containers[0].env.map(({ name }) => name)).toEqual([...Object.keys(toGateway), 'URL']);
  });

  test('keeps the ports that it uses', () => {
    const busy = { ...main, ports: [{ containerPort: 10443 }], args: ['--metrics=:10480'] };
    const { containers, initContainers } = specAfter({ containers: [busy] });
    expect(envOf(initContainers[0])).toMatchObject({
      GATEWAY_PORT: '10444',
      METRICS_ADDRESS: ':10481',
    });
    expect(envOf(containers[0]).KUBERNETES_SERVICE_PORT).toBe('10444');
  });

  test('that runs as root has a gateway that does not', () => {
    const { initContainers } = specAfter({ securityContext: { runAsUser: 0 }, containers: [main] });
    expect(initContainers[0].securityContext.runAsUser).toBe(1000);
  });

  test('that has a gateway keeps what the flags do not change', () => {
    const first = injected(operatorYaml, { image: 'mine:1', onLeave: 'drop' }).text;
    const tuned = first.replace('768Mi', '2Gi');
    expect(injected(tuned).text).toBe(tuned);
    const changed = {
      scope: 'no',
      image: 'mine:2',
      onLeave: 'keep',
      port: 2000,
      metricsPort: 2001,
    };
    expect(valuesOf(injected(tuned, changed).text)).toEqual(
      valuesOf(injected(operatorYaml, changed).text.replace('768Mi', '2Gi')),
    );
  });

  test.each([
    [{ hostNetwork: true, containers: [main] }, /node's ports 10443 and 10480/],
    [{ containers: [{ ...main, args: ['--kubeconfig=/k'] }] }, /passes the gateway by/],
    [
      { containers: [{ ...main, env: [{ name: 'WATCH_NAMESPACE', value: 'a' }] }] },
      /all namespaces/,
    ],
  ])('%j gets a warning', (spec, warning) => {
    expect(injected(podYaml(spec)).warnings).toEqual([expect.stringMatching(warning)]);
  });

  test.each([
    [{ containers: [mounting('a'), mounting('b')] }, /"a" and "b" mount different accounts/],
    [{ containers: [mounting('a', `${accountPath}/token`)] }, /mount one volume/],
    [{ containers: [{ ...main, name: 'coppice-gateway' }] }, /rename that one/],
    [{ containers: [{ ...main, ports: [{ containerPort: 2000 }] }] }, /choose another --port/],
    [{ containers: [{ ...main, env: 'A=1' }] }, /containers\[0\]\.env/],
    [{ containers: [main], os: { name: 'windows' } }, /Windows/],
    [null, /pod spec is not valid/],
  ])('%j is refused', (spec, cause) => {
    const attempt = () => injected(podYaml(spec), { port: 2000 });
    expect(attempt).toThrow(/^a\.yaml: Pod "p": /);
    expect(attempt).toThrow(cause);
  });
});

describe('the command', () => {
  const cli = [...nodeFlags, appScript('cli')];
  const command = (args, input?) =>
    run(process.execPath, [...cli, 'gateway', 'inject', '--scope=ops', ...args], { input });

  test("joins standard input and a file in PowerShell's encoding", async () => {
    await using dir = await tempDir();
    writeFileSync(`${dir.path}/a.yaml`, `\ufeff${operatorYaml}`, 'utf16le');
    const { text } = injected(operatorYaml);
    expect(await command([`${dir.path}/a.yaml`, '-'], `\ufeff${operatorYaml}`)).toBe(
      `---\n${text}---\n${text}`,
    );
  });

  test('names the line that cannot be parsed', async () => {
    await expect(command([], 'a: 1\n---\nb:\n\tc: 1\n')).rejects.toThrow(
      /coppice: standard input: line 4: .*$/,
    );
  });

  test("is Helm's post-renderer", async () => {
    await using dir = await tempDir();
    mkdirSync(`${dir.path}/chart/templates`, { recursive: true });
    writeFileSync(`${dir.path}/chart/Chart.yaml`, 'apiVersion: v2\nname: a\nversion: 1.0.0\n');
    writeFileSync(`${dir.path}/chart/templates/all.yaml`, podYaml({ containers: [main] }));
    const script = `#!/bin/sh\nexec '${[process.execPath, ...cli].join("' '")}' "$@"\n`;
    writeFileSync(`${dir.path}/coppice`, script, { mode: 0o755 });
    const env = { HOME: dir.path, PATH: `${dir.path}:${process.env.PATH}` };
    const helm = async (...args) => run(await findProgram('helm'), args, { env });
    await helm('plugin', 'install', packageFile('deploy/helm-plugin'));
    const flags = ['--post-renderer=coppice-gateway', '--post-renderer-args=--scope=ops'];
    const [pod] = valuesOf(await helm('template', `${dir.path}/chart`, ...flags));
    expect(pod.spec).toEqual(specAfter({ containers: [main] }));
  });
});
