import { cpus, totalmem } from 'node:os';

/** One measured figure. With a bound it is a target; without, it is context for the others. */
export interface Figure {
  name: string;
  value: number;
  unit?: string;
  atLeast?: number;
  atMost?: number;
}

/** The value below which `fraction` of `samples` lie. */
export function percentile(samples: readonly number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.max(Math.ceil(sorted.length * fraction) - 1, 0)] ?? NaN;
}

/** Prints the figures as a Markdown table. A missed target makes the process exit with 1. */
export function report(figures: readonly Figure[]): void {
  const memory = Math.round(totalmem() / 2 ** 30);
  console.log(`\n${cpus().length} × ${cpus()[0]?.model ?? 'CPU'}, ${memory} GiB\n`);
  console.log('| Figure | Measured | Target |\n| --- | --- | --- |');
  for (const { name, value, unit = '', atLeast, atMost } of figures) {
    const show = (n: number) =>
      `${Number(n.toPrecision(3))}${unit === '×' ? '' : ' '}${unit}`.trim();
    const bounds = [
      ...(atLeast === undefined ? [] : [`at least ${show(atLeast)}`]),
      ...(atMost === undefined ? [] : [`at most ${show(atMost)}`]),
    ];
    const met = value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity);
    if (!met) process.exitCode = 1;
    console.log(`| ${name} | ${show(value)} | ${bounds.join(', ')}${met ? '' : ': missed'} |`);
  }
}
