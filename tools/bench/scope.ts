import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Namespace, type KubeObject } from 'coppice/kube';
import { OperatorScope, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { floor, prepareFloor } from './hierarchy/floor.ts';
import { percentile, report, type Figure } from './report.ts';
import { Bundle, startRig } from './scope/rig.ts';

const { values } = parseArgs({
  options: {
    namespaces: { type: 'string', default: '1000' },
    samples: { type: 'string', default: '100' },
    trace: { type: 'boolean', default: false },
  },
});
const [small, large, samples] = [10, Number(values.namespaces), Number(values.samples)];
const tenantSize = 10;
/** Lets one sample's after-effects end before the next begins. */
const quietMs = 100;

await using stack = new AsyncDisposableStack();
const rig = await startRig(stack, { audit: values.trace });
const { admin, operator } = rig;
await prepareFloor(admin);

const creations = new Map<string, () => void>();
const stop = new AbortController();
stack.defer(() => stop.abort());
followNamespaces().catch((error: unknown) => {
  if (!stop.signal.aborted) throw error;
});

const tenants: string[] = [];
await growTo(small);
await measure('warm', 30);
const few = await measure('few', samples);
const filledIn = await growTo(large);
const many = await measure('many', samples);

const median = (times: number[]) => percentile(times, 0.5);
const p99 = (times: number[]) => percentile(times, 0.99);
const figuresAt = (size: number, { times, floors }: typeof few): Figure[] => [
  { name: `Floor at ${size} namespaces, median`, value: median(floors), unit: 'ms' },
  { name: `Anchor to first reconcile at ${size}, median`, value: median(times), unit: 'ms' },
  { name: `Anchor to first reconcile at ${size}, p99`, value: p99(times), unit: 'ms' },
  {
    name: `Median at ${size} over the floor`,
    value: median(times) / median(floors),
    unit: '×',
    atMost: 6,
  },
  {
    name: `p99 at ${size} over the floor's p99`,
    value: p99(times) / p99(floors),
    unit: '×',
    atMost: 6,
  },
];
report([
  ...figuresAt(small, few),
  ...figuresAt(large, many),
  {
    name: `Median at ${large} over that at ${small}`,
    value: median(many.times) / median(few.times),
    unit: '×',
    atMost: 2,
  },
  {
    name: `p99 at ${large} over that at ${small}`,
    value: p99(many.times) / p99(few.times),
    unit: '×',
    atMost: 2,
  },
  { name: `Making and granting ${large - small} namespaces`, value: filledIn / 1000, unit: 's' },
]);

async function followNamespaces(): Promise<void> {
  const { resourceVersion } = await admin.list(Namespace);
  for await (const event of admin.watch(Namespace, { resourceVersion, signal: stop.signal })) {
    if (event.type === 'ADDED') creations.get(event.object.metadata.name)?.();
  }
}

/** Resolves once the namespace exists. */
async function addNamespace(name: string, parent: string): Promise<void> {
  const created = new Promise<void>((resolve) => creations.set(name, resolve));
  const { apiVersion, kind } = SubnamespaceAnchor;
  const anchor = { apiVersion, kind, metadata: { namespace: parent, name } };
  // Admission may not have heard of a parent that is moments old.
  await until(`the anchor ${name}`, () => admin.create<KubeObject>(anchor));
  await created;
}

async function setSubtrees(subtrees: string[], size: number): Promise<void> {
  const { apiVersion, kind } = OperatorScope;
  await admin.patch({ apiVersion, kind, metadata: rig.scope }, { spec: { subtrees } });
  await reachSize(size);
}

async function reachSize(size: number): Promise<void> {
  const isThere = async () => {
    const { namespaces } = operator.cache;
    if (!Array.isArray(namespaces) || namespaces.length !== size) return false;
    const { metadata, status } = await admin.get(OperatorScope, rig.scope);
    return status?.observedGeneration === metadata.generation && !status?.standby;
  };
  await until(`a scope of ${size} namespaces`, isThere, {
    timeoutMs: 60_000 + 200 * size,
    detail: () => rig.sandbox.logs('scope-controller').slice(-4000),
  });
  await operator.cache.settled();
}

/** Adds tenants until the scope has `size` namespaces, and gives the time that took. */
async function growTo(size: number): Promise<number> {
  const startedAt = performance.now();
  const added = Array.from(
    { length: size / tenantSize - tenants.length },
    (_, index) => `t${tenants.length + index}`,
  );
  await Promise.all(added.map((tenant) => addNamespace(tenant, 'tenants')));
  tenants.push(...added);
  await setSubtrees(tenants, size - added.length * (tenantSize - 1));
  const queue = added.values();
  const fill = async () => {
    for (const tenant of queue) {
      for (let index = 1; index < tenantSize; index++)
        await addNamespace(`${tenant}-${index}`, tenant);
    }
  };
  await Promise.all(Array.from({ length: 16 }, fill));
  await reachSize(size);
  const took = performance.now() - startedAt;
  await sleep(2_000);
  return took;
}

/** Each ten samples go under a tenant that then leaves the scope, so the scope keeps its size. */
async function measure(name: string, count: number) {
  const [times, floors]: [number[], number[]] = [[], []];
  const size = tenants.length * tenantSize;
  let lastStart = 0;
  for (let index = 0; index < count; index++) {
    const parent = `${name}-${Math.floor(index / 10)}`;
    if (index % 10 === 0) {
      await addNamespace(parent, 'tenants');
      await setSubtrees([...tenants, parent], size + 1);
      await sleep(3 * quietMs);
    }
    floors.push(await floor(admin, `floor-${name}-${index}`));
    lastStart = Date.now();
    times.push(await sample(`${parent}-${index}`, parent));
    await sleep(quietMs);
  }
  if (values.trace) await rig.traceSince(lastStart);
  await setSubtrees(tenants, size);
  return { times, floors };
}

async function sample(name: string, parent: string): Promise<number> {
  const reconciled = rig.firstReconcileIn(name);
  const startedAt = performance.now();
  await addNamespace(name, parent);
  const bundle = { ...Bundle, metadata: { namespace: name, name: 'first' }, spec: { objects: [] } };
  await admin.create(bundle);
  return (await reconciled) - startedAt;
}
