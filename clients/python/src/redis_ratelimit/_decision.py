"""What the server decided. Times are in seconds."""

from typing import Any, Literal, NamedTuple, TypeAlias, cast

from ._call import Call
from ._reply import fields, seconds, text
from ._terms import SEPARATOR, plan_terms, rule_terms

Status: TypeAlias = Literal[
    "allowed",
    "repeated",
    "shadowed",
    "limited",
    "banned",
    "settled",
    "extended",
    "unknown-id",
    "running",
    "failed",
]


class Limit(NamedTuple):
    """One limit of a plan, as the call left it."""

    rule: str
    unit: str | None
    cost: int
    allowed: bool
    limit: int
    remaining: int
    wait: float
    reset: float
    period: float
    next: float
    """Until `remaining` next rises."""
    key: str = ""
    credit: int | None = None
    """Under CREDIT, what the key has left in this unit. Only a verbose call learns it."""
    warned: int | None = None
    """Under WARN, the percentage of which this call warned, or 0. Only a verbose call learns it."""

    @property
    def is_lease(self) -> bool:
        return self.rule.startswith("LEASE ")

    @property
    def is_shadow(self) -> bool:
        return rule_terms(self.rule).is_shadow


class Decision(NamedTuple):
    """True if the work may go ahead. The numbers are those of the plan's deciding limit."""

    allowed: bool
    limit: int = 0
    remaining: int = 0
    wait: float = 0
    """If refused, until the same call passes, or `math.inf`. If allowed, until its turn."""
    reset: float = 0
    """Until the whole limit is available."""
    limits: tuple[Limit, ...] = ()
    """Every limit of the plan if the call was verbose, and otherwise the deciding one."""
    error: Exception | None = None
    """Why there is no verdict. Then `allowed` follows `on_failure`, and the numbers are 0."""
    status: Status = "failed"
    granted: int = 0
    """The plain count that was charged."""
    plan: str = ""
    """The limits that applied, after assignments and policies, as the module writes them."""

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def lacks_place(self) -> bool:
        return any(limit.is_lease and not limit.allowed for limit in self.limits)

    def after(self, age: float) -> "Decision":
        """The same decision, told that much later."""

        def less(time: float) -> float:
            return max(time - age, 0)

        limits = tuple(
            each._replace(wait=less(each.wait), reset=less(each.reset), next=less(each.next))
            for each in self.limits
        )
        return self._replace(wait=less(self.wait), reset=less(self.reset), limits=limits)


class Refused(Exception):
    """Raised by `charge` in place of running its block."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision


def parse(reply: Any, call: Call) -> Decision:
    """A VERBOSE reply is a map or starts with a name, and the others start with a number."""
    if isinstance(reply, dict) or isinstance(reply[0], bytes):
        return parse_verbose(reply)
    return _parse_plain(reply) if len(reply) == 5 else _parse_brief(reply, call)


def parse_verbose(reply: Any) -> Decision:
    named = fields(reply)
    limits = tuple(_limit(fields(entry)) for entry in named[b"limits"])
    return Decision(
        *_five(named),
        limits=limits,
        status=cast(Status, text(named[b"status"])),
        granted=named[b"granted"],
        plan=SEPARATOR.join(limit.rule for limit in limits),
    )


def _parse_brief(reply: list[Any], call: Call) -> Decision:
    limited, limit, remaining, wait_ms, reset_ms = reply[:5]
    status, next_ms, period_ms, position, plan = reply[5:10]
    status, plan = status.decode(), plan.decode()
    five = not limited, limit, remaining, seconds(wait_ms), seconds(reset_ms)
    terms, count = plan_terms(plan)[position], call.cost.get(None, 1)
    cost = call.cost.get(terms.unit, 0) if terms.unit else count
    times = period_ms / 1000, next_ms / 1000
    deciding = Limit(terms.rule, terms.unit, cost, *five, *times, text(call.key))
    return Decision(*five, (deciding,), None, status, 0 if limited else count, plan)


def _parse_plain(reply: list[int]) -> Decision:
    limited, limit, remaining, wait_ms, reset_ms = reply
    status: Status = "limited" if limited else "allowed"
    return Decision(
        not limited, limit, remaining, seconds(wait_ms), seconds(reset_ms), status=status
    )


def combined(decisions: list[Decision]) -> Decision:
    """One decision for several keys: a refusal, else a failure, else the fewest remaining."""
    decisive = min(decisions, key=lambda each: (each.allowed, not each.error, each.remaining))
    return decisive._replace(
        limits=tuple(limit for each in decisions for limit in each.limits),
        plan=SEPARATOR.join(each.plan for each in decisions if each.plan),
    )


def _limit(named: dict[bytes, Any]) -> Limit:
    return Limit(
        text(named[b"rule"]),
        named[b"unit"] and text(named[b"unit"]),
        named[b"cost"],
        *_five(named),
        period=seconds(named[b"period_ms"]),
        next=seconds(named[b"next_ms"]),
        key=text(named[b"key"]),
        credit=named.get(b"credit"),
        warned=named.get(b"warned"),
    )


def _five(named: dict[bytes, Any]) -> tuple[bool, int, int, float, float]:
    wait, reset = seconds(named[b"wait_ms"]), seconds(named[b"reset_ms"])
    return not named[b"limited"], named[b"limit"], named[b"remaining"], wait, reset
