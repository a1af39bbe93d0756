"""Settling and cancelling. Both are safe to send twice, so they are retried after an outage."""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from ._call import WORK_KEEP_SECONDS, Call, Counts
from ._decision import Decision, combined
from ._errors import SetupError, UsageError, log
from ._local import Refusals
from ._runtime import Runtime
from ._verdicts import Verdicts

MAX_PENDING = 10_000
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5


class Settlement(NamedTuple):
    call: Call
    """With one key."""
    totals: Counts | None
    """None cancels the charge."""
    may_lack_receipt: bool
    """The charge cost nothing or had no verdict."""
    deadline: float


class Settlements:
    def __init__(self, verdicts: Verdicts, refusals: Refusals, runtime: Runtime) -> None:
        self._verdicts, self._refusals, self._runtime = verdicts, refusals, runtime
        self._pending: deque[Settlement] = deque()
        self._lock = threading.Lock()
        self._is_retrying: Callable[[], bool] | None = None
        weakref.finalize(self, _give_up_all, self._pending, "the limiter has gone")

    async def settle(
        self, call: Call, totals: Counts | None, *, may_lack_receipt: bool = False
    ) -> Decision:
        """Tries each key now, and leaves those that fail to the background."""
        decisions = []
        for settlement in _for_each_key(call, totals, may_lack_receipt):
            decisions.append(decision := await self._attempt(settlement))
            if decision.error:
                self._retry_later(settlement)
        return combined(decisions)

    def settle_later(self, call: Call, totals: Counts | None) -> None:
        """For a charge whose reply was lost, so that its caller need not wait for Redis again."""
        for settlement in _for_each_key(call, totals, may_lack_receipt=True):
            self._retry_later(settlement)

    async def flush(self) -> None:
        await self._retry_each()
        _give_up_all(self._pending, "the limiter was closed")

    async def _attempt(self, settlement: Settlement) -> Decision:
        call, totals, may_lack_receipt, _ = settlement
        words = call.cancel() if totals is None else call.settle(totals)
        decision = await self._verdicts.ask(call, words)
        if decision.status == "unknown-id" and may_lack_receipt and totals:
            bill = call._replace(cost={**call.cost, **totals})
            if not bill.is_work:
                return decision._replace(allowed=True, wait=0, status="settled")
            decision = await self._verdicts.ask(bill, bill.charge(b"FORCE", b"VERBOSE"))
            if not decision.error:
                decision = await self._verdicts.ask(call, words)
        if decision.status == "unknown-id" and (totals or not may_lack_receipt):
            _give_up(settlement, "its receipt has gone")
        self._refusals.forget(call.key)  # Units may have come back.
        return decision

    def _retry_later(self, settlement: Settlement) -> None:
        with self._lock:
            if len(self._pending) >= MAX_PENDING:
                return _give_up(settlement, "too many others are waiting for Redis")
            self._pending.append(settlement)
            if not (self._is_retrying and self._is_retrying()):
                self._is_retrying = self._runtime.spawn(self._retry())

    async def _retry(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            await self._runtime.sleep(pause)
            await self._retry_each()
            with self._lock:
                if not self._pending:
                    self._is_retrying = None
                    return
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _retry_each(self) -> None:
        """Stops at the first failure, which goes to the back, so that it holds up no other node."""
        while settlement := self._first():
            try:
                error = (await self._attempt(settlement)).error
            except (UsageError, SetupError) as mistake:
                error = None
                _give_up(settlement, mistake)
            with self._lock:
                if self._pending and self._pending[0] is settlement:
                    self._pending.rotate(-1) if error else self._pending.popleft()
            if error:
                return self._drop_overdue(error)

    def _first(self) -> Settlement | None:
        with self._lock:
            return self._pending[0] if self._pending else None

    def _drop_overdue(self, error: Exception) -> None:
        with self._lock:
            for _ in range(len(self._pending)):
                if (settlement := self._pending.popleft()).deadline > monotonic():
                    self._pending.append(settlement)
                else:
                    _give_up(settlement, error)


def _for_each_key(call: Call, totals: Counts | None, may_lack_receipt: bool) -> list[Settlement]:
    deadline = monotonic() + (call.keep or WORK_KEEP_SECONDS)
    return [Settlement(each, totals, may_lack_receipt, deadline) for each in call.each_key()]


def _give_up(settlement: Settlement, why: object) -> None:
    call, totals = settlement.call, settlement.totals
    cost = 0 if totals is None else totals or "as charged"
    log.error("could not settle id %r on key %r, cost %s: %s", call.id, call.key, cost, why)


def _give_up_all(pending: deque[Settlement], why: str) -> None:
    while pending:
        _give_up(pending.popleft(), why)
