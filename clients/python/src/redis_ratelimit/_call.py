"""A call's arguments, checked and turned into the words of RL.TAKE or RL.CHECK."""

import math
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from itertools import chain
from typing import NamedTuple, TypeAlias

from ._runtime import Words

Key: TypeAlias = str | bytes | int
Cost: TypeAlias = int | Mapping[str, int] | Mapping[str | None, int]
"""A count, or counts by unit. The unit None is the plain count, which is 1 if left out."""
Anchor: TypeAlias = date | str | None
"""When a plan's months start: a date, a datetime with a zone, or either as ISO text."""
Also: TypeAlias = Iterable[tuple[Key, str]]
"""Further keys, each with its plan."""
Counts: TypeAlias = Mapping[str | None, int]
Options: TypeAlias = tuple[bytes, ...]

SHORT_KEEP_SECONDS = 30
"""How long to keep a receipt that only the present call needs."""
WORK_KEEP_SECONDS = 600
DAY_SECONDS = 86_400
MAX_COUNT = 10**15
MAX_UNITS = 32
MAX_COST_BYTES = 1024
# A server closes the connection for a huge argument, which would look like an outage.
MAX_WORD_BYTES = 64 * 1024
NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""That of a unit or of a plan."""
ONE_WORD = re.compile(rb"[!-~]+")


class Call(NamedTuple):
    accounts: tuple[tuple[bytes, bytes], ...]
    """Each key, with its plan."""
    cost: Counts
    anchor: Options
    id: bytes | None = None
    keep: float | None = None
    is_named: bool = False
    """The application chose the id, so other deliveries of the same work may use it too."""

    @property
    def key(self) -> bytes:
        return self.accounts[0][0]

    @property
    def is_work(self) -> bool:
        """A call whose costs are all 0 leaves no receipt."""
        return bool(self.cost.get(None, 1)) or any(self.cost.values())

    def with_id(self, keep: float) -> "Call":
        """The call with a random id and that `keep`, as far as it has none of its own."""
        id_ = self.id or secrets.token_hex(12).encode()
        return self._replace(id=id_, keep=self.keep or keep)

    def each_key(self) -> list["Call"]:
        return [self._replace(accounts=(account,)) for account in self.accounts]

    def by_slot(self, slot_of: Callable[[bytes], int]) -> list["Call"]:
        """The parts that can each be one command."""
        slots: dict[int, list[tuple[bytes, bytes]]] = {}
        for account in self.accounts:
            slots.setdefault(slot_of(account[0]), []).append(account)
        return [self._replace(accounts=tuple(accounts)) for accounts in slots.values()]

    def charge(self, *mode: bytes) -> Words:
        receipt = (b"ID", self.id, *self._keep()) if self.id else ()
        return self._words(self.cost, *receipt, *self.anchor, *mode)

    def settle(self, totals: Counts) -> Words:
        return self._follow_up(b"SETTLE", totals, *self.anchor)

    def cancel(self) -> Words:
        return self._follow_up(b"CANCEL", {})

    def extend(self) -> Words:
        return self._follow_up(b"EXTEND", {}, *self._keep())

    def _follow_up(self, mode: bytes, cost: Counts, *options: bytes) -> Words:
        assert self.id and len(self.accounts) == 1
        return self._words(cost, mode, self.id, *options, b"VERBOSE")

    def _keep(self) -> Options:
        return (b"KEEP", duration(self.keep)) if self.keep else ()

    def _words(self, cost: Counts, *options: bytes) -> Words:
        if len(self.accounts) == 1:
            costs = (b"COST", cost_word(cost)) if cost else ()
            return "RL.TAKE", *self.accounts[0], *costs, *options
        triples = [(key, plan, cost_word(cost) or _no_cost(plan)) for key, plan in self.accounts]
        return "RL.CHECK", *chain(*triples), b" ".join(options)


def _no_cost(plan: bytes) -> bytes:
    """RL.CHECK can't leave out a cost, and a plain 1 is an error if every limit has a unit."""
    unit = re.search(rb"(?i)\sOF\s+([\w.-]+)", plan)
    return b"1,%b=0" % unit[1] if unit else b"1"


def new_call(
    key: Key,
    plan: str,
    cost: Cost = 1,
    *,
    also: Also = (),
    id: Key | None = None,
    keep: float | None = None,
    anchor: Anchor = None,
) -> Call:
    accounts = [(word(key), word(plan))]
    for other_key, its_plan in also:
        accounts.append((word(other_key), word(its_plan)))
    call = call_on(tuple(accounts), cost, anchor)
    if id is None and keep is None:
        return call
    if keep is not None and not 0 < keep <= DAY_SECONDS:
        raise ValueError(f"keep is over 0 and at most 86,400 seconds, not {keep!r}")
    id_ = None if id is None else id_word(id)
    # RL.CHECK has its options in one argument, which it splits at spaces.
    if id_ and len(accounts) > 1 and not ONE_WORD.fullmatch(id_):
        raise ValueError("with several keys, an id is printable ASCII without spaces")
    return call._replace(id=id_, keep=keep, is_named=id_ is not None)


def call_on(accounts: tuple[tuple[bytes, bytes], ...], cost: Cost, anchor: Anchor) -> Call:
    if len(accounts) > 1 and len(dict(accounts)) < len(accounts):
        raise ValueError("a call names each key once; put all of a key's limits in one plan")
    return Call(accounts, {} if cost == 1 else counts(cost), anchor_option(anchor))


def check_max_wait(max_wait: float | None, keys: int) -> None:
    if max_wait is not None and not 0 <= max_wait <= DAY_SECONDS:
        raise ValueError(f"max_wait is from 0 to 86,400 seconds, not {max_wait!r}")
    if max_wait is not None and keys > 1:
        raise ValueError("max_wait needs a call with one key")


def word(value: Key) -> bytes:
    if isinstance(value, str):  # JSON can hold half a surrogate pair, which strict UTF-8 refuses.
        value = value.encode("utf-8", "surrogatepass")
    elif isinstance(value, int):
        value = b"%d" % value
    elif not isinstance(value, bytes):
        raise TypeError(f"a key, a plan or an id is a str, bytes or an int, not {value!r}")
    if len(value) > MAX_WORD_BYTES:
        raise ValueError(f"a key is at most {MAX_WORD_BYTES:,} bytes; use a hash of it")
    return value


def id_word(id: Key) -> bytes:
    if not 1 <= len(encoded := word(id)) <= 128:
        raise ValueError("an id is 1 to 128 bytes")
    return encoded


def anchor_option(moment: Anchor) -> Options:
    if moment is None:
        return ()
    if isinstance(moment, str):
        # Python 3.10 does not read the Z.
        text = re.sub("Z$", "+00:00", moment.strip())
        moment = (datetime if ":" in text else date).fromisoformat(text)
    if not isinstance(moment, date) or (isinstance(moment, datetime) and not moment.tzinfo):
        raise ValueError(f"an anchor is a date, or a datetime with a zone, not {moment!r}")
    return b"ANCHOR", moment.isoformat().encode()


def duration(seconds: float) -> bytes:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"a duration is 0 or more seconds, not {seconds!r}")
    return b"%dms" % math.ceil(seconds * 1000)


def counts(cost: Cost) -> Counts:
    checked: Counts = dict(cost.items()) if isinstance(cost, Mapping) else {None: cost}
    for unit, count in checked.items():
        if unit is not None and not NAME.fullmatch(unit):
            raise ValueError(f"a unit is 1 to 64 of A-Z a-z 0-9 _ . -, not {unit!r}")
        if not (hasattr(count, "__int__") and 0 <= count <= MAX_COUNT and count == int(count)):
            raise ValueError(f"a cost is a whole number from 0 to 10**15, not {count!r}")
    if len(checked.keys() - {None}) > MAX_UNITS or len(cost_word(checked)) > MAX_COST_BYTES:
        raise ValueError(f"a cost has at most {MAX_UNITS} units, in {MAX_COST_BYTES} bytes")
    return checked


def cost_word(cost: Counts) -> bytes:
    plain = [b"%d" % cost[None]] if None in cost else []
    return b",".join(plain + [b"%b=%d" % (unit.encode(), n) for unit, n in cost.items() if unit])
