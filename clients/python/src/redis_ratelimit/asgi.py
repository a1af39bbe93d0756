"""A middleware for any ASGI application: FastAPI, Starlette, Litestar, Quart or Django."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, MutableMapping, Sequence
from typing import Any, TypeAlias

from ._async import AsyncLimiter
from ._call import Anchor, Cost, Key
from ._decision import Decision
from ._headers import Style, check_style, headers
from ._web import PREFIX, Guard, Rule, charges_of, peer_key, refusal_status

__all__ = ["RateLimitMiddleware", "cancel", "client_address", "settle"]

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]

DECISIONS = "ratelimit"
MAX_READ_AHEAD = 64 * 1024


def client_address(scope: Scope) -> str:
    """The peer's `address_key`. Peers with no IP address, as on a Unix socket, share "unknown"."""
    host, _port = scope.get("client") or ("", 0)
    return peer_key(host, _header(scope, b"x-forwarded-for"))


async def settle(scope: Scope, cost: Cost) -> None:
    """Says what the request cost in all, to each of its middlewares that has `settles=True`."""
    for work in charges_of(scope):
        await work.settle(cost)


async def cancel(scope: Scope) -> None:
    """Gives back all that the request was charged by its middlewares that have `settles=True`."""
    for work in charges_of(scope):
        await work.cancel()


class RateLimitMiddleware:
    """Charges each HTTP request, and holds the plan's lease until the application returns.

    `plan`, `cost` and `anchor` may be functions of the scope. A request whose `key` is None is not
    limited. The response's headers describe every decision in the list `scope["ratelimit"]`.
    """

    def __init__(
        self,
        app: App,
        *,
        limiter: AsyncLimiter,
        plan: str | Callable[[Scope], str],
        key: Callable[[Scope], Key | None] = client_address,
        name: str | None = None,
        prefix: str = PREFIX,
        also: Sequence[Rule] = (),
        cost: Cost | Callable[[Scope], Cost] = 1,
        anchor: Anchor | Callable[[Scope], Anchor] = None,
        settles: bool = False,
        max_wait: float | None = None,
        style: Style = "ietf",
    ) -> None:
        if not isinstance(limiter, AsyncLimiter):
            raise TypeError(f"the ASGI middleware takes an AsyncLimiter, not {limiter!r}")
        check_style(style)
        self.app, self._style = app, style
        self._guard = Guard(
            limiter._core,
            limiter._turns,
            [Rule(plan, key, name), *also],
            prefix=prefix,
            cost=cost,
            anchor=anchor,
            max_wait=max_wait,
            settles=settles,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if DECISIONS not in scope:  # Of stacked middlewares, the outermost writes the headers.
            scope[DECISIONS] = []
            send = _with_headers(send, scope[DECISIONS], self._style)

        client = _Client(receive)
        try:
            decision, work = await self._guard.admit(
                scope, _is_preflight(scope), scope[DECISIONS], client.stays_for
            )
        except _ClientLeft:
            return
        if not decision:
            return await _refuse(send, decision)
        try:
            await self.app(scope, client.receive, send)
        finally:
            if work:
                await work.end()


class _ClientLeft(Exception):
    pass


class _Client:
    """ASGI tells of a disconnection only after the body, so to hear of one we read ahead."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._read_ahead: deque[Message] = deque()
        self._size = 0

    async def receive(self) -> Message:
        return self._read_ahead.popleft() if self._read_ahead else await self._receive()

    async def stays_for(self, waiting: Coroutine[Any, Any, Any]) -> Any:
        waiter, watcher = tasks = asyncio.create_task(waiting), asyncio.create_task(self._watch())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        if watcher.done():
            return watcher.result()
        await asyncio.wait([watcher])  # The application must be the only one to receive.
        return waiter.result()

    async def _watch(self) -> None:
        while self._size <= MAX_READ_AHEAD:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise _ClientLeft
            self._read_ahead.append(message)
            self._size += len(message.get("body", b"")) or 1
        await asyncio.Event().wait()


def _header(scope: Scope, name: bytes) -> str | None:
    values = [value for field, value in scope.get("headers", ()) if field == name]
    return b",".join(values).decode("latin-1") if values else None


def _is_preflight(scope: Scope) -> bool:
    marks = b"origin", b"access-control-request-method"
    return scope["method"] == "OPTIONS" and all(_header(scope, name) for name in marks)


def _with_headers(send: Send, decisions: list[Decision], style: Style) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            theirs = list(message.get("headers", ()))
            taken = {name.lower() for name, _ in theirs}
            ours = [(n.lower().encode(), v.encode()) for n, v in headers(decisions, style).items()]
            message = {**message, "headers": theirs + [h for h in ours if h[0] not in taken]}
        await send(message)

    return send_with_headers


async def _refuse(send: Send, decision: Decision) -> None:
    status = refusal_status(decision)
    body = status.phrase.encode()
    fields = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status.value, "headers": fields})
    await send({"type": "http.response.body", "body": body})
