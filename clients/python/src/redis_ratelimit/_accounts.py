"""Looking at an account, and changing it by hand. These have no verdict, so any failure raises."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from redis import RedisError

from ._call import Anchor, Cost, Key, anchor_option, cost_word, counts, duration, id_word, word
from ._core import Core
from ._errors import raise_if_mistake
from ._reply import fields, seconds, text


class Meter(NamedTuple):
    algorithm: str
    period: str | None
    unit: str | None
    shadow: bool
    limit: int | None
    used: int
    reset: float | None
    booked: int
    last_turn: float


class Assignment(NamedTuple):
    name: str
    plan: str
    anchor: str | None
    ttl: float


class Grant(NamedTuple):
    id: str
    unit: str | None
    amount: int
    left: int
    ttl: float


class Account(NamedTuple):
    """The reply of RL.INSPECT VERBOSE. Times are in seconds, and `math.inf` is never."""

    algorithm: str | None
    used: int | None
    ttl: float
    ban: float
    bans: int
    leases: int
    receipts: int
    settled: int
    meters: tuple[Meter, ...]
    assignments: tuple[Assignment, ...]
    grants: tuple[Grant, ...]


Record = TypeVar("Record", Account, Meter, Assignment, Grant)
LISTS: Mapping[str, Any] = {"meters": Meter, "assignments": Assignment, "grants": Grant}


class Accounts:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def inspect(self, key: Key) -> Account | None:
        reply = await self._run("RL.INSPECT", key, b"VERBOSE")
        return None if reply is None else _record(Account, reply)

    async def reset(self, key: Key) -> bool:
        return bool(await self._run("RL.RESET", key))

    async def ban(self, key: Key, ttl: float) -> float:
        return seconds(await self._run("RL.BAN", key, duration(ttl)))

    async def unban(self, key: Key) -> bool:
        return bool(await self._run("RL.UNBAN", key))

    async def assign(
        self, key: Key, name: str, plan: str, anchor: Anchor, ttl: float | None
    ) -> None:
        await self._run(
            "RL.ASSIGN", key, word(name), word(plan), *anchor_option(anchor), *_for(ttl)
        )

    async def unassign(self, key: Key, name: str, temporary: bool) -> int:
        only = [b"TEMPORARY"] if temporary else []
        return int(await self._run("RL.UNASSIGN", key, word(name), *only))

    async def grant(self, key: Key, id: Key, amount: Cost, ttl: float | None) -> int:
        units = cost_word(counts(amount))
        return int(await self._run("RL.GRANT", key, id_word(id), units, *_for(ttl)))

    async def revoke(self, key: Key, id: Key) -> int:
        return int(await self._run("RL.REVOKE", key, id_word(id)))

    async def _run(self, command: str, key: Key, *arguments: bytes) -> Any:
        try:
            reply = await self._core.router.send((command, word(key), *arguments))
        except RedisError as error:
            raise_if_mistake(error)
            raise
        self._core.refusals.forget(word(key))
        return reply


def _for(ttl: float | None) -> tuple[bytes, ...]:
    return () if ttl is None else (b"FOR", duration(ttl))


def _record(kind: type[Record], reply: Any) -> Record:
    values: dict[str, Any] = {}
    for field, value in fields(reply).items():
        name = text(field)
        if name in LISTS:
            value = tuple(_record(LISTS[name], entry) for entry in value)
        elif name.endswith("_ms"):
            name, value = name.removesuffix("_ms"), value and seconds(value)
        elif name == "shadow":
            value = bool(value)
        values[name] = text(value) if isinstance(value, bytes) else value
    # Some kinds of key lack some fields, and later releases add others.
    return kind._make(values.get(name, () if name in LISTS else None) for name in kind._fields)
