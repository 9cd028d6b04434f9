import { expect, test } from 'vitest';
import { hasPathKey } from '../../apps/hierarchy-watcher/src/admission/path-key.ts';
import { proposalsWebhookName } from '../../apps/hierarchy-watcher/src/budgets/names.ts';
import { render } from '../chart/render.fixture.ts';

const configurationOf = async (values: object) =>
  (await render(values)).find(({ kind }) => kind === 'ValidatingWebhookConfiguration');

test('a chart that is rendered with no key lets no caller propose a limit', async () => {
  const configuration = await configurationOf({});
  expect(JSON.stringify(configuration)).toContain('"/proposals/public"');
  expect(hasPathKey('/proposals/public', configuration, proposalsWebhookName)).toBe(false);
});

test('with a key, only its own path does', async () => {
  const pathKey = '0123456789abcdef0123';
  const configuration = await configurationOf({ webhook: { pathKey } });
  expect(hasPathKey(`/proposals/${pathKey}`, configuration, proposalsWebhookName)).toBe(true);
  expect(hasPathKey('/proposals/other', configuration, proposalsWebhookName)).toBe(false);
});
