import { describe } from 'vitest';
import { useSandbox } from '../hierarchy/cluster.fixture.ts';
import { apiTests } from './cases/api.ts';
import { leakTests } from './cases/leaks.ts';
import { tenantTests } from './cases/tenants.ts';

useSandbox({ replicas: 2, audit: false, values: { hierarchy: { adopt: 'adopted-.*' } } });

describe('the API', apiTests);
describe('no leaks', leakTests);
describe('what a tenant holds', tenantTests);
