"""Waiting: for a booked turn, for the end of a ban, and for a place under a lease."""

import math
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from time import monotonic
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from ._call import SHORT_KEEP_SECONDS, Call, check_max_wait, duration
from ._core import VERBOSE, Core
from ._decision import Decision
from ._errors import SetupError, UsageError
from ._runtime import Gate

MAX_HELD_CONNECTIONS = 64
REJOIN_SECONDS = 0.25
BAN_LOOK_SECONDS = 1

Attend: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Awaitable[Any]]
"""Wraps each long wait. It can end the wait by raising."""


def unattended(waiting: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
    return waiting


class Turns:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._connections = core.runtime.gate(MAX_HELD_CONNECTIONS)
        self._lines: WeakValueDictionary[bytes, Gate] = WeakValueDictionary()
        self._lock = threading.Lock()

    async def wait(
        self, call: Call, max_wait: float | None, attend: Attend = unattended
    ) -> Decision:
        """Returns when the call may go, or can't within `max_wait`."""
        check_max_wait(max_wait, len(call.accounts))
        core = self._core
        if not call.is_named:
            call = call.with_id(SHORT_KEEP_SECONDS)
        if (refusal := core.refusals.recall(call, max_wait)) is not None:
            return refusal
        deadline = None if max_wait is None else monotonic() + max_wait
        booking: Decision | None = None
        try:
            decision = await self._reserve(call, deadline)
            if not _is_short_ban(decision, deadline):
                core.refusals.remember(call, max_wait, decision)
            while True:
                if _is_worth_a_place(decision, deadline):
                    decision = await attend(self._stand_in_line(call, deadline))
                if decision and decision.wait:
                    booking = decision
                    decision = await self._sleep_to_turn(call, booking, deadline, attend)
                elif _is_short_ban(decision, deadline):
                    await attend(self._sit_out(call, decision, deadline))
                    decision = await self._reserve(call, deadline)
                else:
                    break
        except BaseException as error:
            # A call that Redis rejected has charged nothing.
            if booking or not isinstance(error, UsageError | SetupError):
                await core.runtime.shield(core.undo(call, booking))
            raise
        if not decision and (booking or decision.error):
            await core.runtime.shield(core.undo(call, decision if decision.error else booking))
        return decision

    async def _reserve(self, call: Call, deadline: float | None) -> Decision:
        mode = () if deadline is None else (b"RESERVE", duration(_left(deadline)))
        return await self._core.decide(call, *mode, VERBOSE)

    async def _sleep_to_turn(
        self, call: Call, booking: Decision, deadline: float | None, attend: Attend
    ) -> Decision:
        """A ban cancels turns, and Redis can't tell a sleeper so. Repeating the call finds out."""
        await attend(self._core.runtime.sleep(booking.wait))
        if call.is_work:  # Otherwise there is no receipt, and a repeat would be a new call.
            check = await self._reserve(call, deadline)
            if check.status != "repeated" and not check.error:
                return check
        return booking._replace(wait=0)

    async def _sit_out(self, call: Call, ban: Decision, deadline: float | None) -> None:
        """A ban can be lifted early. We look with PEEK, which counts as no refusal."""
        while _is_short_ban(ban, deadline):
            await self._core.runtime.sleep(min(ban.wait, BAN_LOOK_SECONDS))
            ban = await self._core.peek(call)

    async def _stand_in_line(self, call: Call, deadline: float | None) -> Decision:
        while True:
            decision = await self._block(call, deadline)
            if decision is not None and not decision.error:
                return decision
            # A failover ends the line, which is no reason for all in it to follow `on_failure`.
            await self._core.runtime.sleep(min(REJOIN_SECONDS, _left(deadline)))
            decision = await self._reserve(call, deadline)
            if not _is_worth_a_place(decision, deadline):
                return decision

    async def _block(self, call: Call, deadline: float | None) -> Decision | None:
        """BLOCK takes up a connection, so one caller for each key is in the server's line, and
        the others queue here behind it. None if the time ran out here.
        """
        with self._lock:
            line = self._lines.setdefault(call.key, self._core.runtime.gate(1))
        with ExitStack() as entered:
            for gate in line, self._connections:
                if not await gate.acquire(_left(deadline)):
                    return None
                entered.callback(gate.release)
            left = _left(deadline)
            words = call.charge(b"BLOCK", duration(left), VERBOSE)
            return await self._core.verdicts.ask(call, words, hold=left)


def _left(deadline: float | None) -> float:
    return 0 if deadline is None else max(deadline - monotonic(), 0)


def _is_short_ban(decision: Decision, deadline: float | None) -> bool:
    return decision.status == "banned" and decision.wait <= _left(deadline)


def _is_worth_a_place(decision: Decision, deadline: float | None) -> bool:
    """A place is all that the call lacks, and there is time to wait for one."""
    if decision.status != "limited" or not _left(deadline):
        return False
    return decision.lacks_place and all(
        limit.allowed or (limit.is_lease and limit.wait < math.inf) for limit in decision.limits
    )
