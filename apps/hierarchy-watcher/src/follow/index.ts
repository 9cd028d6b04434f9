export { followOperator } from './operator.ts';
