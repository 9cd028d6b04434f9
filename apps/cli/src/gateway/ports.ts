import type { PodSpec } from './pod-spec.ts';
import { defaultPorts, sidecarName } from './sidecar.ts';

export type Ports = typeof defaultPorts;

/**
 * The gateway's ports: those asked for, else those that it has already, else the first from the
 * defaults on that no container mentions. Throws if a container declares one of them.
 */
export function choosePorts(pod: PodSpec, asked: Partial<Ports>): Ports {
  const containers = [...pod.initContainers, ...pod.containers];
  const others = containers.filter(({ name }) => name !== sidecarName);
  const current = (variable: string) => {
    const { env } = containers.find(({ name }) => name === sidecarName) ?? {};
    const digits = /\d+$/.exec(String(env?.find(({ name }) => name === variable)?.value));
    return digits ? Number(digits[0]) : undefined;
  };
  // A port need not be declared to be used, so flags and variables count too.
  const mentioned = new Set(JSON.stringify(others).match(/\d+/g)?.map(Number));
  const firstFree = (from: number, taken?: number): number =>
    mentioned.has(from) || from === taken ? firstFree(from + 1, taken) : from;

  const port =
    asked.port ?? current('GATEWAY_PORT') ?? firstFree(defaultPorts.port, asked.metricsPort);
  const metricsPort =
    asked.metricsPort ?? current('METRICS_ADDRESS') ?? firstFree(defaultPorts.metricsPort, port);
  if (port === metricsPort) throw new Error(`--port and --metrics-port are both ${port}`);
  for (const [flag, number] of Object.entries({ '--port': port, '--metrics-port': metricsPort })) {
    const owner = others.find(({ ports }) => ports.some((it) => it.containerPort === number));
    if (owner) {
      throw new Error(
        `the container "${owner.name}" has the port ${number}; choose another ${flag}`,
      );
    }
  }
  return { port, metricsPort };
}
