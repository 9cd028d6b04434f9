import js from '@eslint/js';
import nx from '@nx/eslint-plugin';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

const tests = ['**/*.test.ts', '**/*.fixture.ts', 'test/**', 'vitest.config.ts'];

/** Bottom to top. A layer imports only the layers before it. */
const layers = ['base', 'telemetry', 'connection', 'store', 'sources', 'runtime', 'app'];

function boundaries(alsoAllowed) {
  const tags = (names) => [...names, ...alsoAllowed].map((name) => `layer:${name}`);
  const depConstraints = [
    ...layers.map((layer, index) => [layer, layers.slice(0, index)]),
    ['testing', ['base', 'telemetry', 'connection', 'testing']],
    ['cli', [...layers, 'testing']],
  ].map(([layer, below]) => ({
    sourceTag: `layer:${layer}`,
    onlyDependOnLibsWithTags: tags(below),
  }));
  const ignoredCircularDependencies = [['testing', '*']];
  return {
    '@nx/enforce-module-boundaries': ['error', { depConstraints, ignoredCircularDependencies }],
  };
}

/** The parts from which an app could build a second controller runtime. */
const runtimeParts = '/^(work|lead|memoryQueues)$/';
const useTheRuntime = [
  {
    selector: [
      `ImportSpecifier[imported.name=${runtimeParts}]`,
      `MemberExpression[property.name=${runtimeParts}]`,
      'ObjectPattern > Property[key.name=/^(lead|memoryQueues)$/]',
    ].join(),
    message:
      'An app runs keys with operator.keyedController, and leader-only work with operator.whileLeader. Those bring time-outs, fencing and metrics.',
  },
  {
    selector: 'Property[key.name=scope] > ArrayExpression.value[elements.length=0]',
    message: 'Give the Operator its real scope, or allNamespaces, and use its cache.',
  },
];

export default defineConfig(
  { ignores: ['dist', '.nx', '.sandbox', 'coverage'] },
  js.configs.recommended,
  {
    files: ['**/*.js'],
    languageOptions: {
      globals: Object.fromEntries(
        Object.getOwnPropertyNames(globalThis).map((name) => [name, 'readonly']),
      ),
    },
  },
  {
    files: ['**/*.ts'],
    ignores: tests,
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      'max-depth': ['error', 4],
      'max-params': ['error', 4],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { ignoreRestSiblings: true, varsIgnorePattern: '^_' },
      ],
    },
  },
  {
    files: tests,
    extends: [ts.configs.recommended],
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { varsIgnorePattern: '^_' }],
      'no-restricted-syntax': [
        'error',
        {
          selector:
            'ExpressionStatement > CallExpression[callee.object.name=fc][callee.property.name=assert]',
          message: 'Await fc.assert, or the test passes whatever the property finds.',
        },
        {
          selector:
            'Program:has(MemberExpression[property.name=concurrent]) ImportSpecifier[imported.name=/^(expect|onTest)/]',
          message:
            "Take this from the test's context. The import guesses which test is running, and fails once another has ended.",
        },
      ],
      'prefer-const': ['error', { ignoreReadBeforeAssign: true }],
    },
  },
  {
    files: ['libs/**', 'apps/**'].map((d) => `${d}/*.ts`),
    plugins: { '@nx': nx },
    rules: boundaries([]),
  },
  { files: ['{libs,apps}/**/*.{test,fixture}.ts'], rules: boundaries(['testing']) },
  {
    files: ['apps/**/*.ts'],
    ignores: tests,
    rules: { 'no-restricted-syntax': ['error', ...useTheRuntime] },
  },
  {
    files: ['libs/**/*.ts', 'apps/**/*.ts'],
    ignores: ['libs/telemetry/**'],
    rules: { 'no-restricted-imports': ['error', 'prom-client', 'pino'] },
  },
);
