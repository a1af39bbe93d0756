"""The runtime for threads."""

import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

import redis
from redis import exceptions

from ._errors import LOST, NotSent, Unresponsive, not_sent
from ._runtime import Dial, T, Words

MAX_CONNECTIONS = 32


def run(job: Coroutine[Any, Any, T]) -> T:
    try:
        job.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a coroutine waited for something other than its runtime")


class Pool:
    """Connections to one node. Waiting for one is no failure, unless the node fails meanwhile."""

    def __init__(self, dial: Dial, timeout: float) -> None:
        self._dial = dial.but(socket_timeout=timeout, socket_connect_timeout=timeout)
        self._timeout = timeout
        self._last_failure: NotSent | None = None
        self._start_empty()

    def _start_empty(self) -> None:
        self._idle: list[Any] = []
        self._permits = threading.Semaphore(MAX_CONNECTIONS)
        self._connecting = threading.Lock()
        self._pid = os.getpid()

    async def send(self, *commands: Words, hold: float = 0) -> Any:
        if self._pid != os.getpid():  # A fork must not share its parent's sockets.
            self._start_empty()
        earlier_failure = self._last_failure
        if hold:
            connection = self._get_connection(earlier_failure)
            try:
                return self._exchange(connection, commands, hold)
            finally:
                connection.disconnect()

        with self._permits:
            connection = self._get_connection(earlier_failure)
            try:
                return self._send_on(connection, commands)
            except exceptions.TimeoutError:
                self._last_failure = Unresponsive(f"no reply in {self._timeout} s")
                raise

    def _get_connection(self, earlier_failure: NotSent | None) -> Any:
        self._raise_if_failed_since(earlier_failure)
        if connection := _pop_live(self._idle):
            return connection
        # One at a time: a burst of TLS handshakes would time out, and look like an outage.
        with self._connecting:
            self._raise_if_failed_since(earlier_failure)
            return _pop_live(self._idle) or self._connect()

    def _raise_if_failed_since(self, earlier_failure: NotSent | None) -> None:
        if (failure := self._last_failure) and failure is not earlier_failure:
            raise type(failure)(str(failure))

    def _connect(self) -> Any:
        connection = self._dial.new_connection()
        try:
            connection.connect()
        except exceptions.RedisError as error:
            if isinstance(failure := not_sent(error), NotSent):
                self._last_failure = failure
            raise failure from None
        return connection

    def _send_on(self, connection: Any, commands: tuple[Words, ...]) -> Any:
        is_sound = False
        try:
            reply = self._exchange(connection, commands, hold=0)
            is_sound = True
            return reply
        except exceptions.ResponseError as error:
            # After READONLY, the host's name may lead to a new primary.
            is_sound = not isinstance(error, exceptions.ReadOnlyError)
            raise
        finally:
            self._idle.append(connection) if is_sound else connection.disconnect()

    def _exchange(self, connection: Any, commands: tuple[Words, ...], hold: float) -> Any:
        for words in commands:
            connection.send_packed_command(connection.pack_command(*words), check_health=False)
        if hold and not connection.can_read(hold + self._timeout):
            raise exceptions.TimeoutError(f"no reply in {hold + self._timeout} s")
        for _ in commands[1:]:
            with suppress(exceptions.ResponseError):
                connection.read_response()
        return connection.read_response()

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.disconnect()


def _pop_live(idle: list[Any]) -> Any:
    """A command gets one try, so it must not go to a connection that the server has closed."""
    while True:
        try:
            connection = idle.pop()
        except IndexError:
            return None
        try:
            if not connection.can_read():
                return connection
        except LOST:
            pass
        connection.disconnect()


class ThreadGate:
    def __init__(self, places: int) -> None:
        self._semaphore = threading.Semaphore(places)

    async def acquire(self, timeout: float | None = None) -> bool:
        return self._semaphore.acquire(timeout=timeout)

    def release(self) -> None:
        self._semaphore.release()


class Threads:
    client_module: Any = redis

    def node(self, dial: Dial, timeout: float) -> Pool:
        return Pool(dial, timeout)

    def gate(self, places: int) -> ThreadGate:
        return ThreadGate(places)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    def spawn(self, job: Coroutine[Any, Any, None]) -> Callable[[], bool]:
        thread = threading.Thread(target=run, args=[job], name="redis_ratelimit", daemon=True)
        thread.start()
        return thread.is_alive

    def shield(self, job: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return job
