"""The gateway in front of a mock model, whose prompt says what it does."""

import asyncio
import os
from pathlib import Path

import uvicorn
from starlette.requests import Request

from gateway import Completion, create_gateway
from limiter import Limiter


async def authenticate(request: Request) -> str:
    return request.query_params.get("user", "acme")


async def model(prompt: str, max_tokens: int) -> Completion:
    """Uses as many tokens as the prompt says, and fails if that is no number.

    It makes the file `called`, and does not answer while there is a file `hold`.
    """
    await asyncio.to_thread(Path("called").touch)
    while await asyncio.to_thread(Path("hold").exists):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return Completion("hello", int(prompt))


limiter = Limiter(
    os.environ["REDIS_URL"],
    on_failure=os.environ["ON_FAILURE"],
    timeout_ms=int(os.environ["TIMEOUT_MS"]),
)
uvicorn.run(
    create_gateway(limiter, authenticate, model),
    host="127.0.0.1",
    port=int(os.environ["PORT"]),
    timeout_graceful_shutdown=1,
)
