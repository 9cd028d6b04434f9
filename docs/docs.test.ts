import { existsSync, globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { redisAclRules } from 'coppice/redis';
import { expect, test } from 'vitest';

const root = path.join(import.meta.dirname, '..');
const pages = globSync(['*.md', 'docs/**/*.md'], { cwd: root });
const read = (file) => readFileSync(path.resolve(root, file), 'utf8');

// The compiler checks the files in examples/, so a page may show TypeScript only from there.
test.each(pages)('the code in %s is that of its example files', (page) => {
  const blocks = read(page).matchAll(/(?:<!-- (\S+) -->\n+)?```ts\n(.*?)```/gs);
  const stray = [...blocks].filter(
    ([, file, code]) => !file || code !== read(path.join('docs', file)),
  );
  expect(stray.map(([block]) => block)).toEqual([]);
});

const anchorsOf = (file) =>
  [...read(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(pages)('the links in %s lead somewhere', (page) => {
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(
    ([, target, anchor]) => {
      const file = path.join(root, target ? path.join(path.dirname(page), target) : page);
      return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the README lists every page', () => {
  const listed = (page) => read('README.md').includes(`(${page})`);
  expect(pages.filter((page) => page.startsWith('docs/') && !listed(page))).toEqual([]);
});

test("the manual has the ACL rules of Redis's users", () => {
  const { platform, operator } = redisAclRules('coppice', 'bundles-system');
  expect(read('docs/install.md')).toContain(
    `\nuser platform on >PASSWORD ${platform}\nuser coppice-ns-bundles-system on >PASSWORD ${operator}\n`,
  );
});
