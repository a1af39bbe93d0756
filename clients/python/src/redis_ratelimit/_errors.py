"""Which errors are mistakes, which are loud, and which are outages, which follow `on_failure`."""

import logging
from typing import Literal, TypeAlias

from redis import exceptions
from redis.sentinel import MasterNotFoundError

log = logging.getLogger("redis_ratelimit")

Kind: TypeAlias = Literal["usage", "setup", "outage"]


class UsageError(ValueError):
    """Redis rejected the call itself, such as for a misspelt plan or a key of another type."""


class SetupError(Exception):
    """The node can't serve the plan: it lacks the module or the policy, or denies access."""


class NotSent(exceptions.RedisError):
    """The command never left this process."""


class Unreachable(NotSent, exceptions.ConnectionError):
    """The node refused a connection, or has no route."""


class Unresponsive(NotSent, exceptions.TimeoutError):
    """The node did not answer a handshake, or the calls ahead of this one."""


LOST = exceptions.ConnectionError, exceptions.TimeoutError

_SETUP = (
    exceptions.AuthenticationError,
    exceptions.AuthenticationWrongNumberOfArgsError,
    exceptions.NoPermissionError,
    exceptions.AskError,
    MasterNotFoundError,
)
_OUTAGES = (
    *LOST,
    exceptions.ClusterDownError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.TryAgainError,
)
# redis-py has no classes for these, and leaves their codes in the text.
_OUTAGE_CODES = "BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED "


def kind_of(error: exceptions.RedisError) -> Kind:
    """An error that is not known to be about the node is taken to be about the call."""
    text = str(error)
    # A request can choose its key, so a forbidden key must never count as an outage.
    if isinstance(error, exceptions.NoPermissionError) and "permissions to access" in text.lower():
        return "usage"
    if isinstance(error, _SETUP) or text.startswith("unknown command") or lacks_policy(error):
        return "setup"
    return "outage" if isinstance(error, _OUTAGES) or text.startswith(_OUTAGE_CODES) else "usage"


def lacks_policy(error: Exception) -> bool:
    return str(error).startswith("unknown policy")


def raise_if_mistake(error: exceptions.RedisError) -> None:
    if (kind := kind_of(error)) != "outage":
        raise (UsageError if kind == "usage" else SetupError)(str(error)) from error


def may_have_run(error: Exception | None) -> bool:
    return isinstance(error, LOST) and not isinstance(error, NotSent)


def not_sent(error: exceptions.RedisError) -> exceptions.RedisError:
    """What to raise for an error that came while connecting."""
    if kind_of(error) != "outage":
        return error
    return (Unresponsive if isinstance(error, exceptions.TimeoutError) else Unreachable)(str(error))
