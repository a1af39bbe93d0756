"""The storage for `limits`, alone and under Flask-Limiter and slowapi."""

import time
from contextlib import closing
from functools import partial

import flask
import flask_limiter
import limits
import pytest
import redis
import slowapi
from limits.errors import StorageError
from limits.strategies import STRATEGIES, SlidingWindowCounterRateLimiter
from starlette.applications import Starlette
from starlette.responses import Response

import redis_ratelimit.limits  # noqa: F401
from servers import HOST, PATIENCE, BareServer, Cluster, Sentinel, wait_until
from web import get, serving, serving_wsgi

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def storage_from_string(uri, **options):
    return limits.storage.storage_from_string(uri, **{"socket_timeout": PATIENCE} | options)


def uri(backend):
    scheme = "ratelimit+redis+cluster" if isinstance(backend, Cluster) else "ratelimit+redis"
    return f"{scheme}://{HOST}:{backend.nodes[0].port}"


@every_strategy
def test_hit_test_and_clear(backend, strategy):
    limiter, item = STRATEGIES[strategy](storage_from_string(uri(backend))), limits.parse("5/year")
    assert not limiter.hit(item, "a/b", cost=6)
    assert limiter.hit(item, "a/b", cost=3)
    assert [limiter.test(item, "a/b", cost=cost) for cost in (2, 3)] == [True, False]
    assert [limiter.hit(item, "a/b") for _ in range(3)] == [True, True, False]
    assert [limiter.get_window_stats(item, who).remaining for who in ("a/b", "c")] == [0, 5]
    limiter.clear(item, "a/b")
    assert limiter.hit(item, "a/b", cost=5)
    assert not limiter.hit(limits.parse("0/second"), "a/b")


@every_strategy
def test_reset_time_is_when_the_next_hit_passes_and_refusals_are_ranked(server, strategy):
    limiter, item = STRATEGIES[strategy](storage_from_string(uri(server))), limits.parse("2/year")
    assert [limiter.hit(item, "ann") for _ in range(3)] == [True, True, False]
    [[key, refusals]] = server.run("RL.TOP")
    assert (key, refusals) == ("RATELIMIT:LIMITER/ann/2/1/year", 1)

    now, year = time.time(), item.get_expiry()
    waits = {"gcra": year / 2, "sliding-window-counter": year - now % year + year / 2}
    reset_time = limiter.get_window_stats(item, "ann").reset_time
    assert reset_time - now == pytest.approx(waits.get(strategy, year), abs=60)


def test_the_stock_sliding_counter_works_too(server):
    limiter = SlidingWindowCounterRateLimiter(storage_from_string(uri(server)))
    item = limits.parse("1/year")
    assert limiter.hit(item)
    reset_time, remaining = limiter.get_window_stats(item)
    assert (reset_time - time.time(), remaining) == (pytest.approx(item.get_expiry(), abs=60), 0)


@every_strategy
def test_strategies_still_work_on_the_fallback_in_memory(strategy):
    limiter, item = STRATEGIES[strategy](storage_from_string("memory://")), limits.parse("1/year")
    assert [limiter.hit(item), limiter.test(item), limiter.hit(item)] == [True, False, False]


def test_reset_deletes_only_its_own_keys(backend):
    ours, other = (storage_from_string(uri(backend), key_prefix=prefix) for prefix in "*x")
    keys = [limits.parse("5/hour").key_for(who) for who in "abcdef"]
    assert [storage.incr(key, 3600) for storage in (ours, other) for key in keys] == [1] * 12
    assert ours.reset() == 6
    assert (ours.get(keys[0]), other.get(keys[0])) == (0, 1)


def test_a_unix_socket_or_a_client_will_do_and_errors_can_be_wrapped(server):
    path = f"ratelimit+redis+unix://{server.directory}/socket"
    storage = storage_from_string(path, wrap_exceptions=True)
    assert storage.check()
    assert storage_from_string(
        "ratelimit+redis://", redis=server.client(socket_timeout=PATIENCE)
    ).check()
    server.kill()
    assert not storage.check()
    for strategy in STRATEGIES.values():
        for method in strategy(storage).hit, strategy(storage).get_window_stats:
            with pytest.raises(StorageError):
                method(limits.parse("1/hour"))


def test_the_uris_and_options_of_the_stock_storage(server, cluster):
    pool = redis.ConnectionPool(host=HOST, port=server.port, db=2, socket_timeout=PATIENCE)
    nodes = ",".join(f"{HOST}:{node.port}" for node in cluster.nodes)
    for storage in (
        storage_from_string(f"{uri(server)}/1"),
        storage_from_string("ratelimit+redis://", connection_pool=pool),
        storage_from_string(f"ratelimit+valkey://{HOST}:{server.port}/3"),
        storage_from_string(f"ratelimit+redis+cluster://{nodes}"),
    ):
        assert STRATEGIES["gcra"](storage).hit(limits.parse("1/hour"))
    assert server.admin.info("keyspace").keys() == {"db1", "db2", "db3"}


def test_sentinel_and_its_failover():
    with closing(Sentinel()) as service:
        start, item = f"ratelimit+redis+sentinel://{HOST}:{service.sentinel.port}", "2/hour"
        first = storage_from_string(f"{start}/main")
        second = storage_from_string(start, service_name="main", use_replicas=False)
        hits = [partial(STRATEGIES["gcra"](s).hit, limits.parse(item)) for s in (first, second)]
        assert hits[0]()
        wait_until(service.nodes[1].admin.dbsize)
        service.fail_over()
        service.nodes[0].kill()
        assert [hit() for hit in hits] == [True, False]


def test_a_mistake_refuses_since_a_framework_may_swallow_errors(server, caplog):
    item = limits.parse("5/hour")
    assert not STRATEGIES["gcra"](storage_from_string(uri(server))).hit(item, cost=-1)
    with closing(BareServer()) as bare:
        assert not STRATEGIES["gcra"](storage_from_string(uri(bare))).hit(item)
    assert "unknown command" in caplog.text


def test_a_bad_key_does_not_send_the_framework_to_its_fallback(server):
    app = flask.Flask(__name__)
    limiter = flask_limiter.Limiter(
        lambda: flask.request.args["user"],
        app=app,
        storage_uri=uri(server),
        storage_options={"socket_timeout": PATIENCE},
        headers_enabled=True,
        in_memory_fallback_enabled=True,
    )
    app.route("/")(limiter.limit("1/hour")(lambda: "hello"))
    users = "ann", "x" * 100_000, "ann"
    statuses = [app.test_client().get(f"/?user={user}").status_code for user in users]
    assert statuses == [200, 429, 429]


@every_strategy
@pytest.mark.parametrize(("estimate", "cost", "served"), [(1, 7, 2), (0, 7, 2), (0, 5, 3)])
def test_deduct_when_with_a_cost_known_afterwards(server, strategy, estimate, cost, served):
    app = flask.Flask(__name__)
    options = {"storage_uri": uri(server), "storage_options": {"socket_timeout": PATIENCE}}
    limiter = flask_limiter.Limiter(lambda: "ann", app=app, strategy=strategy, **options)

    @app.route("/")
    @limiter.limit(
        "10/year",
        cost=lambda: flask.g.get("cost", estimate),
        deduct_when=lambda response: response.status_code == 200,
    )
    def view():
        flask.g.cost = cost
        return "hello"

    statuses = [app.test_client().get("/").status_code for _ in range(served + 2)]
    assert statuses == [200] * served + [429] * 2


def under_flask(**options):
    app = flask.Flask(__name__)
    limiter = flask_limiter.Limiter(lambda: "ann", app=app, **options)
    app.route("/")(limiter.limit("2/hour")(lambda: "hello"))
    return serving_wsgi(app)


def under_slowapi(**options):
    app = Starlette()
    app.state.limiter = slowapi.Limiter(lambda: "ann", **options)
    app.add_exception_handler(429, slowapi._rate_limit_exceeded_handler)
    app.add_route("/", app.state.limiter.limit("2/hour")(lambda request: Response("hello")))
    return serving(app)


@pytest.mark.parametrize("framework", [under_flask, under_slowapi])
@pytest.mark.parametrize(("strategy", "wait"), [("gcra", 1800), ("fixed-window", 3600)])
def test_frameworks_refuse_with_the_true_retry_after(backend, framework, strategy, wait):
    options = {"storage_uri": uri(backend), "storage_options": {"socket_timeout": PATIENCE}}
    with framework(strategy=strategy, headers_enabled=True, **options) as port:
        responses = [get(port) for _ in range(3)]
    assert [response.status for response in responses] == [200, 200, 429]
    assert wait - 60 < int(responses[2].headers["Retry-After"]) <= wait + 1


@pytest.mark.parametrize("framework", [under_flask, under_slowapi])
@pytest.mark.parametrize("outage", ["stopped", "stalled"])
def test_an_outage_leaves_the_choice_to_the_framework(server, framework, outage):
    options = {"storage_uri": uri(server), "storage_options": {"socket_timeout": 0.2}}
    with (
        framework(strategy="gcra", **options) as strict,
        framework(strategy="gcra", in_memory_fallback_enabled=True, **options) as lenient,
        getattr(server, outage)(),
    ):
        assert get(strict).status == 500
        assert [get(lenient).status for _ in range(3)] == [200, 200, 429]
