"""The installed package."""

import inspect
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from redis_ratelimit import AsyncLimiter, Limiter

OURS = distribution("redis-ratelimit-client")


def test_it_has_the_licence():
    licence = Path(__file__).parents[3] / "LICENSE"
    assert OURS.read_text("licenses/LICENSE") == licence.read_text()


def test_it_can_be_installed_beside_the_redis_extra_of_limits():
    """flask-limiter[redis] needs that, and it has an upper bound on redis-py."""
    needs = map(Requirement, OURS.requires + distribution("limits").requires)
    redis = [need for need in needs if need.name == "redis"]
    assert len(redis) > 1 and all("6.4.0" in need.specifier for need in redis)
    assert not any(need.extras for need in redis), "pip would backtrack through limits' releases"


def test_the_two_limiters_have_the_same_methods():
    def methods(kind):
        public = [name for name in vars(kind) if not name.startswith("_")]
        signatures = {name: inspect.signature(getattr(kind, name)) for name in public}
        return {name.replace("aclose", "close"): s.parameters for name, s in signatures.items()}

    assert methods(Limiter) == methods(AsyncLimiter)
