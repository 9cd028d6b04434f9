import { operatorScope } from 'coppice';
import { createOperator } from './operator.ts';

await createOperator({ scope: operatorScope('db') }).run();
