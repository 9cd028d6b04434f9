import { allNamespaces } from 'coppice/cache';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { follow } from './context.fixture.ts';
import { envScope } from './env.ts';
import type { ResolvedScope } from './scope.ts';
import { parseNamespaceList, parseOlmAnnotations, parseWatchNamespace } from './text.ts';

const show = (scope: ResolvedScope) => (scope === allNamespaces ? 'all' : [...scope.keys()].join());

describe('WATCH_NAMESPACE', () => {
  const read = (value?: string) => follow(envScope(), { env: { WATCH_NAMESPACE: value } }).done;

  test.each([
    ['a', 'a'],
    ['a,b', 'a,b'],
    [' a , b,a,', 'a,b'],
    ['a,,b\n', 'a,b'],
    ['', 'all'],
  ])('%j is the scope %s', async (value, scope) => {
    expect(await read(value)).toEqual([scope]);
  });

  test.each([
    [undefined, 'WATCH_NAMESPACE is not set; set it to a namespace'],
    [',', 'invalid WATCH_NAMESPACE: "," names no namespace'],
    [' ', '" " names no namespace'],
    ['a,Team_B', '"Team_B" is not a namespace\'s name'],
    ['a b', '"a b" is not'],
    ['*', '"*" is not'],
    ['""', '"\\"\\"" is not'],
  ])('%j is refused by name', async (value, message) => {
    await expect(read(value)).rejects.toThrow(message);
  });

  test('another variable can be named', async () => {
    expect(await follow(envScope('SCOPE'), { env: { SCOPE: 'x' } }).done).toEqual(['x']);
  });
});

describe('a list in a file or ConfigMap', () => {
  test.each([
    ['a\nb\n', 'a,b'],
    ['\uFEFFa\r\n\r\nb\r\n', 'a,b'],
    ['a\rb\r', 'a,b'],
    ['# teams\na, b, # both\n#c\n', 'a,b'],
    ['["a", "b"]', 'a,b'],
    ['---\n# teams\n- 007\n- no\n', '007,no'],
    ['  - a\r\n  - b\r\n', 'a,b'],
    ['- a\r- b\r', 'a,b'],
    ['[]', ''],
    ['* # everything\n', 'all'],
  ])('%j is the scope "%s"', (text, scope) => {
    expect(show(parseNamespaceList(text))).toBe(scope);
  });

  test.each([
    ['', 'write [] for none, or * for the whole cluster'],
    ['# a\n,\n', 'names no namespace'],
    ['a,*', '"*" is not'],
    ['a;b', '"a;b" is not'],
    ['my teams\na', '"my teams" is not'],
    ['a#b', '"a#b" is not'],
    ['["a", ""]', '"" is not'],
    ['["a", "b"', 'not a YAML list'],
    ['- name: a', 'is not a namespace'],
  ])('%j is refused', (text, message) => {
    expect(() => parseNamespaceList(text)).toThrow(message);
  });
});

describe("OLM's annotations", () => {
  test.each([
    ['olm.operatorGroup="g"\nolm.targetNamespaces="a,b"\nz="1"', 'a,b'],
    ['olm.targetNamespaces="a"\r\n', 'a'],
    ['olm.targetNamespaces=""', 'all'],
    ['a,b', 'a,b'],
  ])('%j is the scope %s', (text, scope) => {
    expect(show(parseOlmAnnotations(text))).toBe(scope);
  });

  test.each([
    ['', 'project the whole of metadata.annotations'],
    ['olm.operatorGroup="g"', 'no olm.targetNamespaces'],
    ['note="x\\nolm.targetNamespaces=\\"\\""', 'no olm.targetNamespaces'],
    ['my.olm.targetNamespaces=""', 'no olm.targetNamespaces'],
    ['olm.targetNamespaces="', 'no olm.targetNamespaces'],
  ])('%j is not the whole cluster', (text, message) => {
    expect(() => parseOlmAnnotations(text)).toThrow(message);
  });
});

test('only the exact spelling of the whole cluster means it', async () => {
  const unit = fc.constantFrom(...'ab,, \n\t"\'#[]-=');
  const isAll = (parse: (text: string) => ResolvedScope, text: string) => {
    try {
      return parse(text) === allNamespaces;
    } catch {
      return false;
    }
  };
  await fc.assert(
    fc.property(fc.string({ unit, minLength: 1, maxLength: 6 }), (text) => {
      const parsers = [parseWatchNamespace, parseNamespaceList, parseOlmAnnotations];
      expect(parsers.filter((parse) => isAll(parse, text))).toEqual([]);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
