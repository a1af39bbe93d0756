import asyncio
import re
from contextlib import closing

import pytest

from redis_ratelimit import PolicyError, _policies, set_policies
from servers import PATIENCE, Cluster, Sentinel


@pytest.fixture(params=["sync", "async"])
def set_on(request):
    def blocking(backend, text, **options):
        with backend.client(**options) as client:
            return set_policies(client, text, timeout=PATIENCE)

    async def awaiting(backend, text, **options):
        async with backend.async_client(**options) as client:
            return await set_policies(client, text, timeout=PATIENCE)

    return blocking if request.param == "sync" else lambda *a, **k: asyncio.run(awaiting(*a, **k))


def policies(nodes):
    return {node.admin.config_get("ratelimit.policies")["ratelimit.policies"] for node in nodes}


def test_every_node_gets_them_and_bad_text_changes_none(set_on, backend):
    digest = set_on(backend, "free: 10/minute")
    assert re.fullmatch("[0-9a-f]{16}", digest)
    assert set_on(backend, "free: 20/minute") != digest
    with pytest.raises(PolicyError, match="NOPE"):
        set_on(backend, "free: NOPE 1 1s")
    assert policies(backend.nodes) == {"free: 20/minute"}


def test_a_node_with_no_slots_gets_them_and_one_that_is_down_is_named(set_on):
    with closing(Cluster()) as cluster:
        *primaries, replica = cluster.nodes
        assert set_on(cluster, "a: 1/hour")
        assert policies(cluster.nodes) == {"a: 1/hour"}

        replica.kill()
        with pytest.raises(PolicyError) as failed:
            set_on(cluster, "a: 2/hour")
        errors = [node for node, got in failed.value.nodes.items() if isinstance(got, Exception)]
        assert errors == [f"127.0.0.1:{replica.port}"]
        assert policies(primaries) == {"a: 2/hour"}


def test_sentinels_primary_and_replicas_get_them(set_on):
    with closing(Sentinel()) as service:
        assert set_on(service, "a: 1/hour")
        assert policies(service.nodes) == {"a: 1/hour"}


def test_digests_that_differ_are_an_error(set_on, cluster, monkeypatch):
    """As when two deploys overlap."""
    set_on_node, texts = _policies._set, iter(["a: 1/hour", "other: 1/hour", "a: 1/hour"])
    monkeypatch.setattr(_policies, "_set", lambda node, _: set_on_node(node, next(texts)))
    with pytest.raises(PolicyError) as failed:
        set_on(cluster, "a: 1/hour")
    assert len(set(failed.value.nodes.values())) == 2
