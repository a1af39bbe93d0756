"""An LLM gateway that limits each tenant's requests and tokens.

A completion's cost is known only afterwards. So the gateway charges an estimate, calls the
model, and settles the difference.
"""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from limiter import Charge, Limiter

CHARACTERS_PER_TOKEN = 4

# A cost too large for RL.CHECK is an error, and a caller must not be able to make us fail open.
MAX_TOKENS = 1_000_000


class Completion(NamedTuple):
    text: str
    tokens: int  # for the prompt and the text together


def create_gateway(
    limiter: Limiter,
    authenticate: Callable[[Request], Awaitable[str]],
    model: Callable[[str, int], Awaitable[Completion]],
) -> Starlette:
    """`authenticate` names the tenant or raises. `model` takes a prompt and max_tokens."""

    async def complete(request: Request) -> Response:
        tenant = await authenticate(request)
        prompt, max_tokens = await read_order(request)

        # The braces keep a tenant's keys in one cluster slot.
        requests = Charge(f"{{tenant:{tenant}}}:requests", "requests")
        estimate = len(prompt) // CHARACTERS_PER_TOKEN + max_tokens
        tokens = Charge(f"{{tenant:{tenant}}}:tokens", "tokens", estimate)
        verdict = await limiter.check([requests, tokens])
        charged_at = time.monotonic()
        if refusal := limiter.refusal(verdict):
            return refusal

        used = 0  # A failed completion costs a request, but no tokens.
        try:
            completion = await model(prompt, max_tokens)
            used = completion.tokens
        finally:
            if verdict:  # Otherwise there may be no charge to settle.
                await settle(tokens, used, charged_at)
        return JSONResponse(completion._asdict(), headers=verdict.headers() if verdict else None)

    async def settle(charged: Charge, used: int, charged_at: float) -> None:
        difference = charged._replace(cost=abs(used - charged.cost))
        if used > charged.cost:
            await limiter.check([difference], "FORCE")
        elif used < charged.cost:
            # With its age, a late refund cannot hand back a newer window's tokens.
            age_ms = int((time.monotonic() - charged_at) * 1000)
            await limiter.check([difference], "REFUND", f"{age_ms}ms")

    return Starlette(routes=[Route("/complete", complete, methods=["POST"])])


async def read_order(request: Request) -> tuple[str, int]:
    try:
        order = await request.json()
    except ValueError:
        order = None
    match order:
        case {"prompt": str(prompt), "max_tokens": int(most)} if 0 < most <= MAX_TOKENS:
            return prompt, most
    raise HTTPException(400, f"Send JSON with a prompt, and max_tokens from 1 to {MAX_TOKENS}")
