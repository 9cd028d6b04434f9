import { expect, test } from 'vitest';
import { connectRedis } from './connection.ts';
import { parseRedisUrl } from './url.ts';

test.each([
  ['redis://cache', { topology: 'standalone', nodes: [{ host: 'cache', port: 6379 }], db: 0 }],
  ['redis://[::1]:7000/3\n', { nodes: [{ host: '::1', port: 7000 }], db: 3 }],
  ['redis://:a%2Fb:c@d@cache', { username: undefined, password: 'a/b:c@d' }],
  ['rediss://me:pw@cache?servername=x', { username: 'me', tls: { servername: 'x' } }],
  ['redis://cache?installation=blue', { installation: 'blue', tls: undefined }],
  ['redis+cluster://a:1,b', { topology: 'cluster', nodes: [{ port: 1 }, { port: 6379 }] }],
  [
    'redis+sentinel://a,b:2/main/4?sentinelPassword=s',
    { nodes: [{ port: 26379 }, { port: 2 }], primary: 'main', db: 4, sentinelPassword: 's' },
  ],
])('%j is understood', (url, target) => {
  expect(parseRedisUrl(url)).toMatchObject(target);
});

test.each([
  ['', 'write it as redis'],
  ['http://:hunter2@cache', 'write it as redis'],
  ['redis://me:hunter2/x@cache', 'percent-encoded'],
  ['redis://me:hunter2#x@cache', 'percent-encoded'],
  ['redis://me:1?hunter2@cache', 'takes no parameter but installation'],
  ['redis://me:hunter2', 'each host is HOST or HOST:PORT'],
  ['redis://me:hunter2%@cache', 'write that character as %25'],
  ['redis://:hunter2@cache:70000', 'a port from 1 to 65535'],
  ['redis://:hunter2@a,b', 'several hosts need'],
  ['redis://cache/hunter2', 'must be a number'],
  ['redis://cache?ca=/hunter2', 'takes no parameter but installation'],
  ['redis+sentinel://:hunter2@a,b', "put the primary's name"],
  ['redis+cluster://:hunter2@a/1', 'only database 0'],
  ['rediss://:hunter2@cache?ca=/no/such/file', 'the file that the Redis URL gives as "ca"'],
  [`rediss://:hunter2@cache?key=${import.meta.filename}`, '"cert" and "key" go together'],
  ['redis://:hunter2@127.0.0.1?installation=a*', 'the installation name "a*" must be'],
])('%j is refused without quoting the password', (url, why) => {
  const attempt = url.includes('installation=') ? connectRedis : parseRedisUrl;
  expect(() => attempt(url)).toThrow(why);
  expect(() => attempt(url)).not.toThrow('hunter2');
});
