"""Reads the canonical text in which the module writes a limit or a plan."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

SEPARATOR = ", "
MAX_TEXTS = 1024

HOUR = 3_600_000
DAY = 24 * HOUR
MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY}

# A bucket's size comes before its rate. OF is read first, since a unit may be named SHADOW.
RULE = re.compile(
    r"(?P<algorithm>\w+)(?: \d+)? (?P<quota>\d+) (?P<length>[\d.]+)(?P<time_unit>[a-z]+)"
    r"(?:.*? OF (?P<unit>\S+))?.*?(?P<shadow> SHADOW)?"
)


class Terms(NamedTuple):
    """What a limit promises: `quota` in each `period`, or under a lease `quota` at once."""

    rule: str
    algorithm: str
    quota: int
    period: Fraction
    """In seconds. A day has 24 hours and a month 30 days, whatever the present window has."""
    months: int
    unit: str | None
    is_shadow: bool


@lru_cache(MAX_TEXTS)
def rule_terms(rule: str) -> Terms:
    if not (found := RULE.fullmatch(rule)):
        raise ValueError(f"not a limit as the module writes one: {rule!r}")
    length, time_unit = Fraction(found["length"]), found["time_unit"]
    return Terms(
        rule,
        found["algorithm"],
        int(found["quota"]),
        period=length * MILLISECONDS[time_unit] / 1000,
        months=int(length) if time_unit == "mo" else 0,
        unit=found["unit"],
        is_shadow=bool(found["shadow"]),
    )


@lru_cache(MAX_TEXTS)
def plan_terms(plan: str) -> tuple[Terms, ...]:
    return tuple(map(rule_terms, plan.split(SEPARATOR)))
