"""Delivers the RL.EVENTS feed of every node to RabbitMQ or to a Redis Stream, at least once."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import redis

from brokers import BROKER_ERRORS, BY_SCHEME, Broker
from feed import OLDEST, TYPES, Event, Filter, Node, gap

POLL_SECONDS = 0.25
BATCH = 100

log = logging.getLogger("relay")


class Cursors:
    """Each node's cursor, in a JSON file that is replaced whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {}
            self.by_node: dict[str, str] = {
                node: cursor for node, cursor in saved.items() if re.fullmatch(r"\d+-\d+", cursor)
            }
            if self.by_node != saved:
                raise ValueError
        except (ValueError, TypeError, AttributeError):
            raise ValueError(
                f"{path} is not a file of cursors; name another, or remove it"
            ) from None
        self.save()  # A path that cannot be written fails now, before any delivery.

    def move(self, node: str, cursor: str) -> None:
        if self.by_node.get(node) != cursor:
            self.by_node[node] = cursor
            self.save()

    def forget(self, node: str) -> None:
        del self.by_node[node]
        self.save()

    def save(self) -> None:
        draft = self.path.with_name(self.path.name + ".new")
        with draft.open("w") as file:
            json.dump(self.by_node, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)


class Relay:
    def __init__(
        self, seeds: list[Node], cluster: bool, wanted: Filter, broker: Broker, cursors: Cursors
    ) -> None:
        self.seeds = seeds
        self.cluster = cluster
        self.wanted = wanted
        self.broker = broker
        self.cursors = cursors
        self.nodes = [] if cluster else seeds
        self.troubles: dict[str, str] = {}

    def run(self) -> NoReturn:
        while True:
            if self.cluster:
                self.discover()
            if self.nodes:
                self.report_departures()
            for node in self.nodes:
                self.follow(node)
            self.broker.sleep(POLL_SECONDS)

    def discover(self) -> None:
        """Takes the list of nodes from the first that answers."""
        known = {node.url.geturl(): node for node in self.nodes}
        for node in self.nodes + self.seeds:
            try:
                self.nodes = [known.get(url) or Node(url) for url in node.cluster_urls()]
            except redis.RedisError as error:
                trouble = f"{node.name}: {error}"
            else:
                self.note("cluster", None)
                return
        self.note("cluster", trouble)

    def report_departures(self) -> None:
        for name in self.cursors.by_node.keys() - {node.name for node in self.nodes}:
            cursor, reason = self.cursors.by_node[name], "the node is no longer listed"
            if self.send([gap(name, self.wanted.types, cursor, "end", reason)]):
                self.cursors.forget(name)

    def follow(self, node: Node) -> None:
        try:
            gaps, events, end = node.read(self.cursors.by_node.get(node.name, OLDEST), self.wanted)
        except redis.RedisError as error:
            if str(error).startswith("invalid MATCH"):
                sys.exit(f"--match: {error}")
            self.note(node.name, str(error))
            return
        self.note(node.name, None)

        if gaps and self.send(gaps) != gaps:
            return
        for start in range(0, len(events), BATCH):
            batch = events[start : start + BATCH]
            if confirmed := self.send(batch):
                # An event's id is the cursor that follows it.
                self.cursors.move(node.name, confirmed[-1]["id"])
            if confirmed != batch:
                return
        self.cursors.move(node.name, end)

    def send(self, events: Sequence[Event]) -> list[Event]:
        """The first so many of `events`: those that the broker confirmed."""
        confirmed = []
        try:
            for event in self.broker.send(events):
                confirmed.append(event)
        except BROKER_ERRORS as error:
            self.note("broker", str(error) or repr(error))
        else:
            self.note("broker", None)
        return confirmed

    def note(self, subject: str, trouble: str | None) -> None:
        """Logs when a trouble starts and when it ends, and not at each try."""
        if trouble is None:
            if self.troubles.pop(subject, None):
                log.info("%s: working again", subject)
        elif self.troubles.get(subject) != trouble:
            self.troubles[subject] = trouble
            log.warning("%s: %s", subject, trouble)


def event_types(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in TYPES:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(TYPES)}")
    return [name for name in TYPES if name in names]


def from_command_line() -> Relay:
    parser = argparse.ArgumentParser(description=__doc__)
    add, variable = parser.add_argument, os.environ.get
    sources = variable("RELAY_FROM", "").split()
    add("--from", dest="sources", nargs="+", action="extend", metavar="URL", help="or RELAY_FROM")
    add("--cluster", action="store_true", help="follow every node of their cluster")
    add(
        "--to", default=variable("RELAY_TO"), metavar="URL", help="amqp:// or redis://; or RELAY_TO"
    )
    add("--name", default="ratelimit.events", help="of the queue or stream (%(default)s)")
    add("--cursors", type=Path, required=True, metavar="FILE", help="where to save progress")
    add("--type", type=event_types, default=TYPES, help="such as banned,unbanned")
    add("--match", default="*", metavar="PATTERN", help="only keys that match this glob")
    args = parser.parse_args()

    if not (sources := args.sources or sources) or not args.to:
        parser.error("give --from and --to, or set RELAY_FROM and RELAY_TO")
    if not args.name:
        parser.error("--name is empty")
    scheme = args.to.partition("://")[0]
    if scheme not in BY_SCHEME:
        parser.error(f"--to must start with one of {', '.join(f'{kind}://' for kind in BY_SCHEME)}")
    try:
        seeds = [Node(url) for url in sources]
        if args.cluster and any(seed.url.scheme == "unix" for seed in seeds):
            parser.error("--cluster needs redis:// or rediss:// in --from")
        broker = BY_SCHEME[scheme](args.to, args.name)
        return Relay(
            seeds, args.cluster, Filter(args.type, args.match), broker, Cursors(args.cursors)
        )
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # It logs a traceback at each try.
    with suppress(KeyboardInterrupt):
        from_command_line().run()
