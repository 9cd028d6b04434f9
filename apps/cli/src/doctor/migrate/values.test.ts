import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { planRelease } from './values.ts';

async function plan(files, set = []) {
  await using dir = await tempDir();
  const values = files.map((_, index) => path.join(dir.path, `values ${index}.yaml`));
  await Promise.all(files.map((it, index) => it !== undefined && writeFile(values[index], it)));
  return await planRelease({ namespace: 'platform', values, set }, 'v1.34.3-eks-1a2b3c');
}

const clean = 'hierarchy:\n  roots:\n    - org\n';

test('a file with a byte-order mark and CRLF is read', async () => {
  const file = `\ufeff${clean.replaceAll('\n', '\r\n')}`;
  expect((await plan([file])).settings.roots).toEqual(['org']);
});

test("later values are merged into earlier ones and the chart's defaults", async () => {
  const first = 'hierarchy: {roots: [a, b], adopt: team-.*}\nscope: {operatorNamespaces: [ops]}';
  const { settings, required } = await plan([first, clean], ['hierarchy.maxDepth=3']);
  expect(settings).toMatchObject({ roots: ['org'], maxDepth: 3, maxNamespacesPerTenant: 5000 });
  expect(required).toEqual(['org', 'ops']);
  expect(settings.adopt.matches('team-a')).toBe(true);
  const names = ['kube-addons', 'platform', 'ops', 'org'];
  expect(names.map((it) => settings.excluded.matches(it))).toEqual([true, true, true, false]);
});

test.each([
  [undefined, /values 0\.yaml: no such file/],
  ['hierarchy:\n\troots: [org]', /values 0\.yaml.*line 2/s],
  ['hierarchy: {root: [org]}', /hierarchy.*root/s],
])('the error for %j names the cause', async (file, message) => {
  await expect(plan([file])).rejects.toThrow(message);
});
