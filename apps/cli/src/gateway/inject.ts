import { messageOf } from 'coppice/kube';
import { readSource } from '../read-sources.ts';
import { ManifestFile } from './manifest-file.ts';
import { planInjection, type GatewaySettings } from './plan.ts';
import { parsePodSpec, type PodSpec } from './pod-spec.ts';
import { hasPodTemplate, manifestsIn, podSpecOf, valueAt, type Manifest } from './workloads.ts';
import type { Edit } from './yaml-edits.ts';

export interface InjectOptions extends GatewaySettings {
  /** The names of the workloads to change: all by default. */
  workload?: string[];
}

export interface Injected {
  text: string;
  warnings: string[];
}

const noToken =
  'no container has a token, as automountServiceAccountToken is false; turn that on, or mount a token of your own';

/** `inject` for files, where `-`, or no file at all, is standard input. */
export async function injectFiles(files: string[], options: InjectOptions): Promise<Injected> {
  if (files.length === 0 && process.stdin.isTTY) {
    throw new Error('name the files of the manifests, or pipe them in');
  }
  return inject(await Promise.all((files.length > 0 ? files : ['-']).map(readSource)), options);
}

/**
 * Adds the gateway to each workload, and joins the sources into one stream. Given its own output,
 * it changes nothing. Throws, naming the source and the workload, if one cannot be parsed or cannot
 * work with a gateway.
 */
export function inject(
  sources: { name: string; text: string }[],
  options: InjectOptions,
): Injected {
  const files = sources.map(({ name, text }) => within(name, () => new ManifestFile(name, text)));
  const manifests = files.flatMap(({ values }) => values.flatMap((value) => manifestsIn(value)));
  const isChosen = ({ name }: Manifest) => options.workload?.includes(name ?? '') ?? true;
  const workloads = manifests.filter((it) => isChosen(it) && podSpecOf(it));
  const absent = options.workload?.find((name) => !workloads.some((it) => it.name === name));
  if (absent !== undefined) throw new Error(`there is no workload ${JSON.stringify(absent)}`);

  const warnings = workloads.length > 0 ? [] : ['the manifests have no workload to add it to'];
  const skipped: string[] = [];
  function editsFor(manifest: Manifest): Edit[] {
    const { label } = manifest;
    const found = podSpecOf(manifest);
    if (!found) {
      if (hasPodTemplate(manifest)) warnings.push(`${label} is left as it is: its kind is unknown`);
      return [];
    }
    const injection = within(label, () => {
      const pod = parsePodSpec(found.spec);
      return planInjection(pod, options, isAutomounted(pod, manifest, manifests));
    });
    if (!injection) skipped.push(label);
    warnings.push(...(injection?.warnings.map((warning) => `${label}: ${warning}`) ?? []));
    return injection?.edits.map((it) => ({ ...it, path: [...found.path, ...it.path] })) ?? [];
  }
  const texts = files.map((file) =>
    within(file.name, () =>
      file.edited(file.values.map((it) => manifestsIn(it).filter(isChosen).flatMap(editsFor))),
    ),
  );
  // Beside an operator, a workload with no token is usually its database or the like.
  if (skipped.length > 0 && (options.workload || skipped.length === workloads.length)) {
    throw new Error(`${skipped.join(', ')}: ${noToken}`);
  }
  warnings.push(...skipped.map((label) => `${label} is left as it is: ${noToken}`));
  return {
    text: texts.length > 1 ? texts.map((it) => `---\n${it}`).join('') : texts.join(''),
    warnings,
  };
}

/** The pod's own word counts first, and then its account's, if that is among the manifests. */
function isAutomounted(pod: PodSpec, workload: Manifest, manifests: Manifest[]): boolean {
  const accountName = [pod.serviceAccountName, pod.serviceAccount].find(Boolean) ?? 'default';
  const account = manifests.find(
    ({ groupKind, name, namespace }) =>
      groupKind === '/ServiceAccount' &&
      name === accountName &&
      (namespace ?? workload.namespace) === (workload.namespace ?? namespace),
  );
  const ofAccount = valueAt(account?.value, ['automountServiceAccountToken']);
  return pod.automountServiceAccountToken ?? ofAccount !== false;
}

function within<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    return fail(place, error);
  }
}

function fail(place: string, cause: unknown): never {
  throw new Error(`${place}: ${messageOf(cause)}`, { cause });
}
