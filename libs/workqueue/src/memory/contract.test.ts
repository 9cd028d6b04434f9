import { contractSuite } from '../contract.fixture.ts';
import { historySuite } from '../history.fixture.ts';
import { modelSuite } from '../model.fixture.ts';
import { rig } from '../rig.fixture.ts';

contractSuite(() => rig());
historySuite(() => rig());
modelSuite(() => rig(), 12);
