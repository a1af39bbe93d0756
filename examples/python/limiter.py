"""RL.CHECK for asyncio, and an ASGI middleware that applies it to each request."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)


class Charge(NamedTuple):
    key: str
    rule: str
    cost: int = 1


class Verdict(NamedTuple):
    limited: int
    limit: int
    remaining: int
    wait_ms: int
    reset_ms: int

    def headers(self) -> dict[str, str]:
        headers = {
            "X-RateLimit-Limit": str(self.limit),
            "X-RateLimit-Remaining": str(self.remaining),
            "X-RateLimit-Reset": str(math.ceil(self.reset_ms / 1000)),
        }
        if self.limited and self.wait_ms >= 0:  # At -1, no wait will help.
            headers["Retry-After"] = str(math.ceil(self.wait_ms / 1000))
        return headers


class Limiter:
    """Without a verdict in time, "open" serves the request and "closed" answers 503."""

    def __init__(self, url: str, *, on_failure: str, timeout_ms: int = 100) -> None:
        if on_failure not in ("open", "closed"):
            raise ValueError("on_failure is 'open' or 'closed'")
        self.on_failure = on_failure
        self.timeout_ms = timeout_ms
        # A burst must queue for connections: a pool that raised would fail open when it matters.
        # And a call that was sent again could be charged twice.
        pool = BlockingConnectionPool.from_url(url, retry=Retry(NoBackoff(), retries=0))
        self.redis = Redis.from_pool(pool)

    async def check(self, charges: Sequence[Charge], *mode: str) -> Verdict | None:
        """Charges all or none. The result is None if Redis fails or is late."""
        words = [word for charge in charges for word in charge]
        try:
            async with asyncio.timeout(self.timeout_ms / 1000):
                reply = await self.redis.execute_command("RL.CHECK", *words, *mode)  # type: ignore[no-untyped-call]
        except (RedisError, TimeoutError) as error:
            log.error("no rate limit verdict: %s", str(error) or "timeout")
            return None
        return Verdict(*reply[:5])

    def refusal(self, verdict: Verdict | None) -> Response | None:
        """The response that ends the request, unless it may go ahead."""
        if verdict is None and self.on_failure == "closed":
            return PlainTextResponse("Service Unavailable", 503)
        if verdict and verdict.limited:
            return PlainTextResponse("Too Many Requests", 429, verdict.headers())
        return None


class RateLimitMiddleware:
    def __init__(self, app: ASGIApp, limiter: Limiter, charge: Callable[[Request], Charge]) -> None:
        self.app, self.limiter, self.charge = app, limiter, charge

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        verdict = await self.limiter.check([self.charge(Request(scope))])
        if refusal := self.limiter.refusal(verdict):
            return await refusal(scope, receive, send)
        if verdict is None:
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                MutableHeaders(scope=message).update(verdict.headers())
            await send(message)

        await asyncio.sleep(verdict.wait_ms / 1000)  # A LEAKY rule gives each request its turn.
        await self.app(scope, receive, send_with_headers)
