import { startValkey } from 'coppice/testing';
import { afterAll } from 'vitest';
import { contractSuite } from '../contract.fixture.ts';
import { historySuite } from '../history.fixture.ts';
import { modelSuite } from '../model.fixture.ts';
import { as, rig, usersConfig } from '../rig.fixture.ts';

const valkey = await startValkey({ config: usersConfig() });
afterAll(() => valkey[Symbol.asyncDispose]());
const open = () => rig(as('operator', valkey.url));

contractSuite(open);
historySuite(open);
modelSuite(open, 12);
