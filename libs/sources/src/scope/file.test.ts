import { mkdir, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { tempDir } from 'coppice/testing';
import { expect, test } from 'vitest';
import { follow } from './context.fixture.ts';
import { fileScope, olmScope } from './file.ts';

test('a file is followed, and the scope stands while it is missing, blank or invalid', async () => {
  await using dir = await tempDir();
  const path = join(dir.path, 'namespaces');
  await using scope = follow(fileScope(path, { intervalMs: 5 }));
  const complains = (text: string) => expect.poll(() => scope.problems.at(-1)).toContain(text);
  await complains('ENOENT');
  expect(scope.problems).toHaveLength(1);

  await writeFile(path, 'a\nb\n');
  await expect.poll(() => scope.seen).toEqual(['a,b']);
  await writeFile(path, '');
  await complains('names no namespace');
  await writeFile(path, 'a\nTeam C\n');
  await complains('"Team C" is not');
  await writeFile(path, 'X\n'.repeat(2 ** 20));
  await complains('over the limit of 1 MiB');
  await rm(path);
  await complains('ENOENT');
  await writeFile(path, '[]');
  await expect.poll(() => scope.seen).toEqual(['a,b', '']);
});

test.for([
  ['UTF-8 with a byte-order mark', (text) => Buffer.from(`\uFEFF${text}`)],
  ['UTF-16, by PowerShell', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['Windows-1252', (text) => Buffer.from(text, 'latin1')],
])('a file saved as %s gives the same scope', async ([, encode]) => {
  await using dir = await tempDir();
  const path = join(dir.path, 'namespaces');
  await writeFile(path, encode('# équipes\r\na\r\n\r\nb \r\n'));
  await using scope = follow(fileScope(path, { intervalMs: 5 }));
  await expect.poll(() => scope.seen).toEqual(['a,b']);
});

test("OLM's annotation is followed through the kubelet's swaps of a volume", async () => {
  await using dir = await tempDir();
  const at = (...parts: string[]) => join(dir.path, ...parts);
  let generation = 0;
  async function project(text: string) {
    const data = `..${++generation}`;
    await mkdir(at(data));
    await writeFile(at(data, 'annotations'), text);
    await symlink(data, at('..data_tmp'));
    await rename(at('..data_tmp'), at('..data'));
  }
  await project('olm.operatorGroup="g"\nolm.targetNamespaces="a"');
  await symlink('..data/annotations', at('annotations'));

  await using scope = follow(olmScope(at('annotations'), { intervalMs: 5 }));
  await expect.poll(() => scope.seen).toEqual(['a']);
  await project('olm.operatorGroup="g"');
  await expect.poll(() => scope.problems.join()).toContain('no olm.targetNamespaces');
  await project('olm.targetNamespaces="a,b"');
  await expect.poll(() => scope.seen).toEqual(['a', 'a,b']);
  await project('olm.targetNamespaces=""');
  await expect.poll(() => scope.seen).toEqual(['a', 'a,b', 'all']);
});
