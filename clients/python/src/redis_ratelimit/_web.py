"""What the ASGI and WSGI middlewares share: a request's keys, and how it is charged."""

import functools
import re
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeAlias

from ._address import address_key
from ._call import NAME, SHORT_KEEP_SECONDS, Anchor, Call, Cost, Key, call_on, check_max_wait, word
from ._core import Core
from ._decision import Decision, Refused
from ._errors import UsageError, log
from ._local import MAX_KEYS, Recent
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


Admission: TypeAlias = tuple[Decision, Work | None]
"""If there is work, the middleware must end it."""
UNLIMITED = Decision(allowed=True, status="allowed"), None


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
        if not (call := self._call(request, is_preflight)):
            return UNLIMITED
        # A receipt makes a key larger and keeps it for longer, so most requests leave none.
        if self._settles or self._max_wait is not None or self._receipts.are_needed(call):
            decision, work = await self._begin(call, attend)
        else:
            try:
                decision, work = await self._core.take(call), None
            except UsageError:  # A lease needs an id. Any other mistake is raised again.
                decision, work = await self._begin(call, attend)
            else:
                if decision.allowed and decision.wait:
                    await attend(self._core.runtime.sleep(decision.wait))
        self._receipts.learn(call, decision.plan)
        decisions.append(decision)
        if work:
            charges.append(work)
        return decision, work

    def _call(self, request: Request, is_preflight: bool) -> Call | None:
        accounts = []
        for rule in self._rules:
            if (key := rule.key(request)) is not None:
                plan = rule.plan(request) if callable(rule.plan) else rule.plan
                start, named_plan = _naming(plan, rule.name, self._prefix, is_preflight)
                accounts.append((start + word(key), named_plan))
        if not accounts:
            return None
        cost = self._cost(request) if callable(self._cost) else self._cost
        anchor = self._anchor(request) if callable(self._anchor) else self._anchor
        return call_on(tuple(accounts), cost, anchor)

    async def _begin(self, call: Call, attend: Attend) -> Admission:
        call = call.with_id(SHORT_KEEP_SECONDS)
        try:
            work = await begin(self._core, self._turns, call, self._max_wait, attend)
        except Refused as refused:
            return refused.decision, None
        return work.decision, work


class _Receipts:
    """Which calls need an id. Only Redis knows what a name means, so its replies teach us.

    A policy gives a lease to every key of a plan, and an assignment to one. We guess the first, and
    remember the key too, so that its next call need not teach us again at the others' expense.
    """

    def __init__(self) -> None:
        self._needed: Recent[int, bool] = Recent()  # By a hash, since keys can be long.
        self._is_used = False

    def are_needed(self, call: Call) -> bool:
        return self._is_used and any(map(self._needed.get, self._hashes(call)))

    def learn(self, call: Call, plan: str) -> None:
        """`plan` is the one that applied, or empty if there was no verdict."""
        if plan and (needs := _needs_receipt(plan)) != self.are_needed(call):
            self._is_used = True
            for each in self._hashes(call):
                self._needed.put(each, True) if needs else self._needed.forget(each)

    @staticmethod
    def _hashes(call: Call) -> tuple[int, int]:
        return hash(call.accounts), hash(tuple(plan for _, plan in call.accounts))


@functools.lru_cache(MAX_TEXTS)
def _needs_receipt(plan: str) -> bool:
    """To free a place, or to give back the turn of a client that leaves."""
    return any(terms.algorithm in ("LEASE", "LEAKY") for terms in plan_terms(plan))


@functools.lru_cache(MAX_TEXTS)
def _naming(plan: str, name: str | None, prefix: str, is_preflight: bool) -> tuple[bytes, bytes]:
    """How a rule's keys start, and the plan to send."""
    plan = plan.strip()
    own_name = named[1] if (named := NAMED_PLAN.match(plan)) else None
    label = name or own_name or plan
    if is_preflight:
        start = f"{prefix or PREFIX}{label}/preflight:"
    else:
        start = prefix and f"{prefix}{label}:"
    return word(start), word(f"{name}: {plan}" if name and name != own_name else plan)


def charges_of(request: Request) -> list[Work]:
    if CHARGES not in request:
        raise UsageError("this request has no charge to settle; give its middleware settles=True")
    return list(request[CHARGES])


def refusal_status(decision: Decision) -> HTTPStatus:
    return HTTPStatus.SERVICE_UNAVAILABLE if decision.error else HTTPStatus.TOO_MANY_REQUESTS


def peer_key(peer: str, forwarded_for: str | None) -> str:
    if forwarded_for and not (peer and peer in forwarded_for):
        _warn_of_proxy()
    return _address_key(peer)


@functools.lru_cache(MAX_KEYS)
def _address_key(peer: str) -> str:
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
