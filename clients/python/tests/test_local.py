"""What is answered without Redis: cached refusals and prefetched units."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from redis_ratelimit import _local


@pytest.fixture
def clock(monkeypatch):
    """The process's clock in seconds, as `clock[0]`. The server's runs on."""
    now = [0.0]
    monkeypatch.setattr(_local, "monotonic", lambda: now[0])
    return now


def test_a_flood_asks_once_for_each_cache_period(connect, server, clock):
    limiter = connect(server)
    decisions = [limiter.take("k", "FIXED 1 1h", verbose=True) for _ in range(100)]
    assert (sum(map(bool, decisions)), server.calls()) == (1, 2)

    server.admin.delete("k")
    clock[0] = 0.75
    later = limiter.take("k", "FIXED 1 1h", verbose=True)
    assert later.wait == later.limits[0].wait == decisions[-1].wait - 0.75
    clock[0] = 1
    assert limiter.take("k", "FIXED 1 1h", verbose=True)


def test_a_refusal_is_kept_no_longer_than_its_wait(connect, server, clock):
    limiter = connect(server, cache_refusals=7200)
    assert [limiter.take("k", "1/hour").allowed for _ in range(2)] == [True, False]
    server.admin.delete("k")
    clock[0] = 3600
    assert limiter.take("k", "1/hour")


def test_a_refusal_applies_only_to_the_same_call(connect, server, clock):
    limiter = connect(server)
    assert not limiter.take("k", "2/hour", cost=3)
    assert limiter.take("k", "2/hour", cost=2)
    assert limiter.take("k", "3/day", cost=3)
    assert limiter.take("other", "2/hour")


def test_settling_forgets_the_refusal(connect, server, clock):
    limiter = connect(server)
    with limiter.charge("k", "10/hour", 10) as charge:
        assert not limiter.take("k", "10/hour")
        charge.settle(1)
    assert limiter.take("k", "10/hour")


def test_a_change_by_hand_forgets_the_refusal(connect, server, clock):
    limiter = connect(server)
    assert [limiter.take("k", "1/hour").allowed for _ in range(2)] == [True, False]
    limiter.reset("k")
    assert limiter.take("k", "1/hour")


def test_the_cache_is_bounded_in_keys_and_in_their_size(connect, server, clock, monkeypatch):
    monkeypatch.setattr(_local, "MAX_KEYS", 3)
    limiter = connect(server)

    def asks(key):
        before = server.calls()
        assert not limiter.take(key, "0/hour")
        return server.calls() - before

    assert [asks(key) for key in "abcdbcda"] == [1, 1, 1, 1, 0, 0, 0, 1]
    assert [asks("x" * 513) for _ in range(2)] == [1, 1]


def test_prefetch_admits_exactly_the_limit_in_few_calls(connect, backend, clock):
    limiter = connect(backend)
    with ThreadPoolExecutor(8) as pool:
        decisions = pool.map(lambda _: limiter.take("k", "1000/hour", prefetch=100), range(1500))
        assert sum(map(bool, decisions)) == 1000
    # Seven draws grow to 64, nine take the other 873, and two find nothing.
    assert backend.calls() <= 18


def test_prefetch_strays_by_less_than_a_chunk_for_each_limiter(connect, server, clock):
    limiters = [connect(server) for _ in range(3)]
    for admitted in range(1, 600):
        assert limiters[admitted % 3].take("k", "1000/hour", prefetch=20)
        assert 0 <= server.used("k", "1000/hour") - admitted <= 3 * 19


def test_prefetched_units_lapse_after_a_second(connect, server, clock):
    limiter = connect(server)
    assert all(limiter.take("k", "1000/hour", prefetch=100) for _ in range(8))
    server.run("RL.BAN", "k", "1h")
    clock[0] = 0.99
    assert limiter.take("k", "1000/hour", prefetch=100)
    clock[0] = 1
    assert not limiter.take("k", "1000/hour", prefetch=100)


def test_prefetch_wastes_nothing_on_a_quiet_key(connect, server, clock):
    limiter = connect(server)
    for clock[0] in range(20):
        assert limiter.take("k", "1000/hour", prefetch=100)
    assert server.used("k", "1000/hour") == 20


def test_prefetch_follows_on_failure(connect, server):
    limiter = connect(server, "open")
    with server.stopped():
        decision = limiter.take("k", "0/hour", prefetch=100)
        assert decision and decision.error
    assert not limiter.take("k", "0/hour", prefetch=100)
