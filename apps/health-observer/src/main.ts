import { healthOperator } from './operator.ts';

await healthOperator({ env: process.env }).run();
