"""The runtime for asyncio.

A plain timeout around each call would also count the wait for a connection and for a busy event
loop. So a burst, which is when a limit matters, would make it fail open. Here calls queue instead,
and one task sends them in pipelines. Only a pipeline that Redis leaves unanswered is a failure.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import redis.asyncio
from redis import exceptions

from ._errors import LOST, Unresponsive, not_sent
from ._runtime import Dial, T, Words

MAX_PIPELINE = 256

# A timeout passes in steps, and the event loop turns several times in each. So a handler that
# blocks the loop uses up one step at most, and a slow loop has enough turns to connect and read.
STEPS = 10
TURNS_PER_STEP = 20


class Entry(NamedTuple):
    commands: tuple[Words, ...]
    reply: asyncio.Future[Any]

    def answer(self, reply: Any) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class Line:
    """One connection to a node, and the calls that wait for it."""

    def __init__(self, dial: Dial, timeout: float) -> None:
        self._dial = dial.but(socket_timeout=None, socket_connect_timeout=None)
        self._timeout = timeout
        self._loop: asyncio.AbstractEventLoop | None = None

    def _start_empty(self) -> None:
        self._connection: Any = None
        self._queue: deque[Entry] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def send(self, *commands: Words, hold: float = 0) -> Any:
        if hold:  # In a task of its own, since a timeout cancels the task.
            reply = await asyncio.create_task(self._send_alone(commands, hold))
        else:
            reply = await self._enqueue(commands)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def _send_alone(self, commands: Sequence[Words], hold: float) -> Any:
        connection = self._dial.new_connection()
        try:
            return (await self._exchange(connection, commands, hold))[-1]
        finally:
            await connection.disconnect(nowait=True)

    def _enqueue(self, commands: tuple[Words, ...]) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:  # A limiter can outlive its loop, but a connection cannot.
            self._loop = loop
            self._start_empty()
        self._queue.append(entry := Entry(commands, loop.create_future()))
        if self._sender is None or self._sender.done():
            self._sender = loop.create_task(self._drain())
            self._sender.add_done_callback(self._on_sender_done)
        return entry.reply

    async def _drain(self) -> None:
        while self._queue:
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_PIPELINE))]
            failure: Exception = exceptions.ConnectionError("the event loop is shutting down")
            try:
                await self._send_batch(batch)
            except Exception as error:
                failure = error
                if isinstance(error, exceptions.TimeoutError):
                    self._fail_queue(Unresponsive(str(error)))
            finally:
                for entry in batch:
                    entry.answer(failure)

    async def _send_batch(self, batch: list[Entry]) -> None:
        commands = [words for entry in batch for words in entry.commands]
        # Put back only after a whole exchange, so that no late reply is taken for another's.
        connection, self._connection = self._connection, None
        connection = connection or self._dial.new_connection()
        try:
            replies = await self._exchange(connection, commands)
            # After READONLY, the host's name may lead to a new primary.
            if not any(isinstance(reply, exceptions.ReadOnlyError) for reply in replies):
                self._connection = connection
        finally:
            if not self._connection:
                await connection.disconnect(nowait=True)
        end = 0
        for entry in batch:
            end += len(entry.commands)
            entry.answer(replies[end - 1])

    async def _exchange(
        self, connection: Any, commands: Sequence[Words], hold: float = 0
    ) -> list[Any]:
        if not await _is_ready(connection):
            await connection.disconnect(nowait=True)
            try:
                with _Timeout(self._timeout):
                    await connection.connect()
            except exceptions.RedisError as error:
                raise not_sent(error) from None
        replies = []
        with _Timeout(self._timeout + hold):
            await connection.send_packed_command(connection.pack_commands(commands), False)
            for _ in commands:
                try:
                    replies.append(await connection.read_response())
                except exceptions.ResponseError as error:
                    replies.append(error)
        return replies

    def _on_sender_done(self, sender: asyncio.Task[None]) -> None:
        if sender.cancelled() and sender is self._sender:
            self._fail_queue(exceptions.ConnectionError("the event loop is shutting down"))

    def _fail_queue(self, error: Exception) -> None:
        while self._queue:
            self._queue.popleft().answer(error)

    async def close(self) -> None:
        if self._loop is asyncio.get_running_loop():
            if self._sender:
                await asyncio.wait([self._sender])
            if self._connection:
                await self._connection.disconnect(nowait=True)


async def _is_ready(connection: Any) -> bool:
    """A command gets one try, so it must not go to a connection that the server has closed."""
    # redis-py 8 renamed this method.
    can_read = getattr(connection, "can_read", None) or connection.can_read_destructive
    try:
        return bool(connection.is_connected) and not await can_read()
    except LOST:
        return False


class _Timeout:
    """Cancels the task, and raises TimeoutError, once its block has had the time and the turns."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._turns_left = STEPS * TURNS_PER_STEP

    def __enter__(self) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._next: asyncio.Handle = self._after_a_step()

    def _after_a_step(self) -> asyncio.Handle:
        return self._task.get_loop().call_later(self._seconds / STEPS, self._turn)

    def _turn(self) -> None:
        self._turns_left -= 1
        if self._turns_left % TURNS_PER_STEP:
            self._next = self._task.get_loop().call_soon(self._turn)
        elif self._turns_left:
            self._next = self._after_a_step()
        else:
            self._task.cancel()

    def __exit__(self, *_: object) -> None:
        self._next.cancel()
        if not self._turns_left:
            raise exceptions.TimeoutError(f"no reply in {self._seconds} s") from None


class TaskGate:
    def __init__(self, places: int) -> None:
        self._semaphore = asyncio.Semaphore(places)

    async def acquire(self, timeout: float | None = None) -> bool:
        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(self._semaphore.acquire(), timeout)
        return False

    def release(self) -> None:
        self._semaphore.release()


class Tasks:
    client_module: Any = redis.asyncio

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()  # The loop's own references are weak.

    def node(self, dial: Dial, timeout: float) -> Line:
        return Line(dial, timeout)

    def gate(self, places: int) -> TaskGate:
        return TaskGate(places)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, job: Coroutine[Any, Any, None]) -> Callable[[], bool]:
        task = self._start(job)
        return lambda: not task.done()

    def shield(self, job: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return asyncio.shield(self._start(job))

    def _start(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(job)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task
