"""Calls a second beside the Redis storage of `limits`, in one run: `make bench-python`."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

import flask
import limits
import limits.aio.strategies
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import Response
from starlette.routing import Route
from werkzeug.test import create_environ

import redis_ratelimit.limits  # noqa: F401
from redis_ratelimit import AsyncLimiter, Limiter, asgi, wsgi
from servers import PATIENCE, Server  # type: ignore[import-not-found]

ROUNDS, SECONDS, CROWD = 200, 0.02, 50
ADDRESSES = [f"10.0.{n // 250}.{n % 250}" for n in range(1000)]
PLAN, ITEM = "FIXED 1000000000 1m", limits.RateLimitItemPerMinute(10**9)
FULL_PLAN, FULL_ITEM = "FIXED 100 1m", limits.RateLimitItemPerMinute(100)

Decide: TypeAlias = Callable[[str], object]
AsyncDecide: TypeAlias = Callable[[str], Awaitable[object]]
Run: TypeAlias = Callable[[Iterator[str]], list[object]]
"""Makes a call for each key, and gives their results."""


def in_a_thread(decide: Decide) -> Run:
    return lambda keys: list(map(decide, keys))


def in_tasks(runner: asyncio.Runner, count: int, decide: AsyncDecide) -> Run:
    async def task(keys: Iterator[str]) -> list[object]:
        return [await decide(key) for key in keys]

    async def run(keys: Iterator[str]) -> list[object]:
        return list(itertools.chain(*await asyncio.gather(*(task(keys) for _ in range(count)))))

    return lambda keys: runner.run(run(keys))


def flask_site(middleware: Callable[[Any], Any]) -> Decide:
    """Gives a request from an address to Flask, as a server would."""
    app, environ = flask.Flask(__name__), create_environ()
    app.route("/")(lambda: "hello")
    site = middleware(app.wsgi_app)

    def request(address: str) -> bool:
        with closing(site(environ | {"REMOTE_ADDR": address}, lambda *_: None)) as body:
            return b"".join(body) == b"hello"

    return request


def starlette_site(middleware: Callable[[Any], Any]) -> AsyncDecide:
    async def hello(_: object) -> Response:
        return Response("hello")

    app: Any = Starlette(routes=[Route("/", hello)], middleware=[Middleware(middleware)])
    fields = [(b"host", b"localhost"), (b"user-agent", b"bench"), (b"accept", b"*/*")]
    scope = {"type": "http", "method": "GET", "path": "/", "headers": fields}

    async def request(address: str) -> bool:
        sent = []

        async def send(message: dict[str, Any]) -> None:
            sent.append(message)

        await app(scope | {"client": (address, 1)}, None, send)
        return bool(sent[-1]["body"] == b"hello")

    return request


def wsgi_with(hit: Decide, app: Any) -> Any:
    """The least that a middleware on `limits` can do: one `hit`, and no headers."""
    return lambda environ, start: hit(environ["REMOTE_ADDR"]) and app(environ, start)


def asgi_with(hit: AsyncDecide, app: Any) -> Any:
    async def middleware(scope: Any, receive: Any, send: Any) -> None:
        if await hit(scope["client"][0]):
            await app(scope, receive, send)

    return middleware


def races(server: Any, runner: asyncio.Runner) -> Iterator[tuple[str, list[str], Run, Run]]:
    """Each has a name and keys, and what `limits` and we do with them."""

    def fixed_window(url: str) -> Any:
        return STRATEGIES["fixed-window"](storage_from_string(url, socket_timeout=PATIENCE))

    storage = storage_from_string(f"async+{server.url}", implementation="redispy")
    async_hit = partial(limits.aio.strategies.FixedWindowRateLimiter(storage).hit, ITEM)
    stock = fixed_window(server.url)
    hit = partial(stock.hit, ITEM)
    limiter = Limiter(server.client(), on_failure="closed", timeout=PATIENCE)
    async_limiter = AsyncLimiter(server.async_client(), on_failure="closed", timeout=PATIENCE)
    take = partial(limiter.take, plan=PLAN)

    def threads(theirs: Decide, ours: Decide) -> tuple[Run, Run]:
        return in_a_thread(theirs), in_a_thread(ours)

    def tasks(count: int, theirs: AsyncDecide, ours: AsyncDecide) -> tuple[Run, Run]:
        return in_tasks(runner, count, theirs), in_tasks(runner, count, ours)

    our_wsgi = partial(wsgi.RateLimitMiddleware, limiter=limiter, plan=PLAN)
    flasks = flask_site(partial(wsgi_with, hit)), flask_site(our_wsgi)
    yield "WSGI middleware in Flask", ADDRESSES, *threads(*flasks)
    our_asgi = partial(asgi.RateLimitMiddleware, limiter=async_limiter, plan=PLAN)
    starlettes = starlette_site(partial(asgi_with, async_hit)), starlette_site(our_asgi)
    yield "ASGI middleware in Starlette, 1 at a time", ADDRESSES, *tasks(1, *starlettes)
    yield f"ASGI middleware in Starlette, {CROWD} at a time", ADDRESSES, *tasks(CROWD, *starlettes)

    yield "`Limiter.take`", ADDRESSES, *threads(hit, take)
    yield "`Limiter.take`, verbose", ADDRESSES, *threads(hit, partial(take, verbose=True))
    async_take = partial(async_limiter.take, plan=PLAN)
    yield f"`AsyncLimiter.take`, {CROWD} at a time", ADDRESSES, *tasks(CROWD, async_hit, async_take)
    on_ours = partial(fixed_window(f"ratelimit+{server.url}").hit, ITEM)
    yield "`limits` on our storage", ADDRESSES, *threads(hit, on_ours)
    yield "one hot key, with `prefetch=100`", ["hot"], *threads(hit, partial(take, prefetch=100))

    def refused_by_limits(key: str) -> bool:
        return not stock.hit(FULL_ITEM, key, cost=101)

    def refused_by_us(key: str) -> bool:
        return limiter.take(key, FULL_PLAN, 101).status == "limited"

    yield "one key that is refused", ["flood"], *threads(refused_by_limits, refused_by_us)


def rate(run: Run, keys: Iterator[str]) -> float:
    start = time.perf_counter()
    results = run(itertools.takewhile(lambda _: time.perf_counter() < start + SECONDS, keys))
    elapsed = time.perf_counter() - start
    assert all(results), "a failure was measured as a call"
    return len(results) / elapsed


def main() -> None:
    print("| calls a second | `limits` | ours | ratio |\n|---|--:|--:|--:|")
    with closing(Server()) as server, asyncio.Runner() as runner:
        for name, keys, *runs in races(server, runner):
            endless = itertools.cycle(keys)
            rounds = [[rate(run, endless) for run in runs] for _ in range(ROUNDS)]
            # Other work on the machine only ever slows a round, so the fast ones are the true ones.
            theirs, ours = (statistics.quantiles(r, n=10)[-1] for r in zip(*rounds, strict=True))
            print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
