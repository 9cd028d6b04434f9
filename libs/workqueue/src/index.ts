export type * from './contract.ts';
export { qualifiedName, type QueueId } from './identity.ts';
export { memoryQueues, type MemoryQueuesOptions } from './memory/backend.ts';
export {
  QueueAdmin,
  type FailingKey,
  type PauseResult,
  type QueueAdminOptions,
} from './redis/admin.ts';
export { redisQueues, type RedisQueuesOptions } from './redis/backend.ts';
export { exportQueueGauges } from './redis/gauges.ts';
export type { QueueStatus } from './status.ts';
