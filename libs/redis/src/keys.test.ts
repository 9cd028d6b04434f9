import { expect, test } from 'vitest';
import { keyLayout } from './keys.ts';

const keys = keyLayout('blue');

test('an operator namespace has a prefix of its own', () => {
  expect(keys.operatorsIn('shop')).toBe('blue:v1:operators:ns:shop:');
});

test.each(['', '*', 'a:b', 'a b', '{a}', 'A', '-a', 'a-', 'a\n', 'a'.repeat(64)])(
  'the namespace %j gets no prefix',
  (namespace) => expect(() => keys.operatorsIn(namespace)).toThrow('lower-case letters'),
);
