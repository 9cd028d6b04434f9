import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// One more than the cores of a small machine, since tests often wait.
const maxWorkers = 3;

// Kubernetes' programs take nearly half of the suite's CPU. They take less with fewer garbage
// collections, and with no more threads than their worker's share of the cores.
process.env.GOGC ??= '400';
process.env.GOMEMLIMIT ??= '2GiB';
process.env.GOMAXPROCS ??= String(Math.ceil(availableParallelism() / maxWorkers));

const resolve = { conditions: ['coppice-source', 'node'] };
const files = (suffix: string) => [`{libs,apps,tools,test,docs,deploy}/**/*${suffix}`];
const project = (name: string, test: object) => ({
  extends: true as const,
  test: { name, ...test },
});

export default defineConfig({
  oxc: { target: 'node24' },
  ssr: { resolve },
  // The global set-up is loaded in this environment.
  environments: { __vitest__: { resolve } },
  test: {
    // Tests wait for conditions, so long limits cost nothing and spare a busy machine.
    testTimeout: 300_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    retry: 0,
    // Clearing is global, so the start of one concurrent test would erase another's calls.
    clearMocks: false,
    maxWorkers,
    projects: [
      project('unit', {
        include: files('.test.ts'),
        exclude: ['**/node_modules/**', '**/*.{kube,e2e,cluster}.test.ts'],
      }),
      project('kube', {
        include: files('.kube.test.ts'),
        globalSetup: 'tools/shared-control-plane.ts',
      }),
      project('e2e', { include: files('.e2e.test.ts') }),
    ],
  },
});
