"""A Starlette application behind the middleware. FastAPI takes it the same way."""

import os

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from limiter import Charge, Limiter, RateLimitMiddleware


def charge(request: Request) -> Charge:
    # Guesses at one account share a limit, wherever they come from.
    if request.scope["path"] == "/login":
        return Charge(f"login:{request.query_params.get('user', '')}", "login")
    return Charge(f"api:{request.client.host if request.client else ''}", "api")


async def hello(_: Request) -> Response:
    return PlainTextResponse("hello\n")


limiter = Limiter(
    os.environ["REDIS_URL"],
    on_failure=os.environ["ON_FAILURE"],
    timeout_ms=int(os.environ.get("TIMEOUT_MS", "100")),
)
app = Starlette(routes=[Route("/", hello), Route("/login", hello)])
app.add_middleware(RateLimitMiddleware, limiter=limiter, charge=charge)

if __name__ == "__main__":
    # By default uvicorn believes X-Forwarded-For from loopback. Behind a proxy, turn
    # proxy_headers on and name the proxy in forwarded_allow_ips.
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), proxy_headers=False)
