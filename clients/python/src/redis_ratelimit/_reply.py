"""Replies, read alike in RESP2 and RESP3."""

import math
from typing import Any


def fields(reply: dict[bytes, Any] | list[Any]) -> dict[bytes, Any]:
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def text(word: bytes) -> str:
    return word.decode(errors="surrogateescape")


def seconds(ms: int) -> float:
    """The module writes "never" as -1."""
    return math.inf if ms < 0 else ms / 1000
