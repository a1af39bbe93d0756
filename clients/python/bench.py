"""Our speed beside the Redis storage of `limits`, in one run: `make bench-python`."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, cycle, islice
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

ROUNDS, CALLS, CROWD = 60, 250, 50
ADDRESSES = [f"10.0.{n // 250}.{n % 250}" for n in range(1000)]
PLAN, ITEM = "FIXED 1000000000 1m", limits.RateLimitItemPerMinute(10**9)
FULL_PLAN, FULL_ITEM = "FIXED 100 1m", limits.RateLimitItemPerMinute(100)

Decide: TypeAlias = Callable[[str], object]
AsyncDecide: TypeAlias = Callable[[str], Awaitable[object]]
Round: TypeAlias = Callable[[Iterator[str]], list[object]]
"""Makes CALLS calls, each on the next key, and gives their results."""


def in_a_thread(*callers: Decide) -> list[Round]:
    def run(decide: Decide, keys: Iterator[str]) -> list[object]:
        return list(map(decide, islice(keys, CALLS)))

    return [partial(run, decide) for decide in callers]


def in_tasks(loop: asyncio.AbstractEventLoop, count: int, *callers: AsyncDecide) -> list[Round]:
    async def task(decide: AsyncDecide, keys: Iterator[str]) -> list[object]:
        return [await decide(key) for key in islice(keys, CALLS // count)]

    def run(decide: AsyncDecide, keys: Iterator[str]) -> list[object]:
        tasks = [loop.create_task(task(decide, keys)) for _ in range(count)]
        return list(chain(*loop.run_until_complete(asyncio.gather(*tasks))))

    return [partial(run, decide) for decide in callers]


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


def races(server: Any, loop: asyncio.AbstractEventLoop) -> dict[str, list[Round]]:
    """In each, `limits` comes first and we come second."""

    def fixed_window(url: str) -> Any:
        return STRATEGIES["fixed-window"](storage_from_string(url, socket_timeout=PATIENCE))

    stock, on_our_storage = fixed_window(server.url), fixed_window(f"ratelimit+{server.url}")
    storage = storage_from_string(f"async+{server.url}", implementation="redispy")
    hit = partial(stock.hit, ITEM)
    async_hit = partial(limits.aio.strategies.FixedWindowRateLimiter(storage).hit, ITEM)

    limiter = Limiter(server.client(), on_failure="closed", timeout=PATIENCE)
    async_limiter = AsyncLimiter(server.async_client(), on_failure="closed", timeout=PATIENCE)
    take, async_take = partial(limiter.take, plan=PLAN), partial(async_limiter.take, plan=PLAN)

    flasks = (
        flask_site(partial(wsgi_with, hit)),
        flask_site(partial(wsgi.RateLimitMiddleware, limiter=limiter, plan=PLAN)),
    )
    starlettes = (
        starlette_site(partial(asgi_with, async_hit)),
        starlette_site(partial(asgi.RateLimitMiddleware, limiter=async_limiter, plan=PLAN)),
    )
    return {
        "WSGI middleware in Flask": in_a_thread(*flasks),
        f"ASGI middleware in Starlette, {CROWD} at a time": in_tasks(loop, CROWD, *starlettes),
        "the same, one at a time": in_tasks(loop, 1, *starlettes),
        "`Limiter.take`": in_a_thread(hit, take),
        "the same, verbose": in_a_thread(hit, partial(take, verbose=True)),
        f"`AsyncLimiter.take`, {CROWD} at a time": in_tasks(loop, CROWD, async_hit, async_take),
        "`limits` on our storage": in_a_thread(hit, partial(on_our_storage.hit, ITEM)),
        "one hot key, with `prefetch=100`": in_a_thread(
            lambda _: hit("hot"), lambda _: take("hot", prefetch=100)
        ),
        "one key that is refused": in_a_thread(
            lambda _: not stock.hit(FULL_ITEM, "full", cost=101),
            lambda _: limiter.take("full", FULL_PLAN, cost=101).status == "limited",
        ),
    }


def rate(server: Any, run: Round, keys: Iterator[str]) -> float:
    """By the CPU time of this process and of the server, which other work disturbs the least."""

    def server_time() -> float:
        info = server.admin.info("cpu")
        return float(info["used_cpu_sys"] + info["used_cpu_user"])

    server_start, start = server_time(), time.process_time()
    results = run(keys)
    spent = time.process_time() - start + server_time() - server_start
    assert all(results), "a failure was measured as a call"
    return len(results) / spent


def main() -> None:
    print("| calls for each second of CPU | `limits` | ours | ratio |\n|---|--:|--:|--:|")
    with closing(Server()) as server, closing(asyncio.new_event_loop()) as loop:
        for name, contenders in races(server, loop).items():
            runs = [partial(rate, server, run, cycle(ADDRESSES)) for run in contenders]
            rounds = [[run() for run in runs] for _ in range(ROUNDS)]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median(second / first for first, second in rounds)
            print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
