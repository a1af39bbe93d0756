export type { Target } from "./call";
export type { Cost } from "./cost";
export type { Decision, Limit, Status } from "./decision";
export { SetupError, UsageError } from "./errors";
export type { OnFailure } from "./failure";
export { addressKey, clientAddress } from "./http/address";
export { headers, type Style } from "./http/headers";
export {
  cancel,
  decisionsOf,
  limitRequests,
  type MiddlewareOptions,
  type Scope,
  settle,
} from "./http/middleware";
export type { Inspection } from "./inspection";
export { type Charge, Refused } from "./job";
export { Limiter } from "./limiter";
export type {
  CancelOptions,
  ChargeOptions,
  LimiterOptions,
  PeekOptions,
  SettleOptions,
  TakeOptions,
  TakeUpToOptions,
  WaitOptions,
} from "./limiter";
export { PolicyError, setPolicies } from "./policies";
export type { RedisClient } from "./redis/driver";
