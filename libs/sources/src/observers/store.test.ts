import { memoryQueues } from 'coppice/workqueue';
import { expect, test, vi } from 'vitest';
import { ObserverStore } from './store.ts';

test('a state from before this replica began is no change, however late it is restored', async () => {
  await using queues = memoryQueues({ lease: false });
  const [map, changed] = [queues.sharedMap('states'), vi.fn()];
  using store = new ObserverStore(map, { changed, reassigned: () => undefined });
  await store.sync(new AbortController().signal);
  const write = (value, revision) => {
    const entry = { uid: 'uid', id: value, revision, tally: { observation: { value } } };
    map.set('state:key', JSON.stringify(entry));
  };

  write('restored', 1);
  expect(changed).not.toHaveBeenCalled();
  write('later', 2);
  expect(changed.mock.calls).toMatchObject([[{ previous: { value: 'restored' }, id: 'later' }]]);
});

test('an int64 stays exact in a probe and in a state', async () => {
  await using queues = memoryQueues({ lease: false });
  using store = new ObserverStore(queues.sharedMap('states'), {
    changed: vi.fn(),
    reassigned: vi.fn(),
  });
  const id = 1234567890123456789n;
  store.assign('key', { uid: 'uid', probe: { id }, settings: {} });
  store.record('key', 'uid', { observation: { value: { id } } });
  expect(store.assignment('key').probe).toEqual({ id });
  expect(store.counted('key', 'uid').observation.value).toEqual({ id });
});

test("an assignment's version follows its object back, and not forward", async () => {
  await using queues = memoryQueues({ lease: false });
  const events = { changed: vi.fn(), reassigned: vi.fn() };
  using store = new ObserverStore(queues.sharedMap('states'), events);
  const assign = (version) => store.assign('key', { uid: 'uid', version, probe: {}, settings: {} });
  expect(['50', '60', '40'].map(assign)).toEqual([true, false, true]);
});
