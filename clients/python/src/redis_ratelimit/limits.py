"""A storage for `limits`, and so for Flask-Limiter and slowapi.

Importing this registers the scheme `ratelimit+redis://` and the strategy `gcra`, and replaces the
stock strategies with subclasses, which behave as before on other storages.
"""

import re
import time
from contextvars import ContextVar
from typing import Any, ClassVar, NoReturn, cast
from urllib.parse import parse_qsl, urlsplit

from limits import RateLimitItem, WindowStats
from limits.errors import StorageError
from limits.limits import TIME_TYPES
from limits.storage import (
    MovingWindowSupport,
    SlidingWindowCounterSupport,
    Storage,
    storage_from_string,
)
from limits.storage.base import TimestampedSlidingWindow
from limits.strategies import (
    STRATEGIES,
    FixedWindowRateLimiter,
    MovingWindowRateLimiter,
    RateLimiter,
    SlidingWindowCounterRateLimiter,
)
from redis import Redis, RedisCluster, RedisError
from redis.exceptions import RedisClusterException

from ._call import new_call, word
from ._decision import Decision, Limit, parse_verbose
from ._errors import SetupError, log
from ._routes import router_for
from ._runtime import Words
from ._threads import Threads, run
from ._verdicts import Verdicts

__all__ = ["GCRARateLimiter", "RateLimitStorage"]

FIXED = "FIXED {} {}s"
LOG = "SLIDING {} {}s"
COUNTER = "SLIDING {} {}s COUNTER"
GCRA = "GCRA {} {}s"

FAILURES = RedisError, RedisClusterException
TIMEOUT_SECONDS = 0.25
MAX_TESTED = 32

_tested: ContextVar[tuple[str, ...]] = ContextVar("tested", default=())
"""The keys whose `test` has passed in this thread or task, and whose `hit` may follow."""


class RateLimitStorage(
    Storage, MovingWindowSupport, SlidingWindowCounterSupport, TimestampedSlidingWindow
):
    """Takes the URIs and options of the Redis storages of `limits`, or a client as `redis`."""

    STORAGE_SCHEME = [  # noqa: RUF012
        f"ratelimit+{server}{kind}"
        for server in ("redis", "valkey")
        for kind in ("", "s", "+unix", "+cluster", "+sentinel")
    ]

    def __init__(
        self,
        uri: str,
        *,
        redis: Redis | RedisCluster | None = None,
        key_prefix: str = "RATELIMIT",
        wrap_exceptions: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(uri, wrap_exceptions)
        self._redis = redis or _connect(uri, options)
        self._router = router_for(self._redis, Threads(), _timeout(uri, options, redis))
        self._verdicts = Verdicts(self._router, "closed")
        self._prefix = f"{key_prefix}:"

    @property
    def base_exceptions(self) -> tuple[type[Exception], ...]:
        return FAILURES

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        limit, _ = _numbers(key)
        decision = self._take(key, FIXED.format(limit, expiry), amount)
        return limit - decision.remaining + (0 if decision else amount)

    def get(self, key: str) -> int:
        state = self._look(key, FIXED)
        return state.limit - state.remaining

    def get_expiry(self, key: str) -> float:
        return self._look(key, FIXED).reset + time.time()

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self._take(key, LOG.format(limit, expiry), amount).allowed

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        state = self._look(key, LOG.format(limit, expiry))
        used = limit - state.remaining
        return time.time() + (state.next - expiry if used else 0), used

    def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        return self._take(key, COUNTER.format(limit, expiry), amount).allowed

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        """The module weighs the two windows itself, so all that counts is given as current.

        `limits` takes the last number modulo `expiry`, so it must stay below that.
        """
        state = self._look(key, COUNTER)
        return 0, 0, state.limit - state.remaining, min(state.next, expiry - 0.001)

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        self.clear(key)

    def clear(self, key: str) -> None:
        self._run(("RL.RESET", word(self._prefix + key)))

    def reset(self) -> int:
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix) + "*"
        keys = self._redis.scan_iter(pattern, count=1000)
        return sum(self._run(("DEL", word(key))) for key in keys)

    def check(self) -> bool:
        try:
            self._look("check", FIXED.format(1, 1))
        except (StorageError, *FAILURES):
            return False
        return True

    def _take(self, key: str, rule: str, cost: int, *mode: bytes) -> Decision:
        """Frameworks can be set to let a request through on any error, so a mistake refuses."""
        try:
            call = new_call(self._prefix + key, rule, cost)
            decision = run(self._verdicts.ask(call, call.charge(*mode)))
        except (ValueError, SetupError) as mistake:
            log.error("refused a request because of a mistake: %s", mistake)
            return Decision(allowed=False)
        if decision.error:
            self._fail(decision.error)
        return decision

    def _look(self, key: str, rule: str) -> Limit:
        """Numbers that `rule` leaves open come from the key."""
        plan = rule.format(*_numbers(key)) if "{}" in rule else rule
        words = new_call(self._prefix + key, plan, 0).charge(b"PEEK", b"VERBOSE")
        return parse_verbose(self._run(words)).limits[0]

    def _run(self, words: Words) -> Any:
        try:
            return run(self._router.send(words))
        except FAILURES as error:
            self._fail(error)

    def _fail(self, error: Exception) -> NoReturn:
        if self.wrap_exceptions:  # `limits` does this only for the methods that it knows.
            raise StorageError(error) from error
        raise error


class _Strategy(RateLimiter):
    """Lets the module decide on our storage. On any other, the stock strategy does."""

    RULE: ClassVar[str]

    def hit(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        if not isinstance(self.storage, RateLimitStorage):
            return self._stock().hit(item, *identifiers, cost=cost)
        key, rule = item.key_for(*identifiers), self._rule(item)
        decision = self.storage._take(key, rule, cost)
        # A hit that follows a test is the bill for work that has been done, as with Flask-Limiter's
        # `deduct_when`. Nobody looks at its result, so it must count even if it doesn't fit.
        if key in (tested := _tested.get()):
            _tested.set(tuple(other for other in tested if other != key))
            if not decision:
                self.storage._take(key, rule, cost, b"FORCE")
        return decision.allowed

    def test(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        if not isinstance(self.storage, RateLimitStorage):
            return self._stock().test(item, *identifiers, cost=cost)
        key = item.key_for(*identifiers)
        if decision := self.storage._take(key, self._rule(item), cost, b"PEEK"):
            _tested.set((key, *_tested.get())[:MAX_TESTED])
        return decision.allowed

    def get_window_stats(self, item: RateLimitItem, *identifiers: str) -> WindowStats:
        if not isinstance(self.storage, RateLimitStorage):
            return self._stock().get_window_stats(item, *identifiers)
        # An error here would send a framework to its fallback, so a mistake shows as no room.
        key = item.key_for(*identifiers)
        decision = self.storage._take(key, self._rule(item), 0, b"PEEK", b"BRIEF")
        more_in = decision.limits[0].next if decision.limits else item.get_expiry()
        return WindowStats(time.time() + more_in, decision.remaining)

    def _rule(self, item: RateLimitItem) -> str:
        return self.RULE.format(item.amount, item.get_expiry())

    def _stock(self) -> RateLimiter:
        return cast(RateLimiter, super())


class GCRARateLimiter(_Strategy, MovingWindowRateLimiter):
    """A steady rate with a burst of the whole amount.

    On any other storage, such as Flask-Limiter's fallback in memory, it is a moving window.
    """

    RULE = GCRA


class _FixedWindow(_Strategy, FixedWindowRateLimiter):
    RULE = FIXED


class _MovingWindow(_Strategy, MovingWindowRateLimiter):
    RULE = LOG


class _SlidingWindowCounter(_Strategy, SlidingWindowCounterRateLimiter):
    RULE = COUNTER


def _connect(uri: str, options: dict[str, Any]) -> Redis | RedisCluster:
    """The stock storage reads the URI and the options, and we keep its client."""
    stock_uri = re.sub(r"^ratelimit\+(redis|valkey)", "redis", uri)
    stock: Any = storage_from_string(stock_uri, **options)
    return cast(Redis | RedisCluster, stock.storage)


def _timeout(uri: str, options: dict[str, Any], client: Redis | RedisCluster | None) -> float:
    """The `socket_timeout` of a client or pool that was given, of the options, or of the URI."""
    pool = options.get("connection_pool")
    given = client.get_connection_kwargs() if client else pool.connection_kwargs if pool else {}
    settings = {**dict(parse_qsl(urlsplit(uri).query)), **options, **given}
    return float(settings.get("socket_timeout") or TIMEOUT_SECONDS)


def _numbers(key: str) -> tuple[int, int]:
    """The limit and its seconds. Most of a storage's methods learn them only from the key's end."""
    try:
        _, amount, multiples, granularity = key.rsplit("/", 3)
        return int(amount), int(multiples) * TIME_TYPES[granularity].seconds
    except (KeyError, ValueError):
        raise ValueError(f"{key!r} does not end as RateLimitItem.key_for ends a key") from None


STRATEGIES["gcra"] = GCRARateLimiter
STRATEGIES["fixed-window"] = _FixedWindow
STRATEGIES["moving-window"] = _MovingWindow
STRATEGIES["sliding-window-counter"] = _SlidingWindowCounter
