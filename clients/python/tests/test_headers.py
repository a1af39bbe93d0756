import itertools
from functools import partial

import pytest

from redis_ratelimit import Decision, Limiter, headers
from servers import PATIENCE


@pytest.fixture(params=[False, True], ids=["brief", "verbose"])
def take(server, request):
    limiter = Limiter(server.client(), on_failure="open", timeout=PATIENCE)
    ids = itertools.count()
    take = partial(limiter.take, verbose=request.param)
    return lambda plan, cost=1, key="k": take(key, plan, cost, id=next(ids))


def test_ietf_lists_every_limit_and_shows_the_tightest(take):
    plan = "GCRA 60 1m BAN 1h, SLIDING 1000 1h OF tokens, LEASE 5 10m, FIXED 1 1d SHADOW"
    assert headers(take(plan, {"tokens": 400})) == {
        "RateLimit-Policy": '"60-in-60s";q=60;w=60, '
        '"1000-tokens-in-3600s";q=1000;w=3600;ratelimit-unit="tokens", '
        '"5-at-once";q=5;qu="concurrent-requests"',
        "RateLimit": '"1000-tokens-in-3600s";r=600;t=3600;a=600;w=3600',
    }


def test_ietf_tells_when_more_comes_and_x_ratelimit_when_all_is_back(take):
    decision = take("GCRA 10 95s", 4)
    assert headers(decision)["RateLimit"] == '"10-in-95s";r=6;t=10;a=6;w=10'
    assert headers(decision, "x-ratelimit") == {
        "X-RateLimit-Limit": "10",
        "X-RateLimit-Remaining": "6",
        "X-RateLimit-Reset": "38",
    }


@pytest.mark.parametrize("rule", ["GCRA 60 1m BURST 9", "TOKEN 9 60 1m", "LEAKY 9 60 1m"])
def test_ietf_states_a_buckets_rate_and_not_its_size(take, rule):
    assert headers(take(rule))["RateLimit-Policy"] == '"60-in-60s";q=60;w=60'


def test_ietf_numbers_stay_within_a_structured_field(take):
    policy = headers(take("FIXED unlimited 100ms"))["RateLimit-Policy"]
    assert policy.endswith(";q=999999999999999;w=1")


def test_a_refusal_gives_retry_after_unless_no_wait_helps(take):
    take("GCRA 10 10h", 10)
    fields = headers(take("GCRA 10 10h", 2))
    assert 7000 < int(fields["Retry-After"]) <= 7200
    assert fields["RateLimit"].endswith(f";a=0;w={fields['Retry-After']}")
    assert headers(take("0/hour")) == {
        "RateLimit-Policy": '"0-in-3600s";q=0;w=3600',
        "RateLimit": '"0-in-3600s";r=0;a=0',
    }


def test_of_stacked_decisions_the_longest_refusal_or_else_the_least_room_is_shown(take):
    def shown(*decisions):
        return headers(decisions, "x-ratelimit")["X-RateLimit-Limit"]

    roomy, tight = take("10/hour", key="a"), take("1000/hour", 400, key="b")
    assert shown(roomy, tight) == shown(tight, roomy) == "1000"
    take("2/hour", 2, key="soon")
    take("3/day", 3, key="late")
    soon, late = take("2/hour", key="soon"), take("3/day", key="late")
    assert shown(tight, soon, late) == shown(late, soon, tight) == "3"


def test_failures_and_shadows_show_nothing(take):
    assert headers([Decision(True, error=OSError()), take("FIXED 1 1h SHADOW")]) == {}
    assert headers(take("FIXED 1 1h OF SHADOW", {"SHADOW": 1}))


def test_an_unknown_style_is_an_error():
    with pytest.raises(ValueError, match="style"):
        headers([], "legacy")
