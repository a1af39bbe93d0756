"""The shared table. Its `keys` are in test_middleware.py."""

import pytest
from redis.connection import DefaultParser

from cases import every
from redis_ratelimit import SetupError, UsageError, address_key, headers
from redis_ratelimit._call import new_call
from redis_ratelimit._decision import parse
from redis_ratelimit._errors import kind_of


@every("addresses")
def test_addresses(case):
    arguments = case["address"], case.get("ipv6_prefix", 56)
    if case["key"] is None:
        with pytest.raises(ValueError):
            address_key(*arguments)
    else:
        assert address_key(*arguments) == case["key"]


@every("errors")
def test_errors(case):
    assert kind_of(DefaultParser.parse_error(case["reply"])) == case["kind"]


def on_the_wire(fields):
    """In another order than the module's, and with a field from a later release."""
    five = dict.fromkeys(["limited", "limit", "remaining", "wait_ms", "reset_ms"], 0)
    pairs = sorted({**five, **fields, "novel": 1}.items())
    return {k.encode(): v.encode() if isinstance(v, str) else v for k, v in pairs}


def reply_of(decision):
    if brief := decision.get("brief"):
        return [each.encode() if isinstance(each, str) else each for each in [*brief, "novel"]]
    limited = any(limit.get("limited") for limit in decision["limits"])
    usual = {"key": "k", "unit": None, "cost": 1, "next_ms": 0}
    limits = [on_the_wire(usual | limit) for limit in decision["limits"]]
    status = decision.get("status", "limited" if limited else "allowed")
    return on_the_wire({"limited": limited, "status": status, "granted": 0, "limits": limits})


@every("headers")
def test_headers(case):
    decisions = [parse(reply_of(each), new_call("k", "api")) for each in case["decisions"]]
    assert headers(decisions, case.get("style", "ietf")) == case["headers"]


@every("scripts")
def test_scripts(case, connect, backend):
    limiter = connect(backend, "open", cache_refusals=0)
    for step in case["steps"]:
        options = {k: v for k, v in step.items() if k not in ("call", "gives", "raises", "ms")}
        if "ms" in step:
            options["ttl"] = step["ms"] / 1000
        call = getattr(limiter, step["call"])
        if "raises" in step:
            with pytest.raises({"usage": UsageError, "setup": SetupError}[step["raises"]]):
                call(**options)
            continue
        result = call(**options)
        if isinstance(expected := step.get("gives", result), dict):
            result = {field: getattr(result, field) for field in expected}
        assert result == expected, step
