import { expect, test } from 'vitest';
import { formatSelector, parseSelector } from './selector.ts';

const labels = { app: 'web', 'a.io/depth': '2', blank: '', id: '1234567890123456789' };

test.each([
  ['', true],
  ['app=web', true],
  [' app == web , a.io/depth ', true],
  ['app!=web', false],
  ['other!=web', true],
  ['app in (db, web),!legacy', true],
  ['app notin (db,web)', false],
  ['blank=', true],
  ['a.io/depth>1', true],
  ['a.io/depth<2', false],
  ['id>1234567890123456788', true],
  ['id<1234567890123456790', true],
  ['app>1', false],
  ['constructor', false],
  [{}, true],
  [{ matchLabels: { app: 'web' }, matchExpressions: [{ key: 'x', operator: 'Exists' }] }, false],
])('%j matches: %s, and so does its text', (selector, expected) => {
  expect(parseSelector(selector)(labels)).toBe(expected);
  expect(parseSelector(formatSelector(selector))(labels)).toBe(expected);
});

test.each([
  ['app=web,', 'cannot read ""'],
  ['app in (a', 'cannot read "app in (a"'],
  ['!app=web', 'cannot read'],
  ['depth>x', '"x" is not a value'],
  ['id<9223372036854775808', 'is not a value for id'],
  [{ matchLabels: { app: 'a),b in (c' } }, 'is not a value for app'],
  [{ matchExpressions: [{ key: 'a', operator: 'Like' }] }, '"Like" is not an operator'],
  [{ matchExpressions: [{ key: 'a', operator: 'In' }] }, 'wrong number of values'],
])('%j is refused', (selector, message) => {
  expect(() => parseSelector(selector)).toThrow(message);
});
