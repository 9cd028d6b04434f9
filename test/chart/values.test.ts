import { readFileSync, writeFileSync } from 'node:fs';
import { findProgram, run, tempDir } from 'coppice/testing';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { chart } from './render.fixture.ts';

/** Runs `helm template` as the docs do, with one values file. */
async function template(contents, ...flags) {
  await using dir = await tempDir();
  const file = `${dir.path}/my values.yaml`;
  writeFileSync(file, contents);
  const args = ['template', 'coppice', chart, '-n', 'coppice-system', '-f', file, ...flags];
  return await run(await findProgram('helm'), args);
}

const isMap = (value) => typeof value === 'object' && !Array.isArray(value);
const isEmpty = (value) =>
  typeof value === 'object' ? Object.values(value).every(isEmpty) : !value;

/** Every key in `values`, at every depth, with its path. */
const keysOf = (values, above = []) =>
  Object.entries(values).flatMap(([key, value]) => {
    const path = [...above, key];
    return [{ path, value }, ...(isMap(value) ? keysOf(value, path) : [])];
  });

/** A values file in which each of `keys` is written with nothing after its colon. */
function leftEmpty(keys) {
  const values = {};
  for (const { path } of keys) {
    path.slice(0, -1).reduce((map, key) => (map[key] ??= {}), values)[path.at(-1)] = null;
  }
  return stringify(values, { nullStr: '' });
}

describe('a key that is left empty', () => {
  const keys = keysOf(parse(readFileSync(`${chart}/values.yaml`, 'utf8')));
  const nameOf = ({ path }) => path.join('.');
  const isRemovable = (key) => /^(apps|valkey)\.(\w*[rR]esources|runAsUser)/.test(nameOf(key));
  const meansDefault = (key) => isEmpty(key.value) || key.path[0] === 'flowControl';

  // Keys of one depth cannot hide one another, so one file tries them all.
  describe.each([1, 2, 3, 4])('at depth %i', (depth) => {
    const here = keys.filter(({ path }) => path.length === depth);

    test('is taken as empty, if its default is', async () => {
      expect(await template(leftEmpty(here.filter(meansDefault)))).toBe(await template(''));
    });

    test('is otherwise named in an error, or removes a resource limit or the user', async () => {
      const needed = here.filter((key) => !meansDefault(key) && !isRemovable(key));
      const lines = (await template(leftEmpty(needed)).then(() => '', String)).split('\n');
      const isNamed = ({ path }) => lines.some((line) => path.every((key) => line.includes(key)));
      const ignored = needed.filter((key) => !isNamed(key));
      // What the schema does not ask for, as after `--reuse-values`, must fall back on its default.
      expect(await template(leftEmpty(ignored)), ignored.map(nameOf).join()).toBe(
        await template(''),
      );
      expect(await template(leftEmpty(here.filter(isRemovable)))).not.toMatch(/null$|<nil>/m);
    });
  });

  test.each([
    ['valkey:\n', /valkey/],
    ['valkey:\n  maxMemory:\n', /valkey.*maxMemory/],
    ["valkey: {maxMemory: ''}", /valkey.maxMemory/],
    ['apps: {overrides: {health-observer: {replicas: }}}', /health-observer.replicas/],
    ['hierarchy:\n  roots:\n    -\n', /hierarchy.roots/],
  ])('as in %j, is named by the schema', async (text, key) => {
    const error = await template(text).then(() => 'it rendered', String);
    expect(error).toContain('schema');
    expect(error).toMatch(key);
  });
});

describe('a values file', () => {
  const clean = `hierarchy:
  roots: [tenants, partners]
apps:
  replicas: 3
  podAnnotations:
    owner: Zoë
networkPolicy:
  enabled: false
`;
  const crlf = clean.replaceAll('\n', '\r\n');

  test.each([
    ['CRLF', crlf],
    ['a byte-order mark', `\ufeff${crlf}`],
    ['no last line end', clean.trimEnd()],
    ['trailing spaces and blank lines', clean.replaceAll('\n', '  \n\n')],
    ['a comment and a document marker', `# Ours\n---\n${clean}`],
    ['"no" for false, and 3.0', clean.replace('false', 'no').replace('3', '3.0')],
    ['a list whose entries are commented out', `${clean}scope:\n  namespaces:\n  # - shared\n`],
    ['JSON', JSON.stringify(parse(clean), undefined, '\t')],
  ])('with %s gives what a clean one does', async (_, text) => {
    expect(await template(text)).toBe(await template(clean));
  });
});

test('an old Kubernetes is refused, but not the version that helm template assumes', async () => {
  const old = '--kube-version=1.29.0';
  expect(await template('', old)).toBe(await template(''));
  await expect(template('', old, '--api-versions=v1/Namespace')).rejects.toThrow(
    /needs Kubernetes 1.30 or later.* has v1.29.0/,
  );
  await expect(
    template('', '--kube-version=1.30.2-eks-1552ad0', '--api-versions=v1/Namespace'),
  ).resolves.toBeDefined();
});
