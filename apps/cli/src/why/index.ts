export { describeForced, describeReport } from './describe.ts';
export { forceRun } from './force.ts';
export { why } from './report.ts';
