import { crdOf } from 'coppice/kube';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { Bundle } from './bundle.ts';

test('the CRD that is deployed is the one that the schema gives', async () => {
  const yaml = stringify(crdOf(Bundle), { aliasDuplicateObjects: false, singleQuote: true });
  await expect(yaml).toMatchFileSnapshot('../deploy/crd.yaml');
});
