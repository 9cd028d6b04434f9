import { messageOf, type KubeClient } from 'coppice/kube';
import { asText } from '../output.ts';
import { checkVersion, fault, type CheckResult, type Finding } from './finding.ts';

type Check = () => Promise<CheckResult | CheckResult[]> | CheckResult[];

/** Collects findings. A check that throws becomes a fault, and does not stop the others. */
export class Report {
  readonly findings: Finding[] = [];

  /** `remedy` is for the case that `run` throws. */
  async add(check: string, run: Check, remedy: string): Promise<void> {
    try {
      for (const result of [await run()].flat()) this.findings.push({ check, ...result });
    } catch (error) {
      this.findings.push({ check, ...fault(messageOf(error), remedy) });
    }
  }

  /** Checks the API server's version, and gives it. There is none if the server does not answer. */
  async addKubernetes(client: KubeClient): Promise<string | undefined> {
    let version: string | undefined;
    const run = async () => {
      version = ((await client.request({ path: '/version' })) as { gitVersion: string }).gitVersion;
      return checkVersion('Kubernetes', version);
    };
    await this.add('Kubernetes', run, 'name a cluster that is up, with --kubeconfig or --context');
    return version;
  }
}

const indent = ' '.repeat(19);

export function describeFindings(findings: Finding[]): string {
  return findings
    .flatMap(({ check, ok, detail, objects = [], remedy }) => [
      `${ok ? (remedy ? 'note ' : 'ok   ') : 'FAULT'}  ${check.padEnd(10)}  ${detail}`,
      ...objects.map((it) => `${indent}- ${it}`),
      ...(remedy ? [`${indent}${ok ? 'If that matters' : 'To fix it'}, ${remedy}.`] : []),
    ])
    .map(asText)
    .join('\n');
}
