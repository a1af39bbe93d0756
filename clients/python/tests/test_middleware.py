"""The ASGI middleware under uvicorn, and the WSGI one around Flask."""

import asyncio
import threading
from contextlib import closing
from wsgiref.validate import validator

import flask
import pytest
import werkzeug.test
from starlette.requests import Request
from starlette.responses import Response

from cases import every
from redis_ratelimit import AsyncLimiter, Limiter, Rule, _web, asgi, wsgi
from servers import HOST, PATIENCE, wait_until
from web import begin, finish, get, serving, serving_wsgi

LEASE, TOKENS = "LEASE 1 1h", "FIXED 1000 1h OF tokens"
CANCEL = object()
PREFLIGHT = {"Origin": "https://example.com", "Access-Control-Request-Method": "PUT"}


def asgi_site(backend, layers, handler, **settings):
    async def app(scope, receive, send):
        if (cost := await asyncio.to_thread(handler, scope["path"])) is not None:
            await (asgi.cancel(scope) if cost is CANCEL else asgi.settle(scope, cost))
        await Response(await Request(scope, receive).body())(scope, receive, send)

    limiter = AsyncLimiter(backend.async_client(), **settings)
    for options in reversed(layers):
        app = asgi.RateLimitMiddleware(app, limiter=limiter, **options)
    return serving(app)


def wsgi_site(backend, layers, handler, **settings):
    app = flask.Flask(__name__)

    @app.route("/", methods=["GET", "POST"])
    @app.route("/<_>", methods=["GET", "POST"])
    def view(_=None):
        if (cost := handler(flask.request.path)) is not None:
            environ = flask.request.environ
            wsgi.cancel(environ) if cost is CANCEL else wsgi.settle(environ, cost)
        return flask.request.get_data()

    limiter = Limiter(backend.client(), **settings)
    for options in reversed(layers):
        app.wsgi_app = wsgi.RateLimitMiddleware(app.wsgi_app, limiter=limiter, **options)
    return serving_wsgi(app)


@pytest.fixture(params=[asgi_site, wsgi_site], ids=["asgi", "wsgi"])
def site(request):
    """Serves an echo behind a middleware for each layer of options, outermost first.

    `handler` is given the path, and returns a cost to settle, CANCEL or None.
    """

    def site(backend, *layers, handler=lambda _: None, on_failure="closed", timeout=PATIENCE):
        settings = {"on_failure": on_failure, "timeout": timeout, "cache_refusals": 0}
        return request.param(backend, layers, handler, **settings)

    return site


only_asgi = pytest.mark.parametrize("site", [asgi_site], ids=["asgi"], indirect=True)


def path(request):
    return request.get("path") or request["PATH_INFO"]


def statuses(port, *paths):
    return [get(port, each).status for each in paths]


def test_it_counts_by_address_then_refuses(site, backend):
    with site(backend, {"plan": "api: FIXED 2 1h"}) as port:
        first, _, third = (get(port, body=b"hello") for _ in range(3))
    assert (first.status, first.body) == (200, b"hello")
    assert first.headers["RateLimit"] == '"2-in-3600s";r=1;t=3600;a=1;w=3600'
    assert (third.status, third.body) == (429, b"Too Many Requests")
    assert 3000 < int(third.headers["Retry-After"]) <= 3600
    assert backend.used(f"ratelimit:api:{HOST}", "FIXED 2 1h") == 2


@every("keys")
def test_keys(case, site, server):
    options = {"key": lambda _: "K", **case["options"]}
    server.admin.config_set("ratelimit.policies", "pro: 9/hour")
    request = {"method": "OPTIONS", "headers": PREFLIGHT} if case.get("preflight") else {}
    with site(server, options) as port, server.admin.monitor() as monitor:
        assert get(port, **request).status == 200
        sent = next(each["command"] for each in monitor.listen() if "RL.TAKE" in each["command"])
    assert sent == f"RL.TAKE {case['key']} {case['plan']} BRIEF"


def test_pages_do_not_use_up_the_limit_of_the_login(site, server):
    def login_address(request):
        return HOST if path(request) == "/login" else None

    with site(server, {"plan": "100/hour"}, {"plan": "5/hour", "key": login_address}) as port:
        assert statuses(port, *["/"] * 5, *["/login"] * 6) == [200] * 10 + [429]


def test_a_caller_cannot_name_a_key_of_the_application(site, server):
    server.admin.lpush("/jobs", "job")
    with site(server, {"plan": "1/hour", "key": path}, on_failure="open") as port:
        assert statuses(port, "/jobs", "/jobs", "/mail") == [200, 429, 200]
    assert server.admin.lpush("/mail", "letter") == 1


def test_a_request_leaves_no_receipt(site, frozen):
    with site(frozen, {"plan": "10/second", "prefix": ""}) as port:
        get(port)
    assert 0 < frozen.admin.pttl(HOST) <= 1000


def test_an_assignment_reaches_a_named_middleware_even_with_a_lease(site, server):
    key = f"ratelimit:api:{HOST}"
    with site(server, {"plan": "1/hour", "name": "api"}, on_failure="open") as port:
        assert statuses(port, "/", "/") == [200, 429]
        server.run("RL.ASSIGN", key, "api", "3/hour, LEASE 9 1h")
        assert statuses(port, "/", "/", "/") == [200, 200, 429]
        wait_until(lambda: server.used(key, "LEASE 9 1h") == 0)


@pytest.mark.parametrize(("tier", "limit"), [("pro", 2), ("pro: 1/hour", 2), ("new: 1/hour", 1)])
def test_an_assignment_comes_before_the_tier(site, server, tier, limit):
    server.admin.config_set("ratelimit.policies", "pro: 2/hour")
    server.run("RL.ASSIGN", "ratelimit:api:/deal", "api", "7/hour")
    with site(server, {"plan": lambda _: tier, "name": "api", "key": path}) as port:
        deal, other = (get(port, each).headers["RateLimit-Policy"] for each in ("/deal", "/other"))
    assert deal == '"7-in-3600s";q=7;w=3600'
    assert other == f'"{limit}-in-3600s";q={limit};w=3600'


def test_the_headers_follow_each_keys_assignment(site, frozen):
    frozen.run("RL.ASSIGN", "ratelimit:api:/pro", "api", "50/second, 9/month")
    with site(frozen, {"plan": "api: 1/hour", "key": path}) as port:
        pro, free = get(port, "/pro").headers, get(port, "/free").headers
    assert pro["RateLimit-Policy"] == '"50-in-1s";q=50;w=1, "9-in-1mo";q=9;w=2592000'
    assert pro["RateLimit"] == '"9-in-1mo";r=8;t=1440000;a=8;w=1440000'
    assert free["RateLimit-Policy"] == '"1-in-3600s";q=1;w=3600'


def test_one_keys_lease_does_not_give_the_others_receipts(site, server):
    server.run("RL.ASSIGN", "/pro", "api", "LEASE 9 1h")
    with site(server, {"plan": "api: 9/hour", "key": path, "prefix": ""}) as port:
        assert statuses(port, "/pro", "/next", *["/pro", "/free"] * 3) == [200] * 8
    assert server.receipts("/free") == 0
    assert server.admin.info("ratelimit")["ratelimit_errors"] == 1


def test_a_plans_lease_is_learnt_once_for_all_keys(site, server):
    with site(server, {"plan": LEASE, "key": path}) as port:
        assert statuses(port, "/a", "/b", "/c") == [200] * 3
    assert server.admin.info("ratelimit")["ratelimit_errors"] == 1


@pytest.mark.parametrize("plan", ["3/minuet", "missing"])
def test_a_mistake_is_a_500_even_when_failing_open(site, server, plan):
    with site(server, {"plan": plan}, on_failure="open") as port:
        assert statuses(port, "/", "/") == [500, 500]


@pytest.mark.parametrize(
    "options",
    [
        {"name": "log in"},
        {"style": "draft"},
        {"max_wait": -1},
        {"max_wait": 1, "also": [Rule("1/hour", path)]},
        {"maxwait": 1},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_bad_option_raises_at_once(site, server, options):
    with pytest.raises((ValueError, TypeError)):
        site(server, {"plan": "1/hour", **options})


@only_asgi
@pytest.mark.parametrize("limit", [0, 10])
def test_a_crowd_gets_exactly_the_limit_even_when_failing_open(site, backend, limit):
    with site(backend, {"plan": f"{limit}/hour"}, on_failure="open", timeout=5) as port:
        crowd = [begin(port) for _ in range(300)]
        seen = sorted(finish(visitor).status for visitor in crowd)
    assert seen == [200] * limit + [429] * (300 - limit)


def test_key_plan_cost_and_anchor_can_follow_the_request(site, frozen):
    options = {
        "plan": lambda _: "month: FIXED 10 1mo",
        "key": lambda request: None if path(request) == "/health" else path(request),
        "cost": lambda request: len(path(request)),
        "anchor": lambda _: "2026-01-15T09:00:00Z",
    }
    with site(frozen, options) as port:
        assert get(port, "/sixes").status == 200
        assert get(port, "/sixes").headers["Retry-After"] == "3600"
        assert "RateLimit" not in get(port, "/health").headers
    assert frozen.admin.keys() == ["ratelimit:month:/sixes"]


@pytest.mark.parametrize("plans", [("1/hour", "5/day"), ("5/day", "1/hour")])
def test_stacked_middlewares_show_the_tightest_once(site, server, plans):
    with site(server, {"plan": plans[0], "style": "x-ratelimit"}, {"plan": plans[1]}) as port:
        for status in 200, 429:
            response = get(port)
            assert response.status == status
            assert response.headers.get_all("X-RateLimit-Limit") == ["1"]


@pytest.mark.parametrize("lease", ["", ", LEASE 9 1h"])
def test_several_keys_are_charged_together_or_not_at_all(site, backend, lease):
    organisation = Rule("2/hour", lambda _: "{a}", name="org")
    options = {"plan": f"user: 5/hour{lease}", "key": lambda _: "{b}", "also": [organisation]}
    with site(backend, options) as port:
        assert statuses(port, *["/"] * 4) == [200, 200, 429, 429]
        wait_until(lambda: backend.used("ratelimit:user:{b}", "LEASE 9 1h") == 0)
    assert backend.used("ratelimit:user:{b}", "5/hour") == 2


@pytest.mark.parametrize(("settles", "status", "used"), [(True, 200, 120), (False, 500, 800)])
def test_the_handler_can_settle(site, server, settles, status, used):
    options = {"plan": TOKENS, "cost": {"tokens": 800}, "settles": settles, "prefix": ""}
    with site(server, options, handler=lambda _: {"tokens": 120}) as port:
        assert get(port).status == status
    assert server.used(HOST, TOKENS) == used


@pytest.mark.parametrize(("settles", "status", "used"), [(True, 200, 0), (False, 500, 800)])
def test_the_handler_can_cancel(site, server, settles, status, used):
    options = {"plan": TOKENS, "cost": {"tokens": 800}, "settles": settles, "prefix": ""}
    with site(server, options, handler=lambda _: CANCEL) as port:
        assert get(port).status == status
    assert server.used(HOST, TOKENS) == used


@pytest.mark.parametrize(("forwarded", "count"), [("192.0.2.1", 1), (f"192.0.2.1, {HOST}", 0)])
def test_it_warns_once_of_a_proxy_that_is_not_trusted(site, server, caplog, forwarded, count):
    _web._warn_of_proxy.cache_clear()
    with site(server, {"plan": "9/hour"}) as port:
        for _ in range(2):
            get(port, headers={"X-Forwarded-For": forwarded})
    assert caplog.text.count("X-Forwarded-For") == count


@pytest.mark.parametrize("outage", ["stopped", "stalled"])
@pytest.mark.parametrize(("on_failure", "status"), [("open", 200), ("closed", 503)])
def test_it_outlives_an_outage(site, server, outage, on_failure, status):
    with site(server, {"plan": "0/hour"}, on_failure=on_failure, timeout=0.1) as port:
        with getattr(server, outage)():
            for _ in range(2):
                response = get(port)
                assert (response.status, response.headers["RateLimit"]) == (status, None)
        wait_until(lambda: get(port).status == 429)


def test_a_lease_is_held_until_the_handler_ends_though_its_client_has_left(site, server):
    may_end = threading.Event()

    def failing(_):
        may_end.wait(PATIENCE)
        raise ZeroDivisionError

    with site(server, {"plan": LEASE, "prefix": ""}, handler=failing) as port:
        leaving = begin(port)
        wait_until(lambda: server.used(HOST, LEASE) == 1)
        leaving.close()
        refused = get(port)
        may_end.set()
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        wait_until(lambda: server.used(HOST, LEASE) == 0)


def test_a_request_can_wait_for_a_place(site, server):
    may_end = threading.Event()
    options = {"plan": LEASE, "max_wait": PATIENCE}
    with site(server, options, handler=lambda _: may_end.wait(PATIENCE) and None) as port:
        both = [begin(port, body=b"hello") for _ in range(2)]
        wait_until(server.waiting)
        may_end.set()
        assert [finish(each).body for each in both] == [b"hello"] * 2


@only_asgi
@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_request_that_waits_keeps_its_body(site, server, size):
    body = b"0123456789" * (size // 10)
    with site(server, {"plan": "SLIDING 1 500ms", "max_wait": PATIENCE}) as port:
        assert [get(port, body=body).body == body for _ in range(2)] == [True, True]


@only_asgi
def test_a_request_whose_client_left_is_not_run_and_gives_its_turn_back(site, server):
    plan, ran = "LEAKY 5 1 1h", []
    with site(server, {"plan": plan, "prefix": ""}, handler=ran.append) as port:
        get(port, "/first")
        leaving = begin(port, "/second", b"body")
        wait_until(lambda: server.used(HOST, plan) == 2)
        leaving.close()
        wait_until(lambda: server.used(HOST, plan) == 1)
    assert ran == ["/first"]


def test_a_wsgi_stream_holds_its_lease_until_it_is_closed(server):
    def stream(_, start_response):
        start_response("200 OK", [("Content-Type", "text/plain")])
        yield from (b"one", b"two")

    limiter = Limiter(server.client(), on_failure="closed", timeout=PATIENCE)
    app = wsgi.RateLimitMiddleware(
        validator(stream), limiter=limiter, plan=LEASE, key=path, prefix=""
    )
    with closing(werkzeug.test.Client(validator(app)).get("/k")) as response:
        assert next(response.response) == b"one"
        assert server.used("/k", LEASE) == 1
    assert server.used("/k", LEASE) == 0
