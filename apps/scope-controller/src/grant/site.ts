import type { Parts } from '../parts.ts';
import { planHold } from '../plan/bindings.ts';
import { isSameEntry } from '../plan/entries.ts';
import { planGrant, type GrantPlan } from '../plan/grant.ts';
import { confirmedPlace } from '../plan/place.ts';
import { EffectCheck } from './effect.ts';
import type { Outcomes } from './outcomes.ts';
import { scopesAt, survey, type Finding, type Site } from './survey.ts';
import { writeBindings } from './write.ts';

type Context = Parts & { readonly outcomes: Outcomes };

/**
 * Carries out every scope's plan in a namespace that could be read. The controller's own hold is
 * made before any grant and released after the last, so it can always take back what it gave.
 */
export async function settleSite(context: Context, site: Site): Promise<void> {
  const { client, view, outcomes, telemetry } = context;
  const place = confirmedPlace(site.namespace, view.settings.current);
  const setHold = (wanted: boolean) =>
    writeBindings(client, planHold(place, site.bindings, { own: view.own, wanted }));
  const effect = new EffectCheck(client, { namespace: place.name, own: view.own }, telemetry.clock);
  let hold: Promise<void> | undefined;

  const settle = async (key: string) => {
    const finding = await outcomes.attempt(key, () => survey(client, view, site, key));
    if (!finding) return [];
    const plan = planGrant(finding.standing);
    const leavesBindings = plan.entry.state !== undefined || finding.standing.bindings.length > 0;
    const carryOut = async () => {
      if (plan.entry.state) await (hold ??= setHold(true));
      await takeSteps(context, effect, finding, plan);
      return { key, finding, plan };
    };
    return (await outcomes.attempt(key, carryOut, { leavesBindings })) ?? [];
  };
  const done = (await Promise.all([...scopesAt(view, site)].map(settle))).flat();

  if (!hold && !outcomes.failed) await setHold(false);
  const forgetting = done.map(async ({ key, finding: { scope, standing }, plan: { entry } }) => {
    if (!scope || entry.state || isSameEntry(standing.entry, entry)) return;
    await outcomes.attempt(key, () => outcomes.record(scope, entry));
  });
  await Promise.all(forgetting);
}

async function takeSteps(
  { client, outcomes, telemetry }: Context,
  effect: EffectCheck,
  { scope, standing }: Finding,
  { steps, entry }: GrantPlan,
): Promise<void> {
  for (const step of steps) {
    if (step.do === 'record') {
      if (scope) await outcomes.record(scope, step.entry);
    } else if (step.do === 'confirm') {
      if (standing.terms) await effect.confirm(standing.terms, step.bindings);
    } else {
      await writeBindings(client, [step]);
    }
  }
  if (steps.length === 0) return;
  const [from = 'none', to = 'none'] = [standing.entry.state, entry.state];
  const fields = { scope: standing.scope, namespace: standing.place.name, from, to };
  telemetry.log.info(fields, from === to ? 'brought a grant up to date' : 'changed a grant');
}
