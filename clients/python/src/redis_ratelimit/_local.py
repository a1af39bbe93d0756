"""What a process remembers so that it can answer without Redis: refusals and prefetched units."""

import threading
from time import monotonic
from typing import Generic, TypeVar

from cachetools import LRUCache

from ._call import Call
from ._decision import Decision
from ._runtime import Gate

MAX_KEYS = 10_000
MAX_KEY_BYTES = 512
STOCK_SECONDS = 1.0

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """An LRU cache that threads can share."""

    def __init__(self) -> None:
        self._cache: LRUCache[K, V] = LRUCache(MAX_KEYS)
        self._lock = threading.Lock()

    def __contains__(self, key: K) -> bool:
        return key in self._cache

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._cache.get(key)

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._cache[key] = value

    def setdefault(self, key: K, value: V) -> V:
        with self._lock:
            return self._cache.setdefault(key, value)

    def forget(self, key: K) -> None:
        with self._lock:
            self._cache.pop(key, None)


class Refusals:
    """Each key's latest refusal, until its wait is over or for `seconds`, whichever is sooner.

    `mode` is whatever else, besides the call, could change the answer.
    """

    def __init__(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"cache_refusals is 0 or more seconds, not {seconds!r}")
        self._seconds = seconds
        self._latest: Recent[bytes, tuple[object, Decision, float]] = Recent()

    def recall(self, call: Call, mode: object) -> Decision | None:
        key = call.key
        if key not in self._latest or call.is_named or (entry := self._latest.get(key)) is None:
            return None
        terms, refusal, at = entry
        age = monotonic() - at
        is_fresh = age < min(refusal.wait, self._seconds)
        return refusal.after(age) if is_fresh and terms == _terms(call, mode) else None

    def remember(self, call: Call, mode: object, decision: Decision) -> None:
        # A lease's wait is its ttl, but its place is usually freed long before.
        if decision.allowed or decision.error or decision.lacks_place or call.is_named:
            return
        if self._seconds and sum(len(key) for key, _ in call.accounts) <= MAX_KEY_BYTES:
            self._latest.put(call.key, (_terms(call, mode), decision, monotonic()))

    def forget(self, key: bytes) -> None:
        self._latest.forget(key)


def _terms(call: Call, mode: object) -> object:
    return call.accounts, call.cost, call.anchor, mode


class Stock:
    """Units drawn ahead for one key and plan. Whoever draws more holds the `gate`."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.last_draw = Decision(allowed=False)
        self._lock = threading.Lock()
        self._drawn = self._left = 0
        self._lapses_at = 0.0

    def spend(self) -> Decision | None:
        with self._lock:
            if self._left <= 0 or monotonic() >= self._lapses_at:
                return None
            self._left -= 1
            return self.last_draw

    def next_size(self, most: int) -> int:
        """Twice a draw that ran out in time, else what was used of it: a quiet key draws 1."""
        used = self._drawn - self._left
        return max(1, min(most, 2 * used if monotonic() < self._lapses_at else used))

    def refill(self, draw: Decision) -> Decision:
        """Stocks what was drawn, less the one unit that the drawer spends."""
        with self._lock:
            self.last_draw = draw._replace(granted=min(draw.granted, 1))
            self._drawn, self._left = draw.granted, max(draw.granted - 1, 0)
            self._lapses_at = monotonic() + STOCK_SECONDS
            return self.last_draw
