export { OperatorScope } from './kind.ts';
export { grantMarks } from './marks.ts';
export { releaseGrants, type Released } from './release.ts';
export { operatorScope } from './source.ts';
