import { expect, test } from 'vitest';
import { proxyFor } from './proxy.ts';

const proxyOf = (server, env, proxyUrl?) => proxyFor(new URL(server), proxyUrl, env)?.href;

test.each([
  ['api.example.com', '', true],
  ['api.example.com', '*', false],
  ['api.example.com', 'other, EXAMPLE.com ,', false],
  ['example.com', 'example.com', false],
  ['badexample.com', 'example.com', true],
  ['api.example.com', '.example.com', false],
  ['api.example.com', '*.example.com', false],
  ['example.com', '.example.com', true],
  ['example.com:6443', 'example.com:6443', false],
  ['example.com', 'example.com:6443', true],
  ['example.com', 'example.com:443', false],
  ['10.96.0.1', '10.96.0.0/12', false],
  ['10.112.0.1', '10.96.0.0/12,10.0.0.0/99,10.112.0.10', true],
  ['10.96.0.1:6443', '10.96.0.1:6443', false],
  ['[fd00::1]', 'fd00::/8', false],
  ['[fd00::1]', 'fd00:0::1', false],
  ['[fd00::1]', '[fd00::1]:443', false],
  ['[fd00::1]', '0.0.0.0/0', true],
  ['localhost', '', false],
  ['127.0.0.2', '', false],
  ['[::1]', '', false],
])('%s with NO_PROXY=%j goes through the proxy: %s', (host, NO_PROXY, isProxied) => {
  const proxy = proxyOf(`https://${host}`, { HTTPS_PROXY: 'proxy:3128', NO_PROXY });
  expect(proxy).toBe(isProxied ? 'http://proxy:3128/' : undefined);
});

test('the variable goes by the scheme, upper case first, and proxy-url comes before it', () => {
  const env = { HTTPS_PROXY: 'http://a', https_proxy: 'http://b', http_proxy: 'http://c' };
  expect(proxyOf('https://api', env)).toBe('http://a/');
  expect(proxyOf('https://api', { ...env, HTTPS_PROXY: '' })).toBe('http://b/');
  expect(proxyOf('http://api', env)).toBe('http://c/');
  expect(proxyOf('https://api', { ...env, no_proxy: '*' }, 'http://d')).toBe('http://d/');
});

test('a bad proxy is refused by name, without its password', () => {
  expect(() => proxyOf('https://api', { HTTPS_PROXY: 'ftp://me:hush@proxy' })).toThrow(
    /^HTTPS_PROXY is not an http, https or socks5 URL$/,
  );
});
