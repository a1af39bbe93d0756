"""Real servers on loopback, for all the Python tests.

RATELIMIT_MODULE names the library, and REDIS_SERVER the program.
"""

import atexit
import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import redis
import redis.asyncio

HOST = "127.0.0.1"
PATIENCE = 120


def wait_until(condition, ignoring=()):
    deadline = time.monotonic() + PATIENCE
    while True:
        with suppress(*ignoring):
            if condition():
                return
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.01)


class Program:
    """It runs in a scratch directory, and a test can kill it and start it again."""

    environment = None
    _reserved = ()

    def __init__(self):
        self._scratch = tempfile.TemporaryDirectory()
        self.directory = Path(self._scratch.name)
        self.start()

    def reserve_port(self):
        """A port that Linux gives to nobody else until `close`, even while the program is down.

        Our socket never listens, so the program can bind beside it.
        """
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        self._reserved += (holder,)
        return holder.getsockname()[1]

    def command(self):
        raise NotImplementedError

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        atexit.register(self.process.kill)  # In case a test fails before it owns the program.

    def log(self):
        return (self.directory / "log").read_text()

    def wait_until(self, condition, ignoring=()):
        """Fails at once, with the log, if the program ends."""

        def holds():
            assert self.process.poll() is None, self.log()
            return condition()

        wait_until(holds, ignoring)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._scratch.cleanup()
        for holder in self._reserved:
            holder.close()

    @contextmanager
    def stalled(self):
        """It keeps its connections and accepts new ones, but answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @contextmanager
    def stopped(self):
        self.kill()
        try:
            yield
        finally:
            self.start()


class Server(Program):
    def __init__(self, *config):
        self.config = config
        self.port = self.reserve_port()
        self.name = f"{HOST}:{self.port}"
        self.url = f"redis://{self.name}"
        self.admin = self.client(decode_responses=True, retry=None, socket_timeout=PATIENCE)
        self.run = self.admin.execute_command
        super().__init__()

    def command(self):
        listen = "--bind", HOST, "--port", self.port, "--unixsocket", "socket"
        return os.environ.get("REDIS_SERVER", "redis-server"), *self.arguments(), *listen

    def arguments(self):
        module = Path(os.environ["RATELIMIT_MODULE"]).resolve()
        return "--loadmodule", module, "--save", "", *self.config

    def start(self):
        super().start()
        self.wait_until(self.admin.ping, ignoring=[redis.ConnectionError])

    def close(self):
        self.admin.close()
        super().close()

    def client(self, **options):
        return redis.Redis(**{"host": HOST, "port": self.port} | options)

    def async_client(self, **options):
        return redis.asyncio.Redis(**{"host": HOST, "port": self.port} | options)

    @property
    def nodes(self):
        return [self]

    def owner(self, key):
        return self

    def used(self, key, rule):
        reply = self.run("RL.TAKE", key, rule, "COST", 0, "PEEK")
        return reply[1] - reply[2]

    def calls(self):
        """How many RL.TAKE have run."""
        rows = {name.lower(): row for name, row in self.admin.info("commandstats").items()}
        return rows.get("cmdstat_rl.take", {"calls": 0})["calls"]

    def connections(self):
        """How many it has accepted."""
        return self.admin.info("stats")["total_connections_received"]

    def receipts(self, key):
        reply = self.run("RL.INSPECT", key, "VERBOSE")
        return reply["receipts"] if isinstance(reply, dict) else reply[reply.index("receipts") + 1]

    def repeats(self):
        return self.admin.info("ratelimit")["ratelimit_repeated"]

    def waiting(self):
        return self.admin.info("ratelimit")["ratelimit_waiting"]


class BareServer(Server):
    """Without the module."""

    def arguments(self):
        return "--save", "", *self.config


class FrozenServer(Server):
    """Its clock stands at 08:00 UTC on 15 January 2027, and moves only when the test says."""

    def __init__(self, clock_library, clock_file):
        self.clock_file, self.now = clock_file, 1_800_000_000
        clock_file.touch()
        self.advance(0)
        self.environment = {**os.environ, "LD_PRELOAD": clock_library, "CLOCK_FILE": clock_file}
        super().__init__()

    def advance(self, seconds):
        self.now += seconds
        with self.clock_file.open("r+b") as file:
            file.write(struct.pack("q", round(self.now * 1e6)))

    def wait_for_calls(self, count):
        target = self.calls() + count
        wait_until(lambda: self.calls() >= target)


class SentinelServer(Server):
    def arguments(self):
        path = self.directory / "sentinel.conf"
        path.write_text("\n".join(self.config))
        return path, "--sentinel"


class Sentinel:
    """A primary, its replica, and one sentinel, which fails over only when it is told to."""

    def __init__(self):
        primary = Server("--repl-diskless-sync-delay", "0")
        replica = Server("--replicaof", HOST, str(primary.port))
        wait_until(lambda: replica.admin.info("replication")["master_link_status"] == "up")
        self.nodes = [primary, replica]
        self.sentinel = SentinelServer(
            f"sentinel monitor main {HOST} {primary.port} 1",
            f"sentinel down-after-milliseconds main {PATIENCE * 1000}",
        )
        wait_until(lambda: self.sentinel.admin.sentinel_slaves("main"))

    def fail_over(self):
        begin = partial(self.sentinel.run, "SENTINEL", "FAILOVER", "main")
        wait_until(begin, ignoring=[redis.ResponseError])  # Until it has heard from the replica.
        wait_until(lambda: self._primary_port() == self.nodes[1].port)

    def _primary_port(self):
        question = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"
        return int(self.sentinel.run(*question)[1])

    def close(self):
        for node in self.sentinel, *self.nodes:
            node.close()

    def _addresses(self):
        """The first is that of a sentinel which is down."""
        return [(HOST, self.sentinel.reserve_port()), (HOST, self.sentinel.port)]

    def client(self, **options):
        return redis.Sentinel(self._addresses()).master_for("main", **options)

    def async_client(self, **options):
        return redis.asyncio.Sentinel(self._addresses()).master_for("main", **options)


class ClusterNode(Server):
    def __init__(self):
        self.bus_port = self.reserve_port()
        super().__init__(
            *("--cluster-enabled", "yes", "--cluster-port", self.bus_port),
            *("--repl-diskless-sync-delay", "0", "--cluster-node-timeout", "60000"),
        )
        self.id = self.run("CLUSTER", "MYID")


class Cluster:
    """Two primaries with half of the slots each, and a replica of the first."""

    def __init__(self):
        self.nodes = first, second, replica = [ClusterNode() for _ in range(3)]
        run = [node.run for node in self.nodes]
        for index in range(3):
            run[index]("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        run[0]("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        run[1]("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        for one, other in (first, second), (first, replica), (second, replica):
            one.run("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        wait_until(lambda: all(self._is_ready(node) for node in self.nodes))
        run[2]("CLUSTER", "REPLICATE", first.id)
        wait_until(lambda: replica.admin.info("replication").get("master_link_status") == "up")
        # A primary that has not heard of the replica would deny it a vote in a failover.
        wait_until(lambda: all(each("CLUSTER", "REPLICAS", first.id) for each in run))

    def _is_ready(self, node):
        members = node.run("CLUSTER NODES").values()
        knows_all = {member["node_id"] for member in members} == {n.id for n in self.nodes}
        return knows_all and node.run("CLUSTER INFO")["cluster_state"] == "ok"

    def fail_over(self):
        """Promotes the replica, as an operator would."""
        replica = self.nodes[2].admin

        def is_promoted():
            if replica.info("replication")["role"] == "master":
                return True
            replica.execute_command("CLUSTER", "FAILOVER")
            time.sleep(1)

        wait_until(is_promoted)

    def close(self):
        for node in self.nodes:
            node.close()

    def client(self, **options):
        return redis.RedisCluster(HOST, self.nodes[0].port, **options)

    def async_client(self, **options):
        return redis.asyncio.RedisCluster(HOST, self.nodes[0].port, **options)

    def owner(self, key):
        """As the slots were first given out."""
        return self.nodes[redis.crc.key_slot(key.encode()) // 8192]

    def used(self, key, rule):
        return self.owner(key).used(key, rule)

    def calls(self):
        return sum(node.calls() for node in self.nodes)
