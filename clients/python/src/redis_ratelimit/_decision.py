"""What the server decided. Times are in seconds."""

from typing import Any, Literal, NamedTuple, TypeAlias, cast

from ._reply import fields, seconds, text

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
    credit: int = 0
    """Under CREDIT, what the key has left in this unit."""
    warned: int = 0
    """Under WARN, the percentage of which this call warned."""

    @property
    def is_lease(self) -> bool:
        return self.rule.startswith("LEASE ")

    @property
    def is_shadow(self) -> bool:
        # A unit may be named SHADOW too.
        return "SHADOW" in self.rule.replace(f" OF {self.unit}", "").split()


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
    """Every limit of the plan, if the call was verbose."""
    error: Exception | None = None
    """Why there is no verdict. Then `allowed` follows `on_failure`, and the numbers are 0."""
    status: Status = "failed"
    granted: int = 0
    """The plain count that was charged."""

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


def parse(reply: Any) -> Decision:
    """Reads a VERBOSE reply."""
    named = fields(reply)
    return Decision(
        *_five(named),
        limits=tuple(_limit(fields(entry)) for entry in named[b"limits"]),
        status=cast(Status, text(named[b"status"])),
        granted=named[b"granted"],
    )


def parse_plain(reply: list[int], count: int) -> Decision:
    """Reads the five integers of a call whose plain cost was `count`."""
    limited, limit, remaining, wait_ms, reset_ms = reply
    numbers = limit, remaining, seconds(wait_ms), seconds(reset_ms)
    if limited:
        return Decision(False, *numbers, status="limited")
    return Decision(True, *numbers, status="allowed", granted=count)


def combined(decisions: list[Decision]) -> Decision:
    """One decision for several keys: a refusal, else a failure, else the fewest remaining."""
    decisive = min(decisions, key=lambda each: (each.allowed, not each.error, each.remaining))
    return decisive._replace(limits=tuple(limit for each in decisions for limit in each.limits))


def _limit(named: dict[bytes, Any]) -> Limit:
    return Limit(
        text(named[b"rule"]),
        named[b"unit"] and text(named[b"unit"]),
        named[b"cost"],
        *_five(named),
        period=seconds(named[b"period_ms"]),
        next=seconds(named[b"next_ms"]),
        key=text(named[b"key"]),
        credit=named.get(b"credit", 0),
        warned=named.get(b"warned", 0),
    )


def _five(named: dict[bytes, Any]) -> tuple[bool, int, int, float, float]:
    wait, reset = seconds(named[b"wait_ms"]), seconds(named[b"reset_ms"])
    return not named[b"limited"], named[b"limit"], named[b"remaining"], wait, reset
