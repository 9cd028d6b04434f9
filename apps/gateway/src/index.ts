// The gateway as `coppice proxy` embeds it, by the name `#gateway`. `main.ts` is the sidecar.
export { startGateway, type Gateway, type GatewayOptions } from './start.ts';
export type { OnLeave } from './state/membership.ts';
