import { planAccessBinding } from '../plan/bindings.ts';
import type { GrantInputs, GrantPlan } from '../plan/grant.ts';
import { confirmedPlacement } from '../plan/placement.ts';
import { isSameEntry } from '../plan/status-entry.ts';
import {
  readScopeInputs,
  scopesToCheck,
  type NamespaceSnapshot,
  type ScopeInputs,
} from './read.ts';
import type { ScopeRun } from './run.ts';
import type { StatusReporter } from './status-reporter.ts';
import { GrantVerifier } from './verifier.ts';
import { writeBindings } from './write.ts';

interface ApplyOptions {
  readonly snapshot: NamespaceSnapshot;
  readonly reporter: StatusReporter;
  readonly planner: (inputs: GrantInputs) => GrantPlan;
}

/**
 * Applies every scope's plan in a namespace that could be read. The access binding is created before
 * the first grant and removed after the last, so the controller can always revoke what it granted.
 */
export async function applyGrants(run: ScopeRun, { snapshot, reporter, planner }: ApplyOptions) {
  const { client, state, log } = run;
  const { controllerNamespace } = state;
  const placement = confirmedPlacement(snapshot.namespace, state.settings.current, state.feed.tree);
  const setAccess = (wanted: boolean) =>
    writeBindings(
      client,
      planAccessBinding(placement, snapshot.bindings, controllerNamespace, { wanted }),
    );
  const verifier = new GrantVerifier(run, placement.name);
  let access: Promise<void> | undefined;

  async function applySteps({ scope, inputs }: ScopeInputs, { steps, entry }: GrantPlan) {
    if (entry.state) await (access ??= setAccess(true));
    for (const step of steps) {
      if (step.do === 'record') {
        if (scope) await reporter.record(scope, step.entry);
      } else if (step.do === 'confirm') {
        if (inputs.effective) await verifier.confirm(inputs.effective, step.bindings);
      } else {
        await writeBindings(client, [step]);
      }
    }
    if (steps.length === 0) return;
    const [from = 'none', to = 'none'] = [inputs.entry.state, entry.state];
    const fields = { scope: inputs.scope, namespace: placement.name, from, to };
    log.info(fields, from === to ? 'brought a grant up to date' : 'changed a grant');
  }

  const removals: (() => Promise<unknown>)[] = [];
  async function applyScope(key: string) {
    const found = await reporter.attempt(key, () => readScopeInputs(run, snapshot, key));
    if (!found) return;
    const { scope, inputs } = found;
    const plan = planner(inputs);
    const leavesBindings = plan.entry.state !== undefined || inputs.bindings.length > 0;
    const apply = async () => {
      await applySteps(found, plan);
      if (!scope || plan.entry.state || isSameEntry(inputs.entry, plan.entry)) return;
      removals.push(() => reporter.attempt(key, () => reporter.recordRemoval(scope, plan.entry)));
    };
    await reporter.attempt(key, apply, { leavesBindings });
  }

  await Promise.all(scopesToCheck(state, snapshot).values().map(applyScope));
  if (!access && !reporter.failed) await setAccess(false);
  await Promise.all(removals.map((remove) => remove()));
}
