"""Turns one command into a decision, or into the error that a mistake deserves."""

import math
from time import monotonic
from typing import Literal, TypeAlias

from redis import RedisError

from ._call import NAME, Call
from ._decision import Decision, parse
from ._errors import kind_of, lacks_policy, log, raise_if_mistake
from ._local import Recent
from ._routes import Router
from ._runtime import Words

OnFailure: TypeAlias = Literal["open", "closed"]


class Verdicts:
    def __init__(self, router: Router, on_failure: OnFailure) -> None:
        if on_failure not in ("open", "closed"):
            raise ValueError(f"on_failure is 'open' or 'closed', not {on_failure!r}")
        self._router = router
        self._fails_open = on_failure == "open"
        self._logged_at = -math.inf
        self._proven: Recent[bytes, bool] = Recent()
        """The plans that have had a verdict, and whether each means something on every key."""

    async def ask(self, call: Call, words: Words, hold: float = 0) -> Decision:
        try:
            reply = await self._router.send(words, hold)
        except RedisError as error:
            if not self._used_to_work(call, error):
                raise_if_mistake(error)
            return self._failure(error)
        for key, plan in call.accounts:
            if plan not in self._proven:
                self._proven.put(plan, False)
                self._proven.put(plan, await self._suits_any_key(key, plan))
        return parse(reply, call)

    def _used_to_work(self, call: Call, error: RedisError) -> bool:
        proofs = [self._proven.get(plan) for _, plan in call.accounts]
        is_proven = all(proofs) if lacks_policy(error) else None not in proofs
        return is_proven and kind_of(error) == "setup"

    async def _suits_any_key(self, key: bytes, plan: bytes) -> bool:
        """A bare name may owe its verdict to this key's assignment. Then "unknown policy" for
        another key is no outage, or a request could fail open by its choice of key.
        """
        if NAME.fullmatch(plan.decode(errors="replace").strip()):
            try:
                await self._router.send(("RL.TAKE", key + b":probe", plan, "PEEK"))
            except RedisError:
                return False
        return True

    def _failure(self, error: RedisError) -> Decision:
        if monotonic() - self._logged_at >= 1:
            self._logged_at = monotonic()
            log.error("no rate limit verdict: %s: %r", type(error).__name__, str(error))
        return Decision(self._fails_open, error=error)
