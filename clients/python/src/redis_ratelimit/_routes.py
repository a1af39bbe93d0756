"""Which node a command goes to: a server, the primary that Sentinel names, or a slot's owner.

The application's client only supplies the settings. Its own commands retry, sleep and look for
nodes for as long as they see fit, so they could neither keep to a timeout nor charge only once.
Here a command is sent again only if it is known not to have run, and one timeout ends a call.
"""

from bisect import bisect_left
from collections import deque
from typing import Any, TypeAlias, cast

from redis import exceptions
from redis.crc import key_slot
from redis.sentinel import MasterNotFoundError

from ._errors import LOST, Unreachable, not_sent
from ._reply import fields, text
from ._runtime import Dial, Node, Runtime, Words

Address: TypeAlias = tuple[str, int]

MAX_REDIRECTS = 5

# Settings that would resend a command, stretch its timeout, or tie a connection to another pool.
_DROPPED = "retry", "health_check", "maint", "orig_", "oss_cluster", "connection_pool", "decode"


def router_for(client: Any, runtime: Runtime, timeout: float) -> "Router":
    if not timeout > 0:
        raise ValueError(f"timeout is more than 0 seconds, not {timeout!r}")
    module = runtime.client_module
    if isinstance(client, module.RedisCluster):
        return Cluster(client, runtime, timeout)
    if not isinstance(client, module.Redis):
        kind = f"{type(client).__module__}.{type(client).__name__}"
        raise TypeError(f"this limiter takes a Redis or RedisCluster of {module.__name__}: {kind}")
    if hasattr(client.connection_pool, "sentinel_manager"):
        return Sentinel(client.connection_pool, runtime, timeout)
    return Router(_dial(client.connection_pool), runtime, timeout)


def _dial(source: Any) -> Dial:
    settings = source.connection_kwargs.items()
    return Dial(source.connection_class, {k: v for k, v in settings if not k.startswith(_DROPPED)})


class Router:
    """One server. The subclasses have several."""

    def __init__(self, dial: Dial, runtime: Runtime, timeout: float) -> None:
        self._dial, self._runtime, self._timeout = dial, runtime, timeout
        self._nodes: dict[Address | None, Node] = {}

    async def send(self, words: Words, hold: float = 0) -> Any:
        """Sends a command whose first argument is its key."""
        return await self._node(None).send(words, hold=hold)

    def slot(self, key: bytes) -> int:
        """Keys of one slot can share a command."""
        return 0

    async def members(self) -> dict[str, Node]:
        """Every node that is or may become a primary, by name."""
        return {"server": self._node(None)}

    async def close(self) -> None:
        for node in list(self._nodes.values()):
            await node.close()

    def _node(self, address: Address | None) -> Node:
        if node := self._nodes.get(address):
            return node
        dial = self._dial.but(host=address[0], port=address[1]) if address else self._dial
        return self._nodes.setdefault(address, self._runtime.node(dial, self._timeout))


class Sentinel(Router):
    def __init__(self, pool: Any, runtime: Runtime, timeout: float) -> None:
        module = runtime.client_module
        has_tls = issubclass(pool.connection_class, module.SSLConnection)
        kind = module.SSLConnection if has_tls else module.Connection
        super().__init__(Dial(kind, _dial(pool).settings), runtime, timeout)
        manager, self._service = pool.sentinel_manager, pool.service_name
        dials = (_dial(sentinel.connection_pool) for sentinel in manager.sentinels)
        self._sentinels = deque(runtime.node(dial, timeout) for dial in dials)
        self._forced_host = getattr(manager, "_force_master_ip", None)
        self._primary: Address | None = None
        self._is_in_doubt = False

    async def send(self, words: Words, hold: float = 0) -> Any:
        try:
            return await self._send(words, hold)
        except (Unreachable, exceptions.ReadOnlyError):
            return await self._send(words, hold)

    async def _send(self, words: Words, hold: float) -> Any:
        if self._primary is None or self._is_in_doubt:
            # Cleared first, so that a primary is still tried while no sentinel answers.
            self._is_in_doubt = False
            self._primary = await self._find_primary()
        try:
            return await self._node(self._primary).send(words, hold=hold)
        except (*LOST, exceptions.ReadOnlyError):
            self._is_in_doubt = True
            raise

    async def _find_primary(self) -> Address:
        host, port = await self._ask("GET-MASTER-ADDR-BY-NAME")
        return self._forced_host or text(host), int(port)

    async def _ask(self, question: str) -> Any:
        failure: Exception = MasterNotFoundError(f"no sentinel knows {self._service!r}")
        for sentinel in list(self._sentinels):
            try:
                if (
                    reply := await sentinel.send(("SENTINEL", question, self._service))
                ) is not None:
                    return reply
            except LOST as error:
                failure = not_sent(error)
                if self._sentinels[0] is sentinel:
                    self._sentinels.rotate(-1)
                if isinstance(error, exceptions.TimeoutError):
                    break
        raise failure

    async def members(self) -> dict[str, Node]:
        addresses = [await self._find_primary()]
        for replica in map(fields, await self._ask("REPLICAS")):
            addresses.append((text(replica[b"ip"]), int(replica[b"port"])))
        return {f"{host}:{port}": self._node((host, port)) for host, port in addresses}

    async def close(self) -> None:
        await super().close()
        for sentinel in list(self._sentinels):
            await sentinel.close()


class Cluster(Router):
    def __init__(self, client: Any, runtime: Runtime, timeout: float) -> None:
        manager = client.nodes_manager
        seeds = [*client.get_nodes(), *manager.startup_nodes.values()]
        # A node of the asyncio client has its settings itself, and the other kind has a client.
        first = seeds[0]
        has_settings = hasattr(first, "connection_kwargs")
        source = first if has_settings else client.get_redis_connection(first).connection_pool
        super().__init__(_dial(source), runtime, timeout)
        self._remap = manager.remap_host_port
        self._seeds = self._known = [(seed.host, int(seed.port)) for seed in seeds]
        self._last_heard = self._seeds[0]
        self._suspects: set[Address] = set()
        self._owners: list[tuple[int, Address]] = []  # By the last slot of each range.
        self._is_stale = True

    def slot(self, key: bytes) -> int:
        return key_slot(key)

    async def send(self, words: Words, hold: float = 0) -> Any:
        slot = key_slot(cast(bytes, words[1]))
        try:
            return await self._send(slot, words, hold)
        except Unreachable:
            return await self._send(slot, words, hold)

    async def _send(self, slot: int, words: Words, hold: float) -> Any:
        if self._is_stale or self._owner(slot) in self._suspects:
            await self._learn_slots()
        address, commands = self._owner(slot), [words]
        for _ in range(MAX_REDIRECTS):
            try:
                reply = await self._node(address).send(*commands, hold=hold)
            except exceptions.AskError as redirect:
                has_moved = isinstance(redirect, exceptions.MovedError)
                self._is_stale |= has_moved
                if has_moved and hold:  # Part of the wait has passed, so its caller must ask anew.
                    raise exceptions.TryAgainError(f"slot {slot} has moved") from None
                commands = [words] if has_moved else [("ASKING",), words]
                address = self._remap(redirect.host or address[0], redirect.port)
            except (*LOST, exceptions.ClusterDownError):
                self._suspects.add(address)
                raise
            else:
                self._suspects.discard(address)
                self._last_heard = address
                return reply
        raise exceptions.TryAgainError(f"the nodes disagree on who has slot {slot}")

    def _owner(self, slot: int) -> Address:
        """Or any node, which will redirect us."""
        owners = self._owners
        index = bisect_left(owners, (slot,))
        return owners[index][1] if index < len(owners) else self._last_heard

    async def _learn_slots(self) -> None:
        self._is_stale = False
        try:
            asked, ranges = await self._ask("SLOTS")
        except Unreachable:
            return  # No time was lost, and the owner may yet answer.
        owners, known = [], []
        for _first, last, *nodes in ranges:
            addresses = [self._remap(text(n[0] or b"") or asked[0], n[1]) for n in nodes]
            owners.append((last, addresses[0]))
            known += addresses
        self._owners, self._known = sorted(owners), list(dict.fromkeys(known + self._seeds))

    async def _ask(self, question: str) -> tuple[Address, Any]:
        for address in self._last_heard, *self._known:
            if address not in self._suspects:
                try:
                    reply = await self._node(address).send(("CLUSTER", question))
                except Unreachable:
                    self._suspects.add(address)
                except LOST as error:
                    self._suspects.add(address)
                    raise not_sent(error) from None
                else:
                    return address, reply
        self._suspects.clear()
        raise Unreachable("no node of the cluster answers")

    async def members(self) -> dict[str, Node]:
        """CLUSTER SLOTS would leave out new replicas, and primaries that have no slots yet."""
        asked, table = await self._ask("NODES")
        members = {}
        for row in text(table).splitlines():
            name, _, extras = row.split()[1].partition("@")
            ip, _, port = name.rpartition(":")
            hostname = extras.partition(",")[2].partition(",")[0]
            members[name] = self._node(self._remap(hostname or ip or asked[0], int(port)))
        return members
