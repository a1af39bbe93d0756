"""HTTP response headers.

The "ietf" style serves readers of drafts 10 and 12 of draft-ietf-httpapi-ratelimit-headers. The
later calls `r` and `t` by the names `a` and `w`, and both ignore parameters that they don't know.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, TypeAlias

from ._decision import Decision, Limit
from ._terms import MAX_TEXTS, SEPARATOR, Terms, plan_terms, rule_terms

Style: TypeAlias = Literal["ietf", "x-ratelimit"]

MAX_FIELD_INTEGER = 10**15 - 1  # One less than `unlimited`.
LEASE_RETRY_SECONDS = 1


def headers(decisions: Decision | Iterable[Decision], style: Style = "ietf") -> dict[str, str]:
    """Describes the tightest enforced limit, with Retry-After if waiting will help."""
    check_style(style)
    plans, limits = [], []
    for decision in [decisions] if isinstance(decisions, Decision) else decisions:
        if not decision.error:
            plans.append(decision.plan)
            is_banned = decision.status == "banned"
            for limit in decision.limits:
                if not limit.is_shadow:
                    limits.append(limit if is_banned else _with_likely_wait(limit))
    if not limits:
        return {}

    tightest = limits[0] if len(limits) == 1 else min(limits, key=_slack)
    if style == "ietf":
        policies = _policies(SEPARATOR.join(filter(None, plans)))
        fields = {"RateLimit-Policy": policies, "RateLimit": _balance(tightest)}
    else:
        fields = {
            "X-RateLimit-Limit": str(tightest.limit),
            "X-RateLimit-Remaining": str(tightest.remaining),
            "X-RateLimit-Reset": str(math.ceil(tightest.reset)),
        }
    if not tightest.allowed and tightest.wait < math.inf:
        fields["Retry-After"] = str(math.ceil(tightest.wait))
    return fields


def check_style(style: Style) -> None:
    if style not in ("ietf", "x-ratelimit"):
        raise ValueError(f"style is 'ietf' or 'x-ratelimit', not {style!r}")


def _with_likely_wait(limit: Limit) -> Limit:
    """A lease's times run to its ttl, but a place is usually freed long before."""
    if not limit.is_lease or limit.wait == math.inf:
        return limit
    if limit.allowed:
        return limit._replace(next=0)
    return limit._replace(wait=LEASE_RETRY_SECONDS, reset=LEASE_RETRY_SECONDS)


def _slack(limit: Limit) -> tuple[float, float]:
    """The longest refusal comes first, then the limit with room for the fewest such calls."""
    if not limit.allowed:
        return -math.inf, -limit.wait
    return (limit.remaining // limit.cost, 0) if limit.cost else (math.inf, limit.remaining)


@lru_cache(MAX_TEXTS)
def _policies(plan: str) -> str:
    enforced = (terms for terms in plan_terms(plan) if not terms.is_shadow)
    return ", ".join(dict.fromkeys(map(_policy, enforced)))


def _policy(terms: Terms) -> str:
    name = _name(terms.rule)
    if terms.algorithm == "LEASE":
        return f'{name};q={min(terms.quota, MAX_FIELD_INTEGER)};qu="concurrent-requests"'
    quota, window = _rate(terms)
    item = f"{name};q={quota};w={window}"
    if terms.unit in (None, "requests"):
        return item
    # `qu` may hold only a unit from the draft's registry.
    return f'{item};{"qu" if terms.unit == "content-bytes" else "ratelimit-unit"}="{terms.unit}"'


@lru_cache(MAX_TEXTS)
def _name(rule: str) -> str:
    """Made of the numbers that callers see anyway, since a rule's text would show its ban too."""
    terms = rule_terms(rule)
    if terms.algorithm == "LEASE":
        return f'"{terms.quota}-at-once"'
    quota, window = _rate(terms)
    amount = f"{quota}-{terms.unit}" if terms.unit else quota
    return f'"{amount}-in-{terms.months}mo"' if terms.months else f'"{amount}-in-{window}s"'


def _rate(terms: Terms) -> tuple[int, int]:
    """Units in a whole number of seconds."""
    window = math.ceil(terms.period)
    return min(terms.quota * window // terms.period, MAX_FIELD_INTEGER), window


def _balance(limit: Limit) -> str:
    name, left = _name(limit.rule), min(limit.remaining, MAX_FIELD_INTEGER)
    more_in = limit.next if limit.allowed else limit.wait
    if not 0 < more_in < math.inf:
        return f"{name};r={left};a={left}"
    return f"{name};r={left};t={math.ceil(more_in)};a={left};w={math.ceil(more_in)}"
