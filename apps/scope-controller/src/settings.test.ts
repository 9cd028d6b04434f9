import { expect, test } from 'vitest';
import { settingsMap } from './plan/plan.fixture.ts';
import { parseSettings } from './settings.ts';

test('resources are spelt as kubectl takes them', () => {
  const resources = [
    { resource: 'pods' },
    { group: '', resource: 'services' },
    { group: 'apps', resource: 'deployments' },
  ];
  expect([...parseSettings(settingsMap({ resources })).resources]).toEqual([
    'pods',
    'services',
    'deployments.apps',
  ]);
});

test('a bad value is named', () => {
  expect(() => parseSettings(settingsMap({ operatorNamespaces: [''] }))).toThrow(
    /name[^]*operatorNamespaces\[0\]/,
  );
});

test.for([undefined, { 'settings.json': '{' }])('%j is an error, and not empty lists', (data) => {
  expect(() => parseSettings({ ...settingsMap(), data })).toThrow('invalid settings.json');
});
