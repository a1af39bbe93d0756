"""A middleware for any WSGI application, such as Django or Flask."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from ._call import Anchor, Cost, Key
from ._decision import Decision
from ._headers import Style, check_style, headers
from ._sync import Limiter
from ._threads import run
from ._web import PREFIX, Guard, Rule, charges_of, peer_key, refusal_status
from ._work import Work

__all__ = ["RateLimitMiddleware", "cancel", "client_address", "settle"]

Environ: TypeAlias = dict[str, Any]
StartResponse: TypeAlias = Callable[..., Any]
App: TypeAlias = Callable[[Environ, StartResponse], Iterable[bytes]]

DECISIONS = "ratelimit.decisions"  # In WSGI, a key without a dot must hold text.


def client_address(environ: Environ) -> str:
    """The peer's `address_key`. Peers with no IP address, as on a Unix socket, share "unknown"."""
    return peer_key(environ.get("REMOTE_ADDR") or "", environ.get("HTTP_X_FORWARDED_FOR"))


def settle(environ: Environ, cost: Cost) -> None:
    """Says what the request cost in all, to each of its middlewares that has `settles=True`."""
    for work in charges_of(environ):
        run(work.settle(cost))


def cancel(environ: Environ) -> None:
    """Gives back all that the request was charged by its middlewares that have `settles=True`."""
    for work in charges_of(environ):
        run(work.cancel())


class RateLimitMiddleware:
    """Charges each request, and holds the plan's lease until the response has been sent.

    `plan`, `cost` and `anchor` may be functions of the environ. A request whose `key` is None is
    not limited. The response's headers describe every decision in its "ratelimit.decisions".
    """

    def __init__(
        self,
        app: App,
        *,
        limiter: Limiter,
        plan: str | Callable[[Environ], str],
        key: Callable[[Environ], Key | None] = client_address,
        name: str | None = None,
        prefix: str = PREFIX,
        also: Sequence[Rule] = (),
        cost: Cost | Callable[[Environ], Cost] = 1,
        anchor: Anchor | Callable[[Environ], Anchor] = None,
        settles: bool = False,
        max_wait: float | None = None,
        style: Style = "ietf",
    ) -> None:
        if not isinstance(limiter, Limiter):
            raise TypeError(f"the WSGI middleware takes a Limiter, not {limiter!r}")
        check_style(style)
        self.app, self._style = app, style
        self._guard = Guard(
            limiter._core,
            limiter._turns,
            [Rule(plan, key, name), *also],
            prefix=prefix,
            cost=cost,
            anchor=anchor,
            max_wait=max_wait,
            settles=settles,
        )

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if DECISIONS not in environ:  # Of stacked middlewares, the outermost writes the headers.
            environ[DECISIONS] = []
            start_response = _with_headers(start_response, environ[DECISIONS], self._style)

        decision, work = run(self._guard.admit(environ, _is_preflight(environ), environ[DECISIONS]))
        if not decision:
            return _refuse(start_response, decision)
        if work is None:
            return self.app(environ, start_response)
        try:
            return _Body(self.app(environ, start_response), work)
        except BaseException:
            run(work.end())
            raise


class _Body:
    """The server closes this when it has sent the response or lost the client."""

    def __init__(self, body: Iterable[bytes], work: Work) -> None:
        self._body, self._work = body, work

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            run(self._work.end())


def _is_preflight(environ: Environ) -> bool:
    marks = "HTTP_ORIGIN", "HTTP_ACCESS_CONTROL_REQUEST_METHOD"
    return environ["REQUEST_METHOD"] == "OPTIONS" and all(map(environ.get, marks))


def _with_headers(start: StartResponse, decisions: list[Decision], style: Style) -> StartResponse:
    def start_with_headers(status: str, theirs: list[tuple[str, str]], exc_info: Any = None) -> Any:
        taken = {name.lower() for name, _ in theirs}
        ours = [each for each in headers(decisions, style).items() if each[0].lower() not in taken]
        return start(status, theirs + ours, exc_info)

    return start_with_headers


def _refuse(start_response: StartResponse, decision: Decision) -> list[bytes]:
    status = refusal_status(decision)
    body = status.phrase.encode()
    fields = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
    start_response(f"{status.value} {status.phrase}", fields)
    return [body]
