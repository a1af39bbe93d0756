"""A client for the redis-ratelimit module, on redis-py."""

from ._accounts import Account, Assignment, Grant, Meter
from ._address import address_key
from ._async import AsyncCharge, AsyncLimiter
from ._call import Cost
from ._decision import Decision, Limit, Refused, Status
from ._errors import SetupError, UsageError
from ._headers import Style, headers
from ._policies import PolicyError, set_policies
from ._sync import Charge, Limiter
from ._web import Rule

__all__ = [
    "Account",
    "Assignment",
    "AsyncCharge",
    "AsyncLimiter",
    "Charge",
    "Cost",
    "Decision",
    "Grant",
    "Limit",
    "Limiter",
    "Meter",
    "PolicyError",
    "Refused",
    "Rule",
    "SetupError",
    "Status",
    "Style",
    "UsageError",
    "address_key",
    "headers",
    "set_policies",
]
