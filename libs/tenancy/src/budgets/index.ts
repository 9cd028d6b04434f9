export { budgetsOf, readBudgets, type Budget } from './read.ts';
