export type * from './contract.ts';
export { qualifiedName, type QueueId } from './identity.ts';
export { memoryQueues, type MemoryQueuesOptions } from './memory/backend.ts';
export { QueueAdmin, type PauseResult, type QueueAdminOptions } from './redis/admin.ts';
export { redisQueues, type RedisQueuesOptions } from './redis/backend.ts';
export { exportQueueGauges, type QueueGaugesOptions } from './redis/gauges.ts';
export type { FailingKey, RunningKey, TenantUsage, TerminalKey } from './redis/replies.ts';
export type * from './report.ts';
export type { QueueStatus } from './status.ts';
