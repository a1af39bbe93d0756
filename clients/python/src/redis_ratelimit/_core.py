"""Deciding now: on one key, on several, or from prefetched units."""

from typing import Any

from ._call import SHORT_KEEP_SECONDS, Call, Counts
from ._decision import Decision, Limit, combined
from ._errors import UsageError, may_have_run
from ._local import Recent, Refusals, Stock
from ._reply import text
from ._routes import router_for
from ._runtime import Runtime
from ._settlements import Settlements
from ._verdicts import OnFailure, Verdicts

BRIEF, VERBOSE, UPTO = b"BRIEF", b"VERBOSE", b"UPTO"
LAPSE_SECONDS = 0.002
"""By then a lease of 1 ms, the shortest, has lapsed."""


class Core:
    def __init__(
        self,
        client: Any,
        runtime: Runtime,
        on_failure: OnFailure,
        timeout: float,
        cache_refusals: float,
    ) -> None:
        self.runtime = runtime
        self.router = router_for(client, runtime, timeout)
        self.verdicts = Verdicts(self.router, on_failure)
        self.refusals = Refusals(cache_refusals)
        self.settlements = Settlements(self.verdicts, self.refusals, runtime)
        self._stocks: Recent[object, Stock] = Recent()

    async def take(self, call: Call, verbose: bool = False, prefetch: int = 0) -> Decision:
        if prefetch:
            return await self._take_from_stock(call, prefetch)
        # BRIEF would give the plan of only one key.
        mode = VERBOSE if verbose or len(call.accounts) > 1 else BRIEF
        if (refusal := self.refusals.recall(call, mode)) is not None:
            return refusal
        decision = await self.decide(call, mode)
        self.refusals.remember(call, mode, decision)
        return decision

    async def take_up_to(self, call: Call) -> Decision:
        decision = await self.decide(call, UPTO, VERBOSE)
        is_open = decision.error and decision.allowed
        return decision._replace(granted=call.cost.get(None, 1)) if is_open else decision

    async def peek(self, call: Call) -> Decision:
        parts = call.by_slot(self.router.slot)
        return combined([await self.verdicts.ask(p, p.charge(b"PEEK", VERBOSE)) for p in parts])

    async def decide(self, call: Call, *mode: bytes) -> Decision:
        """Charges every key, or none."""
        if len(call.accounts) == 1 or len(parts := call.by_slot(self.router.slot)) == 1:
            return await self.verdicts.ask(call, call.charge(*mode))

        # The application's own id can't be cancelled, so look before charging it anywhere.
        for part in parts[1:] if call.is_named else ():
            if not (refusal := await self.peek(part)):
                return refusal
        if not call.id:
            parts[:-1] = [part.with_id(SHORT_KEEP_SECONDS) for part in parts[:-1]]
        decisions: list[Decision] = []
        outcome = None
        try:
            for part in parts:
                decisions.append(decision := await self.verdicts.ask(part, part.charge(*mode)))
                if not call.id and any(limit.is_lease for limit in decision.limits):
                    raise UsageError("a plan with LEASE needs an id; use charge")
                if not decision:
                    return decision
            return (outcome := combined(decisions))
        finally:
            if outcome is None:
                await self.runtime.shield(self._undo_parts(parts, decisions))

    async def _undo_parts(self, parts: list[Call], decisions: list[Decision]) -> None:
        for part, decision in zip(parts, decisions, strict=False):
            if part.id and (decision or decision.error):
                await self.undo(part, decision)

    async def settle(self, call: Call, totals: Counts | None) -> Decision:
        return await self.runtime.shield(self.settlements.settle(call, totals))

    async def undo(self, call: Call, decision: Decision | None) -> None:
        """Gives back a charge whose work will not run. `decision` is None if none came."""
        if call.is_named:
            # It stands for the next delivery. A repeat's place may be that of a running one.
            if decision and decision.status != "repeated":
                await self.release(call, decision.limits)
        elif decision is None or not decision.error:
            await self.settlements.settle(call, None, may_lack_receipt=True)
        elif may_have_run(decision.error):
            self.settlements.settle_later(call, None)

    async def release(self, call: Call, limits: tuple[Limit, ...]) -> None:
        """Frees an id's places without settling it, which would refuse its next delivery.

        A key has one pool of leases, whichever plan names it, so we renew ours for an instant,
        and wait for that to pass.
        """
        leases = {limit.key: limit for limit in limits if limit.is_lease}
        for each in call.each_key():
            if lease := leases.get(text(each.key)):
                brief = each._replace(accounts=((each.key, b"LEASE %d 1ms" % lease.limit),))
                await self.verdicts.ask(each, brief.extend())
        if leases:
            await self.runtime.sleep(LAPSE_SECONDS)

    async def _take_from_stock(self, call: Call, most: int) -> Decision:
        if most < 0 or call.cost or call.id or len(call.accounts) > 1:
            raise ValueError("prefetch is a count above 0, for one key, a cost of 1 and no id")
        name = call.accounts
        stock = self._stocks.get(name) or self._stocks.setdefault(name, Stock(self.runtime.gate(1)))
        if spent := stock.spend():
            return spent
        if (refusal := self.refusals.recall(call, UPTO)) is not None:
            return refusal
        seen = stock.last_draw
        await stock.gate.acquire()
        try:
            if spent := stock.spend():
                return spent
            if stock.last_draw is not seen and not stock.last_draw.granted:
                return stock.last_draw  # We queued behind a draw that got nothing.
            chunk = call._replace(cost={None: stock.next_size(most)})
            draw = await self.decide(chunk, UPTO, VERBOSE)
            self.refusals.remember(call, UPTO, draw)
            return stock.refill(draw)
        finally:
            stock.gate.release()

    async def close(self) -> None:
        await self.settlements.flush()
        await self.router.close()
