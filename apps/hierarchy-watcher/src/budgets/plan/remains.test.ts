import type { Namespace } from 'coppice/kube';
import { expect, test } from 'vitest';
import type { Usage } from './accounts.ts';
import { one } from './quantity.ts';
import { remainsOf } from './remains.ts';

const storage = ['requests.storage', 'fast.storageclass.storage.k8s.io/requests.storage'];
const keys = [...storage, 'requests.cpu', 'services.nodeports', 'count/jobs.batch'];

function keysLeft(status?: string, list = '') {
  const message = `Some resources are remaining: ${list}`;
  const conditions = status ? [{ type: 'NamespaceContentRemaining', status, message }] : [];
  const usage = { used: new Map(keys.map((key) => [key, one])) } as unknown as Usage;
  return [...remainsOf(usage, { status: { conditions } } as Namespace).used.keys()];
}

test('a terminating namespace keeps the usage of the resources that are left in it', () => {
  expect(keysLeft('True', 'persistentvolumeclaims. has 2 resource instances')).toEqual(storage);
  expect(
    keysLeft('True', 'jobs.batch has 1 resource instances, services. has 1 resource instances'),
  ).toEqual(['services.nodeports', 'count/jobs.batch']);
  expect(keysLeft('False')).toEqual([]);
});

test('it keeps all until Kubernetes has looked past its Pods', () => {
  expect(keysLeft()).toEqual(keys);
  expect(keysLeft('True', 'pods. has 1 resource instances')).toEqual(keys);
});
