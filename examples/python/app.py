"""A Starlette application behind the middleware. FastAPI takes it the same way."""

import os
import unicodedata
from collections.abc import Callable

import uvicorn
from redis.asyncio import Redis
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Scope

from redis_ratelimit import AsyncLimiter
from redis_ratelimit.asgi import RateLimitMiddleware, client_address

limiter = AsyncLimiter(
    Redis.from_url(os.environ["REDIS_URL"]),
    on_failure=os.environ["ON_FAILURE"],  # type: ignore[arg-type]
    timeout=int(os.environ.get("TIMEOUT_MS", "250")) / 1000,
    cache_refusals=int(os.environ.get("CACHE_MS", "1000")) / 1000,
)


def account(scope: Scope) -> str:
    """The limit and the password check must both use this, so that they mean the same account."""
    name = Request(scope).query_params.get("user", "")
    return unicodedata.normalize("NFKC", name).strip().casefold()


def by_account(scope: Scope) -> str:
    """Guesses at one account share a limit, wherever they come from."""
    # No account's name has a capital, so none can pass for an address.
    return account(scope) or f"Nameless:{client_address(scope)}"


async def hello(_: Request) -> Response:
    return PlainTextResponse("hello\n")


def limited(path: str, plan: str, key: Callable[[Scope], str]) -> Route:
    limit = Middleware(
        RateLimitMiddleware, limiter=limiter, plan=plan, key=key, style="x-ratelimit"
    )
    return Route(path, hello, middleware=[limit])


app = Starlette(
    routes=[limited("/", "api", client_address), limited("/login", "login", by_account)]
)

if __name__ == "__main__":
    # By default uvicorn believes X-Forwarded-For from loopback. Behind a proxy, turn
    # proxy_headers on and name the proxy in forwarded_allow_ips.
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), proxy_headers=False)
