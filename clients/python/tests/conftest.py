import subprocess
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from inspect import iscoroutinefunction
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal

from redis_ratelimit import AsyncLimiter, Limiter
from servers import PATIENCE, Cluster, FrozenServer, Server


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server():
    with closing(Server()) as server:
        yield server


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    source = Path(__file__).parents[3] / "tests/support/fake-clock.c"
    library = tmp_path_factory.mktemp("clock") / "clock.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def frozen(clock_library, tmp_path):
    with closing(FrozenServer(clock_library, tmp_path / "clock")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    for node in shared_cluster.nodes[:2]:
        node.admin.flushall()
    for node in shared_cluster.nodes:
        node.admin.config_set("ratelimit.policies", "")
        node.admin.config_resetstat()
    return shared_cluster


@pytest.fixture(params=["server", "cluster"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes a limiter of either kind, so that one test drives both with blocking calls."""
    with ExitStack() as stack:

        def connect(backend, on_failure="closed", client=None, timeout=PATIENCE, **options):
            options |= {"on_failure": on_failure, "timeout": timeout}
            if request.param == "sync":
                redis = stack.enter_context(backend.client(**client or {}))
                return stack.enter_context(closing(Limiter(redis, **options)))
            portal = stack.enter_context(start_blocking_portal())
            limiter = AsyncLimiter(backend.async_client(**client or {}), **options)
            stack.callback(portal.call, limiter.aclose)
            return Blocking(limiter, portal)

        yield connect


class Blocking:
    """An AsyncLimiter or an AsyncCharge, with the methods of its sync twin."""

    def __init__(self, twin, portal):
        self.twin, self.portal = twin, portal

    def __getattr__(self, name):
        found = getattr(self.twin, "aclose" if name == "close" else name)
        if not iscoroutinefunction(found):
            return found
        return lambda *args, **options: self.portal.call(partial(found, *args, **options))

    @contextmanager
    def charge(self, *args, **options):
        with self.portal.wrap_async_context_manager(self.twin.charge(*args, **options)) as charge:
            yield Blocking(charge, self.portal)
