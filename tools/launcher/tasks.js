import { readdirSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

/**
 * @typedef {object} Task
 * @property {readonly import('../../libs/testing/src/programs/pins.js').Program[]} programs
 * @property {string[][]} steps Commands, run in order until one fails.
 */

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** What `npm run affected` asks of Nx. */
export const affectedTargets = '--targets=lint,typecheck,build,api-report,test';

const source = ['node', '--conditions=coppice-source'];
const sandbox = /** @type {const} */ ([
  'etcd',
  'kube-apiserver',
  'kubectl',
  'helm',
  'valkey-server',
  'prometheus',
]);

/** @type {Record<string, ((args: string[]) => Task) | undefined>} */
export const tasks = {
  start: (args) => ({
    programs: sandbox,
    steps: [[...source, path.join(root, 'apps/cli/src/main.ts'), 'sandbox', ...args]],
  }),
  coppice: (args) => ({
    programs: [],
    steps: [[...source, path.join(root, 'apps/cli/src/main.ts'), ...args]],
  }),
  test: (args) => ({ programs: [...sandbox, 'traefik'], steps: [['vitest', 'run', ...args]] }),
  affected: (args) => ({
    programs: [],
    steps: [['nx', 'affected', affectedTargets, ...args]],
  }),
  nx: (args) => ({ programs: [], steps: [['nx', ...args]] }),
  'test:cluster': (args) => ({
    programs: ['kubectl', 'helm'],
    steps: [[...source, 'test/cluster/main.ts', ...args]],
  }),
  'test:package': () => ({ programs: sandbox, steps: [[...source, 'test/package/main.ts']] }),
  'test:upgrade': (args) => ({
    programs: sandbox,
    steps: [[...source, 'test/upgrade/main.ts', ...args]],
  }),
  soak: (args) => ({ programs: sandbox, steps: [[...source, 'test/soak/main.ts', ...args]] }),
  'api-report': (args) => ({ programs: [], steps: [['node', 'tools/api-report.ts', ...args]] }),
  bench: (args) => ({ programs: sandbox, steps: benchmarks(path.join(root, 'tools/bench'), args) }),
  lint: () => ({
    programs: [],
    steps: [
      // Without the project graph, the rule for module boundaries would only warn that it is off.
      ['nx', 'show', 'projects'],
      ['eslint', '--max-warnings=0', '.'],
      ['prettier', '--check', '.'],
      ['tsc', '--project', '.'],
    ],
  }),
  format: () => ({ programs: [], steps: [['prettier', '--write', '--log-level=warn', '.']] }),
};

/**
 * Names come first. What follows them goes to each benchmark.
 * @param {string} dir
 * @param {string[]} args
 */
export function benchmarks(dir, args) {
  const known = readdirSync(dir)
    .flatMap((file) => /^([\w-]+)\.ts$/.exec(file)?.[1] ?? [])
    .filter((name) => name !== 'report');
  const firstFlag = args.findIndex((arg) => arg.startsWith('-'));
  const names = firstFlag < 0 ? args : args.slice(0, firstFlag);
  const unknown = names.find((name) => !known.includes(name));
  if (names.length === 0 || unknown !== undefined) {
    const problem =
      unknown === undefined ? 'name a benchmark' : `there is no benchmark "${unknown}"`;
    throw new Error(`${problem}; the choices are ${known.join(', ')}`);
  }
  return names.map((name) => [
    ...source,
    path.join(dir, `${name}.ts`),
    ...args.slice(names.length),
  ]);
}
