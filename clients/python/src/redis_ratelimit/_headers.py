"""HTTP response headers.

The "ietf" style serves readers of drafts 10 and 12 of draft-ietf-httpapi-ratelimit-headers. The
later calls `r` and `t` by the names `a` and `w`, and both ignore parameters that they don't know.
"""

import math
from collections.abc import Iterable
from typing import Literal, TypeAlias

from ._decision import Decision, Limit

Style: TypeAlias = Literal["ietf", "x-ratelimit"]

MAX_FIELD_INTEGER = 10**15 - 1  # One less than `unlimited`.
LEASE_RETRY_SECONDS = 1


def headers(decisions: Decision | Iterable[Decision], style: Style = "ietf") -> dict[str, str]:
    """Describes the tightest limit of the decisions, with Retry-After if waiting will help.

    Shadow limits are left out, as far as the decisions were verbose.
    """
    check_style(style)
    decisions = [decisions] if isinstance(decisions, Decision) else decisions
    limits = [limit for decision in decisions for limit in _enforced(decision)]
    if not limits:
        return {}

    tightest = min(limits, key=_slack)
    if style == "ietf":
        fields = {
            "RateLimit-Policy": ", ".join(dict.fromkeys(map(_policy, limits))),
            "RateLimit": _balance(tightest),
        }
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


def _enforced(decision: Decision) -> list[Limit]:
    if decision.error:
        return []
    if not decision.limits:
        return [Limit("", None, 1, *decision[:5], period=0, next=decision.reset)]
    limits = [limit for limit in decision.limits if not limit.is_shadow]
    return limits if decision.status == "banned" else list(map(_with_likely_wait, limits))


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


def _rate(limit: Limit) -> tuple[int, int]:
    """Units in a whole number of seconds. A bucket's `limit` is its burst, so read the rule."""
    if not limit.rule:
        return min(limit.limit, MAX_FIELD_INTEGER), 0
    algorithm, first, second, *_ = limit.rule.split()
    count = int(second if algorithm in ("TOKEN", "LEAKY") else first)
    window = math.ceil(limit.period)
    return min(count * window * 1000 // round(limit.period * 1000), MAX_FIELD_INTEGER), window


def _name(limit: Limit) -> str:
    """Made of the numbers that callers see anyway, since a rule's text would show its ban too."""
    if limit.is_lease:
        return f'"{limit.limit}-at-once"'
    quota, window = _rate(limit)
    return (
        '"'
        + "-".join(filter(None, [str(quota), limit.unit, f"in-{window}s" if window else None]))
        + '"'
    )


def _policy(limit: Limit) -> str:
    if limit.is_lease:
        return f'{_name(limit)};q={limit.limit};qu="concurrent-requests"'
    quota, window = _rate(limit)
    item = f"{_name(limit)};q={quota}" + (f";w={window}" if window else "")
    if limit.unit in (None, "requests"):
        return item
    # `qu` may hold only a unit from the draft's registry.
    return f'{item};{"qu" if limit.unit == "content-bytes" else "ratelimit-unit"}="{limit.unit}"'


def _balance(limit: Limit) -> str:
    name, left = _name(limit), min(limit.remaining, MAX_FIELD_INTEGER)
    more_in = limit.next if limit.allowed else limit.wait
    if not 0 < more_in < math.inf:
        return f"{name};r={left};a={left}"
    return f"{name};r={left};t={math.ceil(more_in)};a={left};w={math.ceil(more_in)}"
