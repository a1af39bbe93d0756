"""Take, wait and the commands on an account: sync and asyncio, on a server and on a cluster."""

import math
import os
import time
from datetime import date, datetime, timedelta, timezone

import pytest

from redis_ratelimit import Limiter
from servers import PATIENCE

TOKENS = "SLIDING 1000 1h OF tokens"


def test_take_counts_down_then_refuses(connect, backend):
    limiter = connect(backend)
    assert limiter.take("k", "FIXED 3 1h", cost=2)[:5] == (True, 3, 1, 0, 3600)
    refusal = limiter.take("k", "FIXED 3 1h", cost=2)
    assert not refusal and refusal.error is None
    assert 3000 < refusal.wait <= 3600
    assert limiter.take("k", "FIXED 3 1h", cost=4).wait == math.inf
    assert limiter.take("k", "FIXED 3 1h")


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("decode", [False, True])
def test_verbose_lists_every_limit(connect, server, protocol, decode):
    limiter = connect(server, client={"protocol": protocol, "decode_responses": decode})
    decision = limiter.take("k", f"GCRA 60 1m, {TOKENS}", {"tokens": 600, None: 2}, verbose=True)
    assert decision[:5] == (True, 1000, 400, 0, 3600)
    assert decision.limits == (
        ("GCRA 60 1m", None, 2, True, 60, 58, 0, 2, 60, 1, "k", None, None),
        (TOKENS, "tokens", 600, True, 1000, 400, 0, 3600, 3600, 3600, "k", None, None),
    )


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_brief_decision_is_the_verbose_one_with_only_its_deciding_limit(
    connect, frozen, protocol
):
    limiter = connect(frozen, client={"protocol": protocol}, cache_refusals=0)
    plan = f"FIXED 4 1h SHADOW, FIXED 8 1mo BAN 1m, {TOKENS}"
    steps = [
        ("allowed", {"cost": {"tokens": 600}, "id": "job"}),
        ("repeated", {"cost": {"tokens": 600}, "id": "job"}),
        ("limited", {"cost": {"tokens": 600}}),
        ("allowed", {"cost": 0}),
        ("shadowed", {"cost": 7}),
        ("banned", {}),
    ]
    for status, options in steps:
        brief = limiter.take("brief", plan, **options)
        verbose = limiter.take("verbose", plan, verbose=True, **options)
        assert brief._replace(limits=()) == verbose._replace(limits=())
        assert (brief.status, brief.plan) == (status, plan)
        [deciding] = brief.limits
        assert deciding._replace(key="verbose") in verbose.limits


def test_a_turn_that_is_far_away_is_charged_once(connect, frozen):
    limiter = connect(frozen)

    async def sleep(seconds):
        frozen.advance(seconds)

    limiter._core.runtime.sleep = sleep
    assert all(limiter.wait("k", "1/hour, 9/week", max_wait=7200) for _ in range(2))
    assert frozen.used("k", "9/week") == 2


def test_calls_go_straight_to_their_node(connect, cluster):
    limiter = connect(cluster)
    assert all(limiter.take(f"k{n}", "1/hour") for n in range(40))
    first, second, _ = cluster.nodes
    assert first.calls() + second.calls() == 40 and first.calls() and second.calls()
    for node in cluster.nodes:
        assert "errorstat_MOVED" not in node.admin.info("errorstats")
        assert "cmdstat_command|getkeys" not in node.admin.info("commandstats")


def test_a_key_is_data(connect, server):
    limiter = connect(server, cache_refusals=0)
    keys = ["", "a COST 0", "a\r\nPING\r\n", "añn\0", "\ud800", "\ud801", b"\xff"]
    assert [limiter.take(key, "1/hour").allowed for key in keys * 2] == [True] * 7 + [False] * 7


BAD_ARGUMENTS = [
    *({"cost": cost} for cost in (-1, 1.5, 10**15 + 1, math.nan, math.inf, "1 PEEK")),
    *({"cost": cost} for cost in ({"tokens": -1}, {"a=1,b": 1})),
    *({"id": id_} for id_ in ("", "x" * 129, 1.5)),
    {"cost": {f"u{n}": 1 for n in range(33)}},
    {"cost": {f"{n:064}": 1 for n in range(16)}},
    *({"anchor": at} for at in ("31/01/2026", "2026-02-30", "2026-01-31 09:30", 15)),
    *({"keep": keep} for keep in (0, 10**6)),
    {"also": [("k", "5/day")]},
    {"also": [("other", "5/day")], "id": "a REFUND"},
    {"prefetch": -1},
    {"kep": 1},
    {"prefetch": 10, "cost": 2},
    {"prefetch": 10, "id": "a"},
]


def test_bad_arguments_raise_before_anything_is_sent(connect, server):
    limiter = connect(server, "open")
    for arguments in BAD_ARGUMENTS:
        with pytest.raises((ValueError, TypeError)):
            limiter.take("k", "1/hour", **arguments)
    assert server.calls() == 0


def test_a_cost_that_is_text_is_named_in_the_error(connect, server):
    with pytest.raises(ValueError, match=r"a cost is a whole number .* not '5'"):
        connect(server).take("k", "9/hour", {"tokens": "5"})


def test_the_limiters_options_are_checked(connect, server):
    for option, value in ("on_failure", "Open"), ("timeout", 0), ("cache_refusals", -1):
        with pytest.raises(ValueError, match=f"{option} is"):
            connect(server, **{option: value})


def test_work_with_an_id_is_charged_once(connect, server):
    limiter = connect(server)
    assert limiter.take("k", "1/hour", id="a")
    assert not limiter.take("k", "1/hour")
    assert limiter.take("k", "1/hour", id="a"), "nor does the cached refusal apply"
    assert not limiter.take("k", "1/hour", id="b")


def test_anchor_places_the_month(connect, server):
    limiter = connect(server)
    soon = datetime.now(timezone(timedelta(hours=8))) + timedelta(hours=2)
    for key, anchor in enumerate([soon, soon.isoformat(), f" {soon}\n"]):
        assert 7000 < limiter.take(key, "FIXED 5 1mo", anchor=anchor).reset <= 7200

    day = date.today() + timedelta(days=3)
    for key, anchor in ("date", day), ("text", str(day)):
        assert 86_400 < limiter.take(key, "FIXED 5 1mo", anchor=anchor).reset < 4 * 86_400


def test_a_number_is_the_same_key_or_id_as_its_text(connect, server):
    limiter = connect(server)
    assert limiter.take(42, "1/hour", id=7) and limiter.take("42", "1/hour", id="7")
    assert not limiter.take("42", "1/hour")


def test_wait_sleeps_until_its_turn_or_refuses_at_once(connect, backend):
    limiter = connect(backend)
    start = time.monotonic()
    assert all(limiter.wait("k", "SLIDING 1 200ms", max_wait=5) for _ in range(3))
    assert time.monotonic() - start >= 0.4

    assert limiter.wait("slow", "1/hour", max_wait=5)
    assert not limiter.wait("slow", "1/hour", max_wait=5)


@pytest.mark.parametrize(
    ("ban", "status", "sleeps"),
    [("5s", "allowed", [10, 10]), ("25s", "allowed", [10] + [1] * 15), ("1d", "banned", [10])],
)
def test_a_sleeper_sits_out_a_ban_or_is_refused(connect, frozen, ban, status, sleeps):
    """A ban cancels the turn, whose unit stays spent. So after a short one it books anew."""
    limiter, slept = connect(frozen), []

    async def sleep(seconds):
        if not slept:
            frozen.run("RL.BAN", "k", ban)
        slept.append(seconds)
        frozen.advance(seconds)

    limiter._core.runtime.sleep = sleep
    assert limiter.take("k", "1/10s")
    assert limiter.wait("k", "1/10s", max_wait=3600).status == status
    assert slept == sleeps


def test_a_sleeper_goes_when_its_ban_is_lifted(connect, frozen):
    limiter, slept = connect(frozen), []

    async def sleep(seconds):
        slept.append(seconds)
        frozen.advance(seconds)
        if len(slept) == 3:
            frozen.run("RL.UNBAN", "k")

    limiter._core.runtime.sleep = sleep
    limiter.ban("k", 600)
    assert limiter.wait("k", "9/hour", max_wait=3600).remaining == 8
    assert slept == [1, 1, 1]


def test_a_plain_take_keeps_its_key_no_longer_than_its_plan(connect, frozen):
    limiter = connect(frozen)
    for verbose in True, False:
        assert limiter.take(verbose, "10/second", verbose=verbose)
        assert limiter.inspect(verbose).ttl <= 1


def test_a_decision_shows_credit_and_warnings(connect, server):
    limiter = connect(server)
    limiter.grant("k", "order", 5)
    [limit] = limiter.take("k", "FIXED 10 1d CREDIT WARN 80%", 9, verbose=True).limits
    assert (limit.credit, limit.warned) == (5, 80)


@pytest.mark.parametrize("protocol", [2, 3])
def test_inspect(connect, frozen, protocol):
    limiter = connect(frozen, client={"protocol": protocol})
    limiter.assign("k", "api", "FIXED 9 1h OF tokens", ttl=60)
    limiter.grant("k", "order", {"tokens": 5})
    limiter.take("k", "api", {"tokens": 2})
    assert limiter.ban("k", 30) == 30
    account = limiter.inspect("k")
    assert (account.ttl, account.ban) == (math.inf, 30)
    assert account.meters == (("fixed", "1h", "tokens", False, 9, 2, 3600, 0, 0),)
    assert account.assignments == (("api", "FIXED 9 1h OF tokens", None, 60),)
    assert account.grants == (("order", "tokens", 5, 5, math.inf),)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_has_its_own_connections(server):
    limiter = Limiter(server.client(), on_failure="closed", timeout=PATIENCE)
    assert limiter.take("k", "9/hour")
    before = server.connections()
    if not (child := os.fork()):
        try:
            limiter.take("k", "9/hour")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert limiter.take("k", "9/hour").remaining == 6
    assert server.connections() == before + 1
