"""Reads RL.EVENTS from Redis nodes, and turns a loss into an event."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

Event = dict[str, Any]

TYPES = (
    *("limited", "shadowed", "warned", "banned", "unbanned"),
    *("assigned", "unassigned", "granted", "revoked", "reset", "policies"),
)
# Of each type, so one read of one type always reaches the end.
KEPT_EVENTS = 10_000
OLDEST = "0"
TIMEOUT_SECONDS = 2


def connect(url: str, timeout: float) -> redis.Redis:
    return redis.Redis.from_url(
        url,
        protocol=2,
        decode_responses=True,
        encoding_errors="backslashreplace",
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 0),
    )


@dataclass(frozen=True)
class Filter:
    types: Sequence[str]
    pattern: str


class Node:
    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        # Without the password, since the name goes into logs and events.
        self.name = self.url.netloc.rpartition("@")[2] or self.url.path
        self.client = connect(url, TIMEOUT_SECONDS)

    def cluster_urls(self) -> list[str]:
        """Every node of this one's cluster. Replicas count: a demoted primary has events."""
        login = self.url.netloc.removesuffix(self.name)
        table = self.client.execute_command("CLUSTER", "NODES")  # type: ignore[no-untyped-call]
        rows = [line.split() for line in table.splitlines()]
        # A node that was removed from its cluster still answers, but knows of no slots.
        if not any(row[8:] for row in rows):
            raise redis.RedisError("it is in no cluster that has slots")
        urls = []
        for _, where, flags, *_ in rows:
            if {"noaddr", "handshake"}.isdisjoint(flags.split(",")):
                ip, _, port = where.partition("@")[0].rpartition(":")
                host = ip or self.url.hostname or ""  # A node that has met no other knows no ip.
                address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                urls.append(self.url._replace(netloc=login + address).geturl())
        return urls

    def read(self, cursor: str, wanted: Filter) -> tuple[list[Event], list[Event], str]:
        """Any gap after `cursor`, all the events after it in order, and the next cursor."""
        lost: dict[str, str] = {}
        while True:
            # No transaction, which Redis 7 refuses when it is over maxmemory. So the first read
            # marks the end, and whatever the others find beyond it is left for the next round.
            reads: Any = self.client.pipeline(transaction=False)
            reads.execute_command("RL.EVENTS", "$")
            for kind in wanted.types:
                reads.execute_command(
                    *("RL.EVENTS", OLDEST if kind in lost else cursor, "VERBOSE"),
                    *("TYPE", kind, "MATCH", wanted.pattern, "COUNT", KEPT_EVENTS),
                )
            mark, *pages = reads.execute(raise_on_error=False)
            if isinstance(mark, Exception):
                raise mark
            by_type = zip(wanted.types, pages, strict=True)
            losses = {kind: loss(page) for kind, page in by_type if isinstance(page, Exception)}
            if not losses:
                break
            lost |= losses

        end = mark[0]
        found = (self.event(fields) for _, page in pages for fields in page)
        events = [event for event in found if number(event["id"]) <= number(end)]
        events.sort(key=lambda event: number(event["id"]))
        if not lost:
            return [], events, end
        resumes = next((event["id"] for event in events if event["type"] in lost), end)
        reason = next(iter(lost.values()))
        return [gap(self.name, list(lost), cursor, resumes, reason)], events, end

    def event(self, fields: list[Any]) -> Event:
        return dict(zip(fields[::2], fields[1::2], strict=True), node=self.name)


def number(cursor: str) -> int:
    return int(cursor.partition("-")[2])


def loss(error: Exception) -> str:
    """Why events were lost. Any other error is raised."""
    if not str(error).startswith("events were lost: "):
        raise error
    return str(error).removeprefix("events were lost: ").partition(";")[0]


def gap(node: str, types: Sequence[str], after: str, before: str, reason: str) -> Event:
    """Says that events of `types` may be missing. The same loss always gets the same id."""
    return {
        "id": f"gap:{after}:{before}:{','.join(types)}",
        "type": "gap",
        "time_ms": time.time_ns() // 1_000_000,
        "node": node,
        "types": list(types),
        "reason": reason,
    }
