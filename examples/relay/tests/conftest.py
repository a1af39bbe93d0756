from contextlib import closing

import pytest

from programs import PortMapper, RabbitMQ, Stream


@pytest.fixture
def start():
    """Starts a program that is killed when the test ends."""
    programs = []

    def start(kind, *options, **settings):
        programs.append(kind(*options, **settings))
        return programs[-1]

    yield start
    for program in reversed(programs):
        print(program.log()[-2000:])
        program.close()


@pytest.fixture(scope="session")
def rabbitmq():
    with closing(PortMapper()) as mapper, closing(RabbitMQ(mapper.epmd_port)) as broker:
        yield broker


@pytest.fixture
def stream(start):
    return start(Stream)


@pytest.fixture(params=["rabbitmq", "stream"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(request):
    """A queue or stream of this test's own."""
    return request.node.name
