import { contractSuite } from '../contract.fixture.ts';
import { modelSuite } from '../model.fixture.ts';
import { rig } from '../rig.fixture.ts';

contractSuite(() => rig());
modelSuite(() => rig(), 12);
