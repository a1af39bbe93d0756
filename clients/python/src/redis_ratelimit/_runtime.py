"""What differs between threads and asyncio.

The rest of the package is written once, as coroutines that wait only through a Runtime. Under
threads nothing ever suspends them, so they run as plain calls, with no event loop.
"""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Words: TypeAlias = tuple[str | bytes, ...]


class Dial(NamedTuple):
    """How to connect to a node: a connection class of redis-py, and its arguments."""

    kind: Callable[..., Any]
    settings: Mapping[str, Any]

    def but(self, **changes: Any) -> "Dial":
        return Dial(self.kind, {**self.settings, **changes})

    def new_connection(self) -> Any:
        return self.kind(**self.settings)


class Node(Protocol):
    """The limiter's own connections to one server. They never send a command twice."""

    async def send(self, *commands: Words, hold: float = 0) -> Any:
        """Sends the commands together, and returns the last one's reply or raises its error.

        With `hold`, the server may keep the reply for that long, on a connection of its own.
        """

    async def close(self) -> None: ...


class Gate(Protocol):
    """A semaphore."""

    async def acquire(self, timeout: float | None = None) -> bool: ...

    def release(self) -> None: ...


class Runtime(Protocol):
    client_module: Any
    """`redis` or `redis.asyncio`."""

    def node(self, dial: Dial, timeout: float) -> Node: ...

    def gate(self, places: int) -> Gate: ...

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, job: Coroutine[Any, Any, None]) -> Callable[[], bool]:
        """Runs the job in the background. The result says whether it is still running."""

    def shield(self, job: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Runs the job to its end, even if the caller is cancelled."""
