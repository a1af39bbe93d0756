"""Redis stopped, stalled or losing replies, and load that must not be taken for any of those."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
import redis

from proxy import LossyProxy
from redis_ratelimit import AsyncLimiter, Limiter, Refused, SetupError, UsageError
from servers import HOST, PATIENCE, Cluster, Sentinel, wait_until

RATE, LEASE = "FIXED 100 1h", "LEASE 1 1h"


def let_the_loop_turn(limiter):
    """So that an AsyncLimiter has heard of a connection that was closed."""
    if portal := getattr(limiter, "portal", None):
        portal.call(asyncio.sleep, 0.01)


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def recovered(limiter, key):
    deadline = time.monotonic() + PATIENCE
    while (await limiter.take(key, RATE, cost=0)).error:
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("outage", ["stopped", "stalled"])
@pytest.mark.parametrize("on_failure", ["open", "closed"])
def test_an_outage_follows_on_failure_and_ends(connect, backend, on_failure, outage, caplog):
    limiter = connect(backend, on_failure, timeout=0.1)
    with getattr(backend.owner("k"), outage)():
        for _ in range(2):
            decision = limiter.take("k", "7/hour")
            assert decision.allowed == (on_failure == "open")
            assert decision.error
    assert "no rate limit verdict" in caplog.text
    wait_until(lambda: (later := limiter.take("k", "0/hour")).error is None and not later)


def test_an_outage_is_logged_once_a_second_and_raises_where_there_is_no_verdict(
    connect, server, caplog
):
    limiter, start = connect(server, "open"), time.monotonic()
    server.kill()
    assert all(limiter.take_up_to("k", RATE, 5).granted == 5 for _ in range(50))
    assert 1 <= caplog.text.count("no rate limit verdict") <= 1 + time.monotonic() - start
    with pytest.raises(redis.ConnectionError):
        limiter.grant("k", "order", 5)


def test_each_take_connects_once_to_a_silent_node(connect, server):
    limiter, before = connect(server, timeout=0.1), server.connections()
    with server.stalled():
        assert all(limiter.take("k", RATE).error for _ in range(3))
    wait_until(lambda: server.connections() >= before + 3)
    assert server.connections() == before + 3


def test_a_take_whose_reply_is_lost_is_not_sent_again(connect, backend):
    node = backend.owner("k")
    with closing(LossyProxy(node.port, every=2)) as proxy:
        route = {"port": proxy.port}
        if backend is not node:
            route = {"address_remap": lambda at: (HOST, proxy.port) if at[1] == node.port else at}
        limiter = connect(backend, client=route)
        assert [limiter.take("k", RATE).status for _ in range(6)] == ["allowed", "failed"] * 3
    assert node.used("k", RATE) == 6


def test_a_connection_that_the_server_closed_costs_no_verdict(connect, server):
    limiter = connect(server)
    assert limiter.take("k", RATE)
    with server.stopped():
        pass
    let_the_loop_turn(limiter)
    assert limiter.take("k", RATE)


@pytest.mark.parametrize("outage", ["stalled", "stopped"])
def test_it_leaves_a_failed_primary_for_the_promoted_replica(connect, outage):
    with closing(Cluster()) as cluster:
        primary, _, replica = cluster.nodes
        limiter = connect(cluster, timeout=0.3)
        wait_until(lambda: limiter.take("b", RATE, 0))
        with getattr(primary, outage)():
            assert limiter.take("b", RATE).error
            replica.run("CLUSTER", "FAILOVER", "TAKEOVER")
            wait_until(lambda: limiter.take("b", RATE, 0))
            assert replica.calls()


@pytest.mark.parametrize("fate", ["stalled", "killed", "demoted"])
def test_it_follows_sentinel(connect, fate):
    with closing(Sentinel()) as service:
        primary, replica = service.nodes
        limiter = connect(service, timeout=0.3 if fate == "stalled" else PATIENCE)
        wait_until(lambda: limiter.take("k", RATE, 0))
        service.fail_over()
        if fate == "stalled":
            with primary.stalled():
                wait_until(lambda: limiter.take("k", RATE))
        else:
            primary.kill() if fate == "killed" else primary.admin.replicaof(HOST, replica.port)
            let_the_loop_turn(limiter)
            assert limiter.take("k", RATE)
        assert replica.used("k", RATE) >= 1


def test_it_follows_a_slot_as_it_moves(connect):
    with closing(Cluster()) as cluster:
        source, target, _ = cluster.nodes
        limiter, slot = connect(cluster), redis.crc.key_slot(b"b")
        assert limiter.take("b", RATE)
        target.run("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.run("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        source.admin.migrate(HOST, target.port, ["b"], 0, PATIENCE * 1000)
        assert limiter.take("b", RATE).remaining == 98
        for node in target, source:
            node.run("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        assert [limiter.take("b", RATE).remaining for _ in range(3)] == [97, 96, 95]
        assert source.admin.info("errorstats")["errorstat_MOVED"] == {"count": 1}


def test_a_planned_failover_costs_no_verdict_and_no_unit(connect):
    rule, is_over = "FIXED 1000000 1h", threading.Event()

    def work():
        done = 0
        while not is_over.is_set() or not done:
            with limiter.charge("b", f"{rule}, LEASE 9 1h", 10) as charge:
                assert charge.settle(3)
            done += 1
        return done

    with closing(Cluster()) as cluster, ThreadPoolExecutor(4) as pool:
        primary, _, replica = cluster.nodes
        limiter = connect(cluster)
        workers = [pool.submit(work) for _ in range(4)]
        try:
            wait_until(primary.calls)
            cluster.fail_over()
            wait_until(lambda: replica.calls() or any(worker.done() for worker in workers))
        finally:
            is_over.set()
        done = sum(worker.result() for worker in workers)
        assert (replica.used("b", rule), replica.used("b", "LEASE 9 1h")) == (3 * done, 0)


def test_a_crowd_larger_than_the_pool_gets_verdicts(connect, backend):
    limiter = connect(backend, "open", client={"max_connections": 2}, cache_refusals=0)
    with ThreadPoolExecutor(50) as pool:
        decisions = list(pool.map(lambda _: limiter.take("k", RATE), range(300)))
    assert [d.error for d in decisions if d.error] == []
    assert sum(map(bool, decisions)) == 100


def test_a_cold_crowd_makes_one_handshake_at_a_time(server):
    """With TLS, handshakes that share the processors would outlast the timeout."""
    shaking = threading.Lock()

    class Slow(redis.Connection):
        def connect(self):
            assert shaking.acquire(blocking=False)
            time.sleep(0.05)
            super().connect()
            shaking.release()

    pool = redis.ConnectionPool(connection_class=Slow, host=HOST, port=server.port)
    limiter = Limiter(redis.Redis(connection_pool=pool), on_failure="open", timeout=PATIENCE)
    with closing(limiter), ThreadPoolExecutor(20) as crowd:
        assert sum(crowd.map(lambda _: limiter.take("k", "5/hour").allowed, range(20))) == 5


def test_a_crowd_does_not_wait_out_a_silent_node_in_turn(connect, server):
    limiter, before = connect(server, timeout=1), server.connections()
    with ThreadPoolExecutor(40) as crowd, server.stalled():
        assert all(crowd.map(lambda _: limiter.take("k", RATE).error, range(40)))
    wait_until(lambda: server.connections() > before)
    assert server.connections() < before + 20


def test_a_crowd_with_a_wrong_password_all_raise(connect, server):
    limiter = connect(server, "open", client={"password": "wrong"})
    server.admin.config_set("requirepass", "right")
    with ThreadPoolExecutor(40) as crowd:
        calls = [crowd.submit(limiter.take, "k", RATE) for _ in range(80)]
    assert {type(call.exception()) for call in calls} == {SetupError}


@pytest.mark.anyio
class TestAsyncio:
    async def test_a_burst_that_outlasts_the_timeout_gets_verdicts(self, backend):
        async with backend.async_client() as client:
            limiter = AsyncLimiter(client, on_failure="open", timeout=1)

            async def request(n):
                decision = await limiter.take(f"k{n % 2}", RATE)
                time.sleep(0.0005)  # noqa: ASYNC251
                return decision

            decisions = await asyncio.gather(*map(request, range(3000)))
        assert sum(map(bool, decisions)) == 200

    @pytest.mark.parametrize(("blocks", "seconds"), [(1, 1.5), (60, 0.03)])
    async def test_a_blocked_event_loop_is_no_failure(self, server, blocks, seconds):
        async with server.async_client(socket_timeout=0.01) as client:
            limiter = AsyncLimiter(client, on_failure="open", timeout=0.5)
            with server.stalled():
                taking = asyncio.create_task(limiter.take("k", "0/hour"))
                await asyncio.sleep(0.01)
                for _ in range(blocks):
                    time.sleep(seconds)  # noqa: ASYNC251
                    await asyncio.sleep(0)
            assert (await taking).error is None

    async def test_one_bad_call_fails_alone(self, backend):
        limiter = AsyncLimiter(backend.async_client(), on_failure="closed", timeout=PATIENCE)
        calls = (limiter.take("k", plan) for plan in (RATE, "?", RATE))
        first, bad, last = await asyncio.gather(*calls, return_exceptions=True)
        assert first.allowed and isinstance(bad, UsageError) and last.allowed

    async def test_a_stalled_node_holds_up_only_its_own_keys(self, cluster):
        assert cluster.owner("a") is not cluster.owner("b")
        async with cluster.async_client() as client:
            limiter = AsyncLimiter(client, on_failure="closed", timeout=1)
            await recovered(limiter, "b")
            with cluster.owner("a").stalled():
                stuck = asyncio.gather(*(limiter.take("a", RATE) for _ in range(1000)))
                await recovered(limiter, "b")
                assert all(decision.error for decision in await stuck)
                await recovered(limiter, "b")
            await recovered(limiter, "a")

    async def test_a_charge_that_timed_out_is_undone_when_redis_wakes(self, server):
        async with server.async_client() as client:
            limiter = AsyncLimiter(client, on_failure="closed", timeout=0.1)
            await recovered(limiter, "k")
            with server.stalled(), pytest.raises(Refused):
                async with limiter.charge("k", f"{RATE}, {LEASE}"):
                    pass
            await until(lambda: server.run("RL.INSPECT", "k"))
            await until(lambda: server.used("k", RATE) == server.used("k", LEASE) == 0)

    @pytest.mark.parametrize("stage", ["sent", "waiting", "in line", "running"])
    async def test_cancellation_frees_the_lease(self, server, stage):
        rate = "SLIDING 1 1h"
        async with server.async_client() as client:
            limiter = AsyncLimiter(client, on_failure="closed", timeout=PATIENCE)
            if stage == "waiting":
                await limiter.take("k", rate)
            if stage == "in line":
                await limiter.take("k", LEASE, id="holder")
            running = asyncio.Event()

            async def work():
                async with limiter.charge("k", f"{rate}, {LEASE}", max_wait=7200):
                    running.set()
                    await asyncio.Event().wait()

            # Starlette cancels as anyio does: at every await, not only the first.
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(work)
                if stage == "waiting":
                    await until(lambda: server.used("k", LEASE) == 1)
                if stage == "in line":
                    await until(server.waiting)
                await (running.wait() if stage == "running" else asyncio.sleep(0))
                tasks.cancel_scope.cancel()
            if stage == "in line":
                await until(lambda: not server.waiting())
                await limiter.cancel("k", LEASE, "holder")
            await recovered(limiter, "k")
            await until(lambda: server.used("k", LEASE) == 0)
        assert running.is_set() == (stage == "running")
        assert server.used("k", rate) == (1 if stage in ("waiting", "running") else 0)


def test_an_async_limiter_outlives_its_loop(server):
    limiter = AsyncLimiter(server.async_client(), on_failure="closed", timeout=PATIENCE)
    assert [asyncio.run(limiter.take("k", RATE)).remaining for _ in range(2)] == [99, 98]
