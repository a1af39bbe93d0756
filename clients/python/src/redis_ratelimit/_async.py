"""The limiter for asyncio. Its methods are those of Limiter."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redis.asyncio import Redis, RedisCluster

from ._accounts import Account, Accounts
from ._call import Also, Anchor, Cost, Key, counts, id_word, new_call
from ._core import Core
from ._decision import Decision
from ._tasks import Tasks
from ._turns import Turns
from ._verdicts import OnFailure
from ._work import ChargeState, begin


class AsyncLimiter:
    """In an outage, `on_failure="open"` allows the work and `"closed"` refuses it.

    It opens its own connections, with the settings of `redis`. A node has failed when it is silent
    for `timeout` seconds. A refusal is repeated without asking for at most `cache_refusals`.
    """

    def __init__(
        self,
        redis: Redis | RedisCluster,
        *,
        on_failure: OnFailure,
        timeout: float = 0.25,
        cache_refusals: float = 1,
    ) -> None:
        self._core = Core(redis, Tasks(), on_failure, timeout, cache_refusals)
        self._turns, self._accounts = Turns(self._core), Accounts(self._core)

    async def take(
        self,
        key: Key,
        plan: str,
        cost: Cost = 1,
        *,
        also: Also = (),
        id: Key | None = None,
        keep: float | None = None,
        anchor: Anchor = None,
        verbose: bool = False,
        prefetch: int = 0,
    ) -> Decision:
        """Charges every limit of the plan, or none. It never sleeps.

        `verbose` puts every limit in the decision's `limits`. `prefetch` draws units ahead.
        """
        call = new_call(key, plan, cost, also=also, id=id, keep=keep, anchor=anchor)
        return await self._core.take(call, verbose, prefetch)

    async def take_up_to(
        self,
        key: Key,
        plan: str,
        count: int,
        *,
        id: Key | None = None,
        keep: float | None = None,
        anchor: Anchor = None,
    ) -> Decision:
        """Takes as much of `count` as there is room for. The decision's `granted` says how much."""
        call = new_call(key, plan, count, id=id, keep=keep, anchor=anchor)
        return await self._core.take_up_to(call)

    async def peek(
        self, key: Key, plan: str, cost: Cost = 1, *, also: Also = (), anchor: Anchor = None
    ) -> Decision:
        """The decision that `take` would get. It charges nothing."""
        return await self._core.peek(new_call(key, plan, cost, also=also, anchor=anchor))

    async def wait(
        self,
        key: Key,
        plan: str,
        cost: Cost = 1,
        *,
        max_wait: float,
        id: Key | None = None,
        keep: float | None = None,
        anchor: Anchor = None,
    ) -> Decision:
        """Books a turn and sleeps until it. If that is over `max_wait` away, refuses at once."""
        call = new_call(key, plan, cost, id=id, keep=keep, anchor=anchor)
        return await self._turns.wait(call, max_wait)

    @asynccontextmanager
    async def charge(
        self,
        key: Key,
        plan: str,
        cost: Cost = 1,
        *,
        max_wait: float | None = None,
        also: Also = (),
        id: Key | None = None,
        keep: float | None = None,
        anchor: Anchor = None,
    ) -> AsyncIterator["AsyncCharge"]:
        """Charges an estimate for the block, or raises Refused. Any exit frees the plan's lease."""
        call = new_call(key, plan, cost, also=also, id=id, keep=keep, anchor=anchor)
        work = await begin(self._core, self._turns, call, max_wait)
        has_failed = True
        try:
            yield AsyncCharge(work)
            has_failed = False
        finally:
            await work.end(has_failed)

    async def settle(
        self, key: Key, plan: str, id: Key, cost: Cost, *, also: Also = (), anchor: Anchor = None
    ) -> Decision:
        """Says what the work under `id` cost in all, from any process, and frees its lease."""
        call = new_call(key, plan, also=also, id=id_word(id), anchor=anchor)
        return await self._core.settle(call, counts(cost))

    async def cancel(self, key: Key, plan: str, id: Key, *, also: Also = ()) -> Decision:
        """Settles the work under `id` to nothing."""
        return await self._core.settle(new_call(key, plan, also=also, id=id_word(id)), None)

    async def inspect(self, key: Key) -> Account | None:
        """The key's usage, ban, assignments and grants, or None if it has none."""
        return await self._accounts.inspect(key)

    async def reset(self, key: Key) -> bool:
        """Forgets the key's usage, and says whether it had any."""
        return await self._accounts.reset(key)

    async def ban(self, key: Key, ttl: float) -> float:
        """Bans the key for at least `ttl` seconds, and returns how long the ban has left."""
        return await self._accounts.ban(key, ttl)

    async def unban(self, key: Key) -> bool:
        """Lifts the key's ban, and says whether it had one."""
        return await self._accounts.unban(key)

    async def assign(
        self, key: Key, name: str, plan: str, *, anchor: Anchor = None, ttl: float | None = None
    ) -> None:
        """Makes `name` mean `plan` on this key, for good or for `ttl` seconds."""
        await self._accounts.assign(key, name, plan, anchor, ttl)

    async def unassign(self, key: Key, name: str, *, temporary: bool = False) -> int:
        """Removes the name's assignments, or only the temporary one, and says how many."""
        return await self._accounts.unassign(key, name, temporary)

    async def grant(self, key: Key, id: Key, amount: Cost, *, ttl: float | None = None) -> int:
        """Adds credit, once for each `id`, and returns all that the key has in that unit."""
        return await self._accounts.grant(key, id, amount, ttl)

    async def revoke(self, key: Key, id: Key) -> int:
        """Ends a grant, and returns the units that were left of it."""
        return await self._accounts.revoke(key, id)

    async def aclose(self) -> None:
        """Gives waiting settlements a last try, and closes the limiter's connections."""
        await self._core.close()


class AsyncCharge(ChargeState):
    async def settle(self, cost: Cost) -> Decision:
        """Says what the work cost in all, and frees the lease. A unit left out stays as charged.

        It reaches Redis even if the task is cancelled meanwhile.
        """
        return await self._work.settle(cost)

    async def cancel(self) -> Decision:
        """Gives back all that was charged, in every unit, and frees the lease."""
        return await self._work.cancel()
