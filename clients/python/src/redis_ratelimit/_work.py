"""A charge while its work runs: its lease and its receipt are kept alive until it ends."""

import math
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from redis import RedisError

from ._call import WORK_KEEP_SECONDS, Call, Cost, Counts, counts, duration
from ._core import Core
from ._decision import Decision, Refused, combined
from ._errors import SetupError, UsageError, log, may_have_run
from ._reply import text
from ._turns import Attend, Turns, unattended

BEATS_PER_TTL = 3
RETRY_SECONDS = 1
MAX_CLAIM_SECONDS = 30
"""How long a worker that crashed keeps other deliveries of its job from running."""


async def begin(
    core: Core, turns: Turns, call: Call, max_wait: float | None, attend: Attend = unattended
) -> "Work":
    """Charges the call, or raises Refused. The caller must `end` the result."""
    call = call.with_id(WORK_KEEP_SECONDS)
    decision = await turns.wait(call, max_wait, attend)
    if not decision:
        raise Refused(decision)
    work = Work(core, call, decision)
    await work.start()
    return work


class Work:
    def __init__(self, core: Core, call: Call, decision: Decision) -> None:
        self._core, self.call, self.decision = core, call, decision
        self.is_settled = self.is_lost = False
        self._limits = decision.limits  # As last heard, since a policy can change under us.
        self._has_receipt = call.is_work and bool(decision.limits)
        self._claimant: bytes | None = None
        self._is_over = False
        self._is_closed = False  # Settled at the estimate, to free its lease.
        self._alarm = core.runtime.gate(0)
        self._mutex = core.runtime.gate(1)

    async def start(self) -> None:
        if self._has_receipt and self.call.is_named and self._ttl() < math.inf:
            try:
                await self._claim()
            except BaseException:
                await self.end(has_failed=True)
                raise
        if self._has_receipt:
            self._core.runtime.spawn(self._keep_alive())

    async def settle(self, cost: Cost) -> Decision:
        return await self._core.runtime.shield(self._settle(counts(cost)))

    async def cancel(self) -> Decision:
        return await self._core.runtime.shield(self._settle(None))

    async def end(self, has_failed: bool = False) -> None:
        await self._core.runtime.shield(self._end(has_failed))

    async def _settle(self, totals: Counts | None) -> Decision:
        may_lack_receipt = not self._has_receipt or self.decision.error is not None
        async with self._alone():
            if self._is_closed:
                raise UsageError("too late to settle or cancel: the work ended at its estimate")
            settlements = self._core.settlements
            reply = await settlements.settle(self.call, totals, may_lack_receipt=may_lack_receipt)
            self.is_settled = True
            await self._stop()
            return reply

    async def _end(self, has_failed: bool) -> None:
        async with self._alone():
            if self._is_over:
                return
            try:
                if has_failed and self.call.is_named:
                    if self._claimant:
                        await self._core.release(self.call, self._limits)
                elif self._has_receipt and self._ttl() < math.inf:
                    self._is_closed = True
                    await self._core.settlements.settle(self.call, {})
                elif may_have_run(self.decision.error):
                    self._is_closed = True
                    self._core.settlements.settle_later(self.call, {})
            finally:
                await self._stop()

    async def _stop(self) -> None:
        self._is_over = True
        self._alarm.release()
        if claimant := self._claimant:
            self._claimant = None
            with suppress(RedisError):  # It will lapse.
                await self._core.router.send(("RL.RELEASE", self._claim_key(), claimant))

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """So that no renewal overtakes a release, and no bare settlement one with a cost."""
        await self._mutex.acquire()
        try:
            yield
        finally:
            self._mutex.release()

    async def _claim(self) -> None:
        """Deliveries of one id share one place, so only one of them may run at a time."""
        claimant = secrets.token_hex(12).encode()
        claim = await self._acquire(claimant)
        if not claim:
            busy = self.decision._replace(allowed=False, wait=1, status="running", granted=0)
            raise Refused(claim if claim.error else busy)
        self._claimant = claimant
        # The last claimant may have settled or released the id since we charged it.
        if not claim.error and not (renewal := await self._extend()):
            raise Refused(renewal)

    async def _acquire(self, claimant: bytes) -> Decision:
        ttl = duration(min(self._ttl(), MAX_CLAIM_SECONDS))
        words = "RL.ACQUIRE", self._claim_key(), "1", ttl, claimant
        return await self._core.verdicts.ask(self.call, words)

    def _claim_key(self) -> bytes:
        return b"%b:running:%b" % (self.call.key, self.call.id or b"")

    async def _keep_alive(self) -> None:
        pause = self._beat()
        while not await self._alarm.acquire(pause):
            async with self._alone():
                if self._is_over:
                    return
                try:
                    renewal = await self._extend()
                    if self._claimant:
                        await self._acquire(self._claimant)
                except (UsageError, SetupError) as mistake:
                    renewal = Decision(allowed=False, error=mistake)
                    self._lose(mistake)
            if renewal.status == "settled":  # By another process.
                return
            if renewal.status == "unknown-id":
                return self._lose("its receipt has gone")
            if not renewal and not renewal.error:
                self._lose("its lease lapsed, and others have every place")
            pause = min(self._beat(), RETRY_SECONDS) if renewal.error else self._beat()

    async def _extend(self) -> Decision:
        ask = self._core.verdicts.ask
        renewal = combined([await ask(each, each.extend()) for each in self.call.each_key()])
        if not renewal.error:
            self._limits = renewal.limits
        return renewal

    def _lose(self, why: object) -> None:
        if not self.is_lost:
            log.warning("could not extend id %r on key %r: %s", self.call.id, self.call.key, why)
        self.is_lost = True

    def _ttl(self) -> float:
        return min((limit.period for limit in self._limits if limit.is_lease), default=math.inf)

    def _beat(self) -> float:
        claim = MAX_CLAIM_SECONDS if self._claimant else math.inf
        return min(self._ttl(), self.call.keep or math.inf, claim) / BEATS_PER_TTL


class ChargeState:
    """An estimate that has been charged. It stands unless it is settled or cancelled."""

    def __init__(self, work: Work) -> None:
        self._work = work

    @property
    def decision(self) -> Decision:
        return self._work.decision

    @property
    def id(self) -> str:
        """With this, another process can settle the charge."""
        return text(self._work.call.id or b"")

    @property
    def is_settled(self) -> bool:
        return self._work.is_settled

    @property
    def is_lost(self) -> bool:
        """The lease or the receipt could not be kept, so the work should stop if it can."""
        return self._work.is_lost
