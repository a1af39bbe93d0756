"""Policies are configuration, which Redis does not replicate: each node must be told."""

from collections.abc import Awaitable, Mapping
from typing import Any, overload

from redis import Redis, RedisCluster, RedisError
from redis import asyncio as aio

from ._reply import text as decoded
from ._routes import Router, router_for
from ._runtime import Node
from ._tasks import Tasks
from ._threads import Threads, run

SETTING = "ratelimit.policies"
DIGEST = "ratelimit_policies_digest"


class PolicyError(Exception):
    """`nodes` has each node's digest, or the error that it gave."""

    def __init__(self, nodes: Mapping[str, str | Exception]) -> None:
        super().__init__(nodes)
        self.nodes = nodes

    def __str__(self) -> str:
        return "; ".join(f"{node}: {outcome}" for node, outcome in self.nodes.items())


@overload
def set_policies(redis: Redis | RedisCluster, text: str, *, timeout: float = 5) -> str: ...
@overload
def set_policies(
    redis: aio.Redis | aio.RedisCluster, text: str, *, timeout: float = 5
) -> Awaitable[str]: ...
def set_policies(redis: Any, text: str, *, timeout: float = 5) -> str | Awaitable[str]:
    """Sets the policies on a server, or on every node of a cluster or of Sentinel's service.

    Every node is tried. If all then have the same digest it returns that, and otherwise it raises
    PolicyError.
    """
    if isinstance(redis, aio.Redis | aio.RedisCluster):
        return _set_on_all(router_for(redis, Tasks(), timeout), text)
    return run(_set_on_all(router_for(redis, Threads(), timeout), text))


async def _set_on_all(router: Router, text: str) -> str:
    try:
        outcomes = {name: await _set(node, text) for name, node in (await router.members()).items()}
    finally:
        await router.close()
    first, *others = outcomes.values()
    if isinstance(first, Exception) or any(other != first for other in others):
        raise PolicyError(outcomes)
    return first


async def _set(node: Node, text: str) -> str | Exception:
    try:
        await node.send(("CONFIG", "SET", SETTING, text))
        info = decoded(await node.send(("INFO", "ratelimit")))
    except RedisError as error:
        return error
    return info.partition(f"{DIGEST}:")[2].split()[0]
