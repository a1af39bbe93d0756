// What RL.INSPECT says of a key. A time that never comes is `Infinity`, and a nil is `undefined`.

import { type Fields, fieldsOf, listOf, numberOf, textOf, timeOf } from "./reply";

export type Inspection = ReturnType<typeof parseInspection>;

export function parseInspection(reply: unknown) {
  const account = fieldsOf(reply);
  return {
    algorithm: textOf(account.algorithm),
    used: numberOf(account.used),
    ttlMs: timeOf(account.ttl_ms),
    banMs: Number(account.ban_ms),
    bans: Number(account.bans),
    leases: Number(account.leases),
    receipts: Number(account.receipts),
    settled: Number(account.settled),
    meters: listOf(account.meters, parseMeter),
    assignments: listOf(account.assignments, parseAssignment),
    grants: listOf(account.grants, parseGrant),
  };
}

function parseMeter(meter: Fields) {
  return {
    algorithm: meter.algorithm as string,
    period: textOf(meter.period),
    unit: textOf(meter.unit),
    shadow: Boolean(Number(meter.shadow)),
    limit: numberOf(meter.limit),
    used: Number(meter.used),
    resetMs: numberOf(meter.reset_ms),
    booked: Number(meter.booked),
    lastTurnMs: Number(meter.last_turn_ms),
  };
}

function parseAssignment({ name, plan, anchor, ttl_ms }: Fields) {
  return { name: name as string, plan: plan as string, anchor: textOf(anchor), ttlMs: timeOf(ttl_ms) };
}

function parseGrant({ id, unit, amount, left, ttl_ms }: Fields) {
  return {
    id: id as string,
    unit: textOf(unit),
    amount: Number(amount),
    left: Number(left),
    ttlMs: timeOf(ttl_ms),
  };
}
