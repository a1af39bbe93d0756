import itertools

import pytest

from servers import RabbitMQ, Stream


@pytest.fixture
def start(tmp_path):
    """Starts a program that is killed when the test ends."""
    programs, numbers = [], itertools.count()

    def start(kind, *options, **settings):
        programs.append(kind(tmp_path / str(next(numbers)), *options, **settings))
        programs[-1].start()
        return programs[-1]

    yield start
    for program in reversed(programs):
        program.kill()
        print(program.log()[-2000:])


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    broker = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    try:
        broker.epmd.start()
        broker.start()
        yield broker
    finally:
        broker.kill()
        broker.epmd.kill()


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
