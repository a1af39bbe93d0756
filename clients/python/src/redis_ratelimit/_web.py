"""What the ASGI and WSGI middlewares share: a request's keys, and how it is charged."""

import functools
import re
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple, TypeAlias

from ._address import address_key
from ._call import NAME, SHORT_KEEP_SECONDS, Anchor, Call, Cost, Key, check_max_wait, new_call, word
from ._core import Core
from ._decision import Decision, Refused
from ._errors import UsageError, log
from ._local import Recent
from ._terms import MAX_TEXTS, plan_terms
from ._turns import Attend, Turns, unattended
from ._work import Work, begin

Request: TypeAlias = MutableMapping[str, Any]
"""An ASGI scope or a WSGI environ."""

PREFIX = "ratelimit:"
CHARGES = "ratelimit.charges"
NAMED_PLAN = re.compile(rf"({NAME.pattern})\s*(:|$)")


@dataclass(frozen=True)
class Rule:
    """A plan, and the key on which a middleware charges it. Functions are given the request."""

    plan: str | Callable[[Any], str]
    key: Callable[[Any], Key | None]
    name: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not NAME.fullmatch(self.name):
            raise ValueError(f"a name is 1 to 64 of A-Z a-z 0-9 _ . -, not {self.name!r}")


class Admission(NamedTuple):
    decision: Decision
    work: Work | None = None
    """If there is one, the middleware must end it."""


class Guard:
    def __init__(
        self,
        core: Core,
        turns: Turns,
        rules: Sequence[Rule],
        *,
        prefix: str,
        cost: Cost | Callable[[Any], Cost],
        anchor: Anchor | Callable[[Any], Anchor],
        max_wait: float | None,
        settles: bool,
    ) -> None:
        check_max_wait(max_wait, len(rules))
        self._core, self._turns, self._rules = core, turns, rules
        self._prefix, self._cost, self._anchor = prefix, cost, anchor
        self._max_wait, self._settles = max_wait, settles
        self._receipts = _Receipts()

    async def admit(
        self,
        request: Request,
        is_preflight: bool,
        decisions: list[Decision],
        attend: Attend = unattended,
    ) -> Admission:
        """Charges the request, and adds its decision, if it is limited at all, to `decisions`."""
        charges = request.setdefault(CHARGES, []) if self._settles else []
        accounts = [each for r in self._rules if (each := self._account(r, request, is_preflight))]
        if not accounts:
            return Admission(Decision(allowed=True, status="allowed"))
        cost, anchor = _value(self._cost, request), _value(self._anchor, request)
        call = new_call(*accounts[0], cost, also=accounts[1:], anchor=anchor)
        admission = await self._charge(call, attend)
        decisions.append(admission.decision)
        if admission.work:
            charges.append(admission.work)
        return admission

    def _account(
        self, rule: Rule, request: Request, is_preflight: bool
    ) -> tuple[bytes, str] | None:
        if (key := rule.key(request)) is None:
            return None
        plan = _value(rule.plan, request).strip()
        named = NAMED_PLAN.match(plan)
        name = rule.name or (named[1] if named else plan)
        if is_preflight:
            start = f"{self._prefix or PREFIX}{name}/preflight:"
        else:
            start = self._prefix and f"{self._prefix}{name}:"
        return word(start) + word(key), f"{name}: {plan}" if rule.name and not named else plan

    async def _charge(self, call: Call, attend: Attend) -> Admission:
        """A receipt makes a key larger and keeps it for longer, so most requests leave none."""
        if self._settles or self._max_wait is not None:
            return await self._begin(call, attend)
        if expected := self._receipts.are_needed(call):
            admission = await self._begin(call, attend)
        else:
            try:
                admission = await self._take(call, attend)
            except UsageError:  # A lease needs an id. Any other mistake is raised again.
                admission = await self._begin(call, attend)
        if (plan := admission.decision.plan) and _needs_receipt(plan) != expected:
            self._receipts.correct(call, not expected)
        return admission

    async def _take(self, call: Call, attend: Attend) -> Admission:
        decision = await self._core.take(call)
        if decision and decision.wait:
            await attend(self._core.runtime.sleep(decision.wait))
        return Admission(decision)

    async def _begin(self, call: Call, attend: Attend) -> Admission:
        call = call.with_id(SHORT_KEEP_SECONDS)
        try:
            work = await begin(self._core, self._turns, call, self._max_wait, attend)
        except Refused as refused:
            return Admission(refused.decision)
        return Admission(work.decision, work)


class _Receipts:
    """Which calls need an id. Only Redis knows what a name means, so its replies teach us.

    A policy gives a lease to every key of a plan, and an assignment to one. We guess the first, and
    remember the key too, so that its next call need not teach us again at the others' expense.
    """

    def __init__(self) -> None:
        self._needed: Recent[int, bool] | None = None
        """By a hash, since keys can be long. None until any call has needed one."""

    def are_needed(self, call: Call) -> bool:
        return self._needed is not None and any(map(self._needed.get, self._hashes(call)))

    def correct(self, call: Call, are_needed: bool) -> None:
        needed = self._needed = self._needed or Recent()
        for each in self._hashes(call):
            needed.put(each, True) if are_needed else needed.forget(each)

    @staticmethod
    def _hashes(call: Call) -> tuple[int, int]:
        return hash(call.accounts), hash(tuple(plan for _, plan in call.accounts))


@functools.lru_cache(MAX_TEXTS)
def _needs_receipt(plan: str) -> bool:
    """To free a place, or to give back the turn of a client that leaves."""
    return any(terms.algorithm in ("LEASE", "LEAKY") for terms in plan_terms(plan))


def _value(option: Any, request: Request) -> Any:
    return option(request) if callable(option) else option


async def settle_request(request: Request, cost: Cost) -> None:
    if CHARGES not in request:
        raise UsageError("this request has no charge to settle; give its middleware settles=True")
    for work in request[CHARGES]:
        await work.settle(cost)


def refusal_status(decision: Decision) -> HTTPStatus:
    return HTTPStatus.SERVICE_UNAVAILABLE if decision.error else HTTPStatus.TOO_MANY_REQUESTS


def peer_key(peer: str, forwarded_for: str | None) -> str:
    if forwarded_for and not (peer and peer in forwarded_for):
        _warn_of_proxy()
    try:
        return address_key(peer)
    except ValueError:
        return "unknown"


@functools.cache
def _warn_of_proxy() -> None:
    log.warning(
        "a request has X-Forwarded-For, but is counted by its peer's address. If that is your"
        " proxy, all callers share one limit: tell your server to trust the proxy"
    )
