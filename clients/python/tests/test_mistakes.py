"""A mistake raises, even under on_failure="open". Only an outage lets work through."""

from contextlib import closing

import pytest

from redis_ratelimit import AsyncLimiter, Limiter, SetupError, UsageError, asgi, wsgi
from servers import BareServer


def test_every_method_raises_for_a_misspelt_plan(connect, server):
    limiter = connect(server, "open")
    for call in (
        lambda: limiter.take("k", "3/minuet", prefetch=5),
        lambda: limiter.peek("k", "3/minuet"),
        lambda: limiter.wait("k", "3/minuet", max_wait=1),
        lambda: limiter.charge("k", "3/minuet").__enter__(),
        lambda: limiter.settle("k", "3/minuet", "id", 1),
        lambda: limiter.assign("k", "api", "3/minuet"),
    ):
        with pytest.raises(UsageError, match="minuet"):
            call()


def test_no_module(connect):
    with closing(BareServer()) as server, pytest.raises(SetupError, match="unknown command"):
        connect(server, "open").take("k", "3/minute")


def test_a_plain_client_on_a_cluster(connect, cluster):
    with pytest.raises(SetupError):
        connect(cluster.owner("a"), "open").take("b", "3/minute")


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("password", [None, "wrong"])
def test_a_wrong_password(connect, server, password, protocol):
    limiter = connect(server, "open", client={"password": password, "protocol": protocol})
    server.admin.config_set("requirepass", "right")
    for _ in range(2):
        with pytest.raises(SetupError):
            limiter.take("k", "3/minute")


@pytest.mark.parametrize(
    "change",
    [
        ("CONFIG", "SET", "ratelimit.policies", ""),
        ("ACL", "SETUSER", "app", "-rl.take"),
        ("ACL", "SETUSER", "app", "resetpass", ">new"),
    ],
    ids=["policy", "command", "password"],
)
def test_a_node_that_stops_serving_a_plan_has_an_outage(connect, server, change, caplog):
    server.admin.config_set("ratelimit.policies", "api: 0/hour; untried: 0/hour")
    server.run("ACL", "SETUSER", "app", "on", ">old", "~*", "+@all")
    login = {"username": "app", "password": "old"}
    limiter = connect(server, "open", client=login, cache_refusals=0)
    assert not limiter.take("k", "api")
    server.run(*change)
    limiter.close()  # So that it logs in again.
    decision = limiter.take("k", "api")
    assert (decision.allowed, decision.status) == (True, "failed")
    assert "no rate limit verdict" in caplog.text
    with pytest.raises(SetupError):
        limiter.take("k", "untried")


def test_a_key_from_a_request_cannot_fail_open(connect, server):
    server.run("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all")
    server.admin.lpush("app:jobs", "job")
    limiter = connect(server, "open", client={"username": "app", "password": "pw"})
    assert limiter.take("app:ann", "3/minute")
    for key in "app:jobs", "forbidden", "app:" + "x" * 100_000:
        with pytest.raises(ValueError):
            limiter.take(key, "3/minute")


def test_the_wrong_kind_of_client_or_limiter(backend):
    with pytest.raises(TypeError, match=r"of redis\.asyncio"):
        AsyncLimiter(backend.client(), on_failure="open")
    with pytest.raises(TypeError, match="of redis"):
        Limiter(backend.async_client(), on_failure="open")
    for module, limiter in (
        (asgi, Limiter(backend.client(), on_failure="open")),
        (wsgi, AsyncLimiter(backend.async_client(), on_failure="open")),
    ):
        with pytest.raises(TypeError, match="Limiter"):
            module.RateLimitMiddleware(None, limiter=limiter, plan="1/hour")
