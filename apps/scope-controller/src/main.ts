import { scopeController } from './controller.ts';

await scopeController().run();
