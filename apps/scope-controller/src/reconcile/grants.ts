import type { Parts } from './run.ts';
import { planAccessBinding } from '../plan/bindings.ts';
import { isSameStatus } from '../plan/namespace-status.ts';
import { planGrant, type GrantPlan } from '../plan/grant.ts';
import { confirmedPlacement } from '../plan/placement.ts';
import { GrantVerifier } from './verifier.ts';
import type { StatusReporter } from './status-reporter.ts';
import { scopesAt, survey, type ScopeInputs, type NamespaceSnapshot } from './read.ts';
import { writeBindings } from './write.ts';

type Context = Parts & { readonly reporter: StatusReporter };

/**
 * Carries out every scope's plan in a namespace that could be read. The controller's own hold is
 * made before any grant and released after the last, so it can always take back what it gave.
 */
export async function applyGrants(context: Context, snapshot: NamespaceSnapshot): Promise<void> {
  const { client, view, reporter, telemetry } = context;
  const placement = confirmedPlacement(snapshot.namespace, view.settings.current);
  const setHold = (wanted: boolean) =>
    writeBindings(
      client,
      planAccessBinding(placement, snapshot.bindings, { own: view.own, wanted }),
    );
  const effect = new GrantVerifier(
    client,
    { namespace: placement.name, own: view.own },
    telemetry.clock,
  );
  let hold: Promise<void> | undefined;

  const settle = async (key: string) => {
    const finding = await reporter.attempt(key, () => survey(client, view, snapshot, key));
    if (!finding) return [];
    const plan = planGrant(finding.inputs);
    const leavesBindings = plan.entry.state !== undefined || finding.inputs.bindings.length > 0;
    const carryOut = async () => {
      if (plan.entry.state) await (hold ??= setHold(true));
      await takeSteps(context, effect, finding, plan);
      return { key, finding, plan };
    };
    return (await reporter.attempt(key, carryOut, { leavesBindings })) ?? [];
  };
  const done = (await Promise.all([...scopesAt(view, snapshot)].map(settle))).flat();

  if (!hold && !reporter.failed) await setHold(false);
  const forgetting = done.map(async ({ key, finding: { scope, inputs }, plan: { entry } }) => {
    if (!scope || entry.state || isSameStatus(inputs.entry, entry)) return;
    await reporter.attempt(key, () => reporter.record(scope, entry));
  });
  await Promise.all(forgetting);
}

async function takeSteps(
  { client, reporter, telemetry }: Context,
  effect: GrantVerifier,
  { scope, inputs }: ScopeInputs,
  { steps, entry }: GrantPlan,
): Promise<void> {
  for (const step of steps) {
    if (step.do === 'record') {
      if (scope) await reporter.record(scope, step.entry);
    } else if (step.do === 'confirm') {
      if (inputs.terms) await effect.confirm(inputs.terms, step.bindings);
    } else {
      await writeBindings(client, [step]);
    }
  }
  if (steps.length === 0) return;
  const [from = 'none', to = 'none'] = [inputs.entry.state, entry.state];
  const fields = { scope: inputs.scope, namespace: inputs.placement.name, from, to };
  telemetry.log.info(fields, from === to ? 'brought a grant up to date' : 'changed a grant');
}
