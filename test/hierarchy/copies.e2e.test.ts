import { beforeAll, describe } from 'vitest';
import { configure, useSandbox } from './cluster.fixture.ts';
import { accessCases } from './copies/access.ts';
import { admissionCases } from './copies/admission.ts';
import { controllerCases } from './copies/controllers.ts';
import { kindCases } from './copies/kinds.ts';
import { limitCases } from './copies/limits.ts';
import { restartCases } from './copies/restart.ts';
import { standardResources } from './rules/modes.ts';

useSandbox({ values: { hierarchy: { adopt: 'full-.*', noPropagationLabels: ['local=yes'] } } });
beforeAll(() => configure(standardResources));

describe.concurrent('copies and admission', admissionCases);
describe.concurrent("copies and a cluster's controllers", controllerCases);
describe.concurrent('access', accessCases);
describe('limits', limitCases);
describe('the built-in kinds', kindCases);
describe('a restart', restartCases);
