"""Decisions a second and server CPU, beside the Redis storage of `limits`: `make bench-python`."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

import limits
import limits.aio.strategies
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES

import redis_ratelimit.limits  # noqa: F401
from redis_ratelimit import AsyncLimiter, Limiter
from servers import HOST, Server  # type: ignore[import-not-found]

ROUNDS, SECONDS, TASKS = 80, 0.1, 50
MANY, FEW = 10**9, 100
WORKLOADS = {"plain": (MANY, 1000), "flood": (FEW, 1), "hot key": (MANY, 1)}

Run: TypeAlias = Callable[[Iterator[str]], int]
"""Decides for each key, and says how many decisions that was."""


def in_a_loop(decide: Callable[[str], object]) -> Run:
    return lambda keys: sum(1 for _ in map(decide, keys))


def in_tasks(runner: asyncio.Runner, decide: Callable[[str], Awaitable[object]]) -> Run:
    async def task(keys: Iterator[str]) -> int:
        return sum([await decide(key) is not None for key in keys])

    async def run(keys: Iterator[str]) -> int:
        return sum(await asyncio.gather(*(task(keys) for _ in range(TASKS))))

    return lambda keys: runner.run(run(keys))


def contenders(server: Any, runner: asyncio.Runner, workload: str) -> list[dict[str, Run]]:
    """For one thread and for asyncio. The first of each is the baseline."""
    limit, _ = WORKLOADS[workload]
    item, uri = limits.RateLimitItemPerMinute(limit), f"redis://{HOST}:{server.port}"
    options: dict[str, Any] = {"plan": f"FIXED {limit} 1m"}
    if workload == "hot key":
        options["prefetch"] = 100

    def hit(strategy: str, uri: str) -> Run:
        return in_a_loop(
            partial(STRATEGIES[strategy](storage_from_string(uri, socket_timeout=60)).hit, item)
        )

    take = Limiter(server.client(), on_failure="closed", timeout=60).take
    thread = {
        "`limits`": hit("fixed-window", uri),
        "`Limiter`": in_a_loop(partial(take, **options)),
    }
    if workload == "plain":
        thread["`Limiter`, not verbose"] = in_a_loop(partial(take, verbose=False, **options))
        thread["`limits` on our storage"] = hit("fixed-window", f"ratelimit+{uri}")

    storage = storage_from_string(f"async+{uri}", implementation="redispy")
    their_hit = limits.aio.strategies.FixedWindowRateLimiter(storage).hit
    our_take = AsyncLimiter(server.async_client(), on_failure="closed", timeout=60).take
    tasks = {
        "`limits.aio`": in_tasks(runner, partial(their_hit, item)),
        "`AsyncLimiter`": in_tasks(runner, partial(our_take, **options)),
    }
    if workload == "plain":
        brief = partial(our_take, verbose=False, **options)
        tasks["`AsyncLimiter`, not verbose"] = in_tasks(runner, brief)
    return [thread, tasks]


def measure(server: Any, run: Run, keys: list[str]) -> tuple[float, float]:
    """Decisions a second, and the server's CPU microseconds for each."""

    def server_cpu() -> float:
        info = server.admin.info("cpu")
        return float(info["used_cpu_sys"] + info["used_cpu_user"])

    cpu, start = server_cpu(), time.perf_counter()
    end = start + SECONDS
    count = run(itertools.takewhile(lambda _: time.perf_counter() < end, itertools.cycle(keys)))
    return count / (time.perf_counter() - start), (server_cpu() - cpu) * 1e6 / count


def main() -> None:
    print("| workload | caller | decisions a second | times the baseline | server µs each |")
    print("|---|---|--:|--:|--:|")
    with closing(Server()) as server, asyncio.Runner() as runner:
        for workload, (_, key_count) in WORKLOADS.items():
            keys = [f"{workload}:{n}" for n in range(key_count)]
            for group in contenders(server, runner, workload):
                rounds = [
                    [measure(server, run, keys) for run in group.values()] for _ in range(ROUNDS)
                ]
                for index, name in enumerate(group):
                    rate = statistics.median(row[index][0] for row in rounds)
                    ratio = statistics.median(row[index][0] / row[0][0] for row in rounds)
                    cpu = statistics.median(row[index][1] for row in rounds)
                    print(f"| {workload} | {name} | {rate:,.0f} | {ratio:.2f} | {cpu:.2f} |")
        failures = server.admin.info("ratelimit")["ratelimit_errors"]
        assert failures == 0, "an error was measured as a decision"


if __name__ == "__main__":
    main()
