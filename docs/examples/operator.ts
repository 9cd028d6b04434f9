import { Operator, TerminalError } from 'coppice/controller';
import { conditions, ConfigMap, defineKind } from 'coppice/kube';
import { envScope, generationChanged } from 'coppice/sources';
import { z } from 'zod';

export const Greeting = defineKind({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  plural: 'greetings',
  spec: z.object({ to: z.string().default('world') }),
  status: z.object({ conditions }),
});

export const operator = new Operator({ name: 'greetings', scope: envScope() });

operator.controller(Greeting, {
  when: generationChanged,
  owns: [ConfigMap],
  async reconcile(greeting, { child, setCondition }) {
    if (greeting.spec.to === 'nobody') {
      setCondition({ type: 'Ready', status: false, reason: 'NobodyToGreet' });
      throw new TerminalError('spec.to must name somebody');
    }
    const { name } = greeting.metadata;
    const data = { text: `Hello, ${greeting.spec.to}` };
    await child({ ...ConfigMap, metadata: { name }, data });
    setCondition({ type: 'Ready', status: true, reason: 'Greeted' });
  },
});

if (import.meta.main) await operator.run();
