import * as fc from 'fast-check';
import { grantMarks } from 'coppice/tenancy';
import { describe, expect, test } from 'vitest';
import { operatorBinding } from './bindings.ts';
import { isInScope, type StatusEntry } from './status-entry.ts';
import {
  isProcessed,
  isUpToDate,
  needsOccupancy,
  mayRevoke,
  planGrant,
  planRevocation,
  type GrantInputs,
} from './grant.ts';
import { deleted, longNames, missing, placementOf, scopeOf, settings } from './plan.fixture.ts';
import { effectiveSpecOf } from './effective-spec.ts';

const account = { namespace: 'ops', name: 'op' };
const binding = (role = 'a', withAccount = true) =>
  operatorBinding('child', { scope: 'ops/op', role, account: withAccount ? account : undefined });
const granted = {
  entry: { state: 'granted', tenant: 'team' } as StatusEntry,
  bindings: [binding()],
};
const standby = { entry: { state: 'standby' } as StatusEntry, bindings: [binding('a', false)] };
const onDemand = { grant: 'OnDemand' };
const gold = { namespaceSelector: { matchLabels: { tier: 'gold' } } };
const terminating = { terminating: true };

const lacking = (role, namespace = 'other') => ({ problems: [{ namespace, ...missing(role) }] });
const full = { namespaces: longNames(5119), standby: ['s'.repeat(63)] };

function inputsOf({ spec = {}, metadata = {}, status = {}, placement = {}, ...rest }): GrantInputs {
  const effective = effectiveSpecOf(scopeOf(spec, metadata, status), settings);
  return {
    scope: 'ops/op',
    effective,
    placement: placementOf(placement),
    entry: {},
    bindings: [],
    ...rest,
  };
}

function outline(inputs) {
  const { steps, entry } = planGrant(inputs);
  const words = steps.map((step) => (step.do === 'record' ? step.entry.state : step.do));
  return `${words.join(' ')} => ${entry.state ?? 'none'}`.trim();
}

const grants = 'create confirm granted => granted';
const revokes = 'standby remove => none';

test.for([
  ['a namespace in a subtree', {}, grants],
  ['one that is granted already', granted, '=> granted'],
  ['one in another subtree', { placement: { subtrees: ['child', 'other', 'root'] } }, '=> none'],
  ['one that has left the trees', { ...granted, placement: { subtrees: [] } }, revokes],
  [
    'one that has changed tenant',
    { ...granted, placement: { subtrees: ['child', 'team', 'org', 'root'], tenant: 'org' } },
    'granted => granted',
  ],
  [
    'a named one that is listed',
    { spec: { namespaces: ['child'] }, placement: { subtrees: [], listed: true } },
    grants,
  ],
  [
    'a named one that is not',
    { spec: { namespaces: ['child'] }, placement: { subtrees: [] } },
    '=> none',
  ],
  ['a listed one that is not named', { placement: { subtrees: [], listed: true } }, '=> none'],
  ['one that the selector takes', { spec: gold, placement: { labels: { tier: 'gold' } } }, grants],
  ['one that the selector drops', { ...granted, spec: gold }, revokes],
  ['a named one, whatever the selector', { spec: { ...gold, namespaces: ['child'] } }, grants],
  [
    'one whose labels are unknown',
    { ...granted, spec: gold, placement: { labels: undefined } },
    '=> granted',
  ],
  [
    'a change of role',
    { ...granted, spec: { clusterRoles: ['b'] } },
    'create confirm remove => granted',
  ],
  [
    'a change of account',
    { ...granted, spec: { serviceAccountName: 'new' } },
    'update confirm => granted',
  ],
  ['a scope without its finalizer', { metadata: { finalizers: [] } }, '=> none'],
  ['a refused scope, somewhere new', { spec: { clusterRoles: ['a', 'admin'] } }, '=> none'],
  [
    'a refused scope, where it was',
    { ...granted, spec: { clusterRoles: ['a', 'admin'] } },
    '=> granted',
  ],
  ['a scope with no role allowed', { ...granted, spec: { clusterRoles: ['admin'] } }, revokes],
  [
    'a scope in a namespace that is no longer listed',
    { ...granted, metadata: { namespace: 'old' } },
    revokes,
  ],
  ['a scope that is gone', { bindings: [binding()], effective: undefined }, 'remove => none'],
  ['on demand, with no object', { spec: onDemand, occupied: false }, 'create standby => standby'],
  [
    'on demand, the first object',
    { ...standby, spec: onDemand, occupied: true },
    'update confirm granted => granted',
  ],
  [
    'on demand, the last one gone',
    { ...granted, spec: onDemand, occupied: false },
    'standby update => standby',
  ],
  ['on demand, objects unknown', { ...granted, spec: onDemand }, '=> granted'],
  [
    'terminating, with objects',
    { ...granted, placement: terminating, occupied: true },
    'held => held',
  ],
  [
    'terminating, its ancestors gone',
    { ...granted, placement: { ...terminating, subtrees: [] }, occupied: true },
    'held => held',
  ],
  ['terminating, objects unknown', { ...granted, placement: terminating }, '=> granted'],
  ['terminating and empty', { ...granted, placement: terminating, occupied: false }, revokes],
  [
    'terminating, with no resources named',
    { ...granted, spec: { resources: [] }, placement: terminating },
    revokes,
  ],
  ['terminating before any grant', { placement: terminating, occupied: true }, '=> none'],
  [
    'terminating on standby, with objects',
    { ...standby, spec: onDemand, placement: terminating, occupied: true },
    'update confirm held => held',
  ],
  [
    'a deleted scope, with objects',
    { ...granted, metadata: deleted, occupied: true },
    'held => held',
  ],
  ['a deleted scope, with none', { ...granted, metadata: deleted, occupied: false }, revokes],
  [
    'a deleted scope that gives up',
    {
      ...granted,
      metadata: { ...deleted, annotations: { [grantMarks.release]: 'true' } },
      occupied: true,
    },
    revokes,
  ],
  [
    'terminating, after a change of role',
    { ...granted, spec: { clusterRoles: ['b'] }, placement: terminating, occupied: true },
    'held => held',
  ],
  [
    'terminating, with a resource that may not be watched',
    { ...granted, spec: { resources: [{ resource: 'typo' }] }, placement: terminating },
    '=> granted',
  ],
  [
    'a withdrawn role',
    { ...granted, bindings: [binding(), binding('admin')] },
    'remove confirm => granted',
  ],
  [
    'a grant that could not be confirmed',
    {
      ...granted,
      entry: { ...granted.entry, problem: { reason: 'ClusterRoleNotFound', message: '' } },
    },
    'confirm granted => granted',
  ],
  ['a role found missing elsewhere', { status: lacking('a') }, '=> none'],
  ['a role found missing here', { status: lacking('a', 'child') }, grants],
  ['a missing role that is no longer asked for', { status: lacking('b') }, grants],
  [
    'a missing role, where it was tried too',
    { ...standby, bindings: [binding()], status: lacking('a') },
    '=> standby',
  ],
  [
    'a missing role, with bindings not on record',
    { bindings: [binding()], status: lacking('a') },
    'standby => standby',
  ],
  [
    'a change to a missing role',
    { ...granted, spec: { clusterRoles: ['b'] }, status: lacking('b') },
    '=> granted',
  ],
  [
    'a withdrawn role, while another is missing',
    { ...granted, bindings: [binding('admin')], status: lacking('a') },
    'remove => granted',
  ],
  [
    'leaving, while a role is missing',
    { ...granted, placement: { subtrees: [] }, status: lacking('a') },
    revokes,
  ],
  ['the last that a scope has room for', { status: { namespaces: full.namespaces } }, grants],
  ['a full scope, somewhere new', { status: full }, '=> none'],
  ['a full scope, where it was', { ...granted, status: full }, '=> granted'],
  [
    'a full scope, where it stood by',
    { ...standby, spec: onDemand, status: full, occupied: true },
    'update confirm granted => granted',
  ],
  [
    'terminating, with only a resource that is not namespaced',
    {
      ...granted,
      status: { ignoredResources: ['bundles.example.coppice.dev'] },
      placement: terminating,
    },
    revokes,
  ],
] as const)('%s', ([, situation, expected]) => {
  expect(outline(inputsOf(situation))).toBe(expected);
});

test.for([
  ['a new namespace', {}, false],
  ['a grant that is up to date', granted, false],
  ['another role', { ...granted, spec: { clusterRoles: ['a', 'b'] } }, false],
  ['on demand, the first object', { ...standby, spec: onDemand, occupied: true }, false],
  ['on demand, the last one gone', { ...granted, spec: onDemand, occupied: false }, true],
  ['a namespace that leaves', { ...granted, spec: { subtrees: [] } }, true],
  ['one that leaves from standby', { entry: standby.entry, spec: { subtrees: [] } }, true],
  ['a role fewer', { ...granted, bindings: [binding(), binding('b')] }, true],
  ['a change of role', { ...granted, spec: { clusterRoles: ['b'] } }, true],
  ['a change of account', { ...granted, spec: { serviceAccountName: 'new' } }, true],
  ['a grant that becomes held', { ...granted, metadata: deleted, occupied: true }, true],
  ['a scope that is gone', { bindings: [binding()], effective: undefined }, true],
] as const)('a revocation or not: %s', ([, situation, expected]) => {
  const inputs = inputsOf(situation);
  const unchanged = { steps: [], entry: inputs.entry, certain: true };
  expect(planRevocation(inputs)).toEqual(expected ? planGrant(inputs) : unchanged);
  expect(mayRevoke(inputs)).toBe(expected);
});

test('a full scope says so only of a namespace that it wants', () => {
  const reasonAt = (placement) =>
    planGrant(inputsOf({ status: full, placement })).entry.problem?.reason;
  expect([reasonAt({}), reasonAt({ subtrees: [] })]).toEqual(['ScopeFull', undefined]);
});

test.for([
  ['one not yet tried', {}, [false, false]],
  ['one on demand, not yet tried', { spec: onDemand }, [false, false]],
  ['one that is granted', granted, [true, true]],
  ['one with a problem', { entry: { problem: missing('a') } }, [true, true]],
  ['one that waits for a missing role', { status: lacking('a') }, [true, true]],
  ['one that has failed', { entry: standby.entry }, [false, true]],
  ['one in no tree', { spec: { subtrees: ['child'] }, placement: { subtrees: [] } }, [false, true]],
  ['one with no room', { status: full }, [false, true]],
] as const)('processed, with room for its problem and without: %s', ([, situation, expected]) => {
  const inputs = inputsOf(situation);
  expect([false, true].map((unnamed) => isProcessed(inputs, { unnamed }))).toEqual(expected);
});

test('names differ by scope and role, and fit however long those are', () => {
  const nameOf = (scope, role) => operatorBinding('x', { scope, role }).metadata.name;
  const long = 'n'.repeat(250);
  const names = [
    nameOf('a/b', 'c'),
    nameOf('b/b', 'c'),
    nameOf('a/b', 'system:c'),
    nameOf(`a/${long}`, 'c'),
    nameOf(`a/${long}x`, 'c'),
  ];
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(/^coppice-grant-[-a-z0-9]{1,60}$/);
});

describe('for any inputs', () => {
  const maybe = (value) => fc.constantFrom({}, value);
  const merged = (...parts) => fc.tuple(...parts).map((all) => Object.assign({}, ...all));
  const anyInputs = fc
    .record({
      spec: merged(
        fc.record({ clusterRoles: fc.subarray(['a', 'b', 'admin'], { minLength: 1 }) }),
        ...[onDemand, gold, { namespaces: ['child'] }, { resources: [] }].map(maybe),
      ),
      metadata: fc.constantFrom({}, {}, {}, deleted, { finalizers: [] }, { namespace: 'old' }),
      status: fc.constantFrom({}, {}, lacking('a'), lacking('b'), lacking('b', 'child')),
      placement: fc.record({
        subtrees: fc.constantFrom(['child', 'team', 'root'], ['child', 'other', 'root'], []),
        labels: fc.constantFrom({}, { tier: 'gold' }, undefined),
        listed: fc.boolean(),
        terminating: fc.boolean(),
      }),
      entry: fc.constantFrom({}, granted.entry, standby.entry, { state: 'held', tenant: 'team' }),
      roles: fc.subarray(['a', 'b', 'admin']),
      occupied: fc.constantFrom(true, false, undefined),
    })
    .map(({ roles, ...rest }) =>
      inputsOf({
        ...rest,
        bindings: roles.map((role) => binding(role, isInScope(rest.entry.state))),
      }),
    );
  const always = (check) => fc.assert(fc.property(anyInputs, check), { seed: 6, numRuns: 1000 });

  /** The inputs after each step of its plan, and then at the very end. */
  function history(start: GrantInputs, plan = planGrant(start)): GrantInputs[] {
    const states = [start];
    for (const step of plan.steps) {
      const now = states.at(-1)!;
      if (step.do === 'record') states.push({ ...now, entry: step.entry });
      else if (step.do !== 'confirm') {
        const others = now.bindings.filter((it) => it.metadata.name !== step.binding.metadata.name);
        states.push({
          ...now,
          bindings: step.do === 'remove' ? others : [...others, step.binding],
        });
      }
    }
    return [...states, { ...states.at(-1)!, entry: plan.entry }];
  }
  const hasRights = ({ bindings }: GrantInputs) => bindings.some((it) => it.subjects?.length);

  test('wherever a plan is cut short, a namespace in the status has its grant', () =>
    always((start) => {
      fc.pre(!isInScope(start.entry.state) || hasRights(start));
      for (const now of history(start))
        if (isInScope(now.entry.state)) expect(hasRights(now)).toBe(true);
    }));

  test('wherever a plan is cut short, a new one ends in the same state', () =>
    always((start) => {
      const { state } = planGrant(start).entry;
      for (const now of history(start)) expect(planGrant(now).entry.state).toBe(state);
    }));

  test('one plan is enough', () =>
    always((start) => {
      expect(isUpToDate(history(start).at(-1)!)).toBe(planGrant(start).certain);
    }));

  test('no role is bound that the admin has not listed, and none outside the allowed places', () =>
    always((start) => {
      const { steps } = planGrant(start);
      for (const step of steps.filter((it) => it.do === 'create' || it.do === 'update')) {
        expect(settings.clusterRoles).toContain(step.binding.roleRef.name);
        expect(start.effective?.account.namespace).toBe('ops');
        const { subtrees, listed, terminating } = start.placement;
        expect(terminating ? step.do === 'update' : listed || subtrees.length > 0).toBe(true);
      }
    }));

  test('a revocation leaves no right that the full plan would take away', () =>
    always((start) => {
      const rights = (plan) =>
        history(start, plan)
          .at(-1)!
          .bindings.flatMap((it) => (it.subjects?.length ? it.roleRef.name : []));
      const allowed = rights(planGrant(start));
      expect(allowed).toEqual(expect.arrayContaining(rights(planRevocation(start))));
      if (!planGrant(start).certain) expect(planRevocation(start).steps).toEqual([]);
    }));

  test('what is not asked about occupancy does not depend on it', () =>
    always((start) => {
      if (needsOccupancy(start)) return;
      expect(planGrant({ ...start, occupied: undefined })).toEqual(planGrant(start));
    }));
});
