"""Real servers on loopback. RATELIMIT_MODULE names the library, and REDIS_SERVER the program."""

import atexit
import itertools
import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import redis
import redis.asyncio

HOST = "127.0.0.1"
PATIENCE = 120
# Below the ephemeral range, so that no connection takes the port of a server that is not up yet.
FIRST_PORT = int(os.environ.get("FIRST_PORT", "10000"))
PORTS = (FIRST_PORT + n % 2000 for n in itertools.count(os.getpid() * 400))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.01)


def free_port():
    for port in itertools.islice(PORTS, 2000):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise RuntimeError("no port is free")


class Server:
    environment = None

    def __init__(self, *config):
        self.directory = tempfile.TemporaryDirectory()
        self.config = config
        self.port = free_port()
        self.admin = self.client(decode_responses=True, retry=None, socket_timeout=PATIENCE)
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [
                os.environ.get("REDIS_SERVER", "redis-server"),
                *self.arguments(),
                *("--bind", HOST, "--port", str(self.port), "--unixsocket", "socket"),
                *("--logfile", "log"),
            ],
            cwd=self.directory.name,
            env=self.environment,
        )
        atexit.register(self.process.kill)  # In case a cluster fails halfway through its start.
        wait_until(self._answers)

    def arguments(self):
        return "--loadmodule", os.environ["RATELIMIT_MODULE"], "--save", "", *self.config

    def _answers(self):
        if self.process.poll() is not None:
            with open(f"{self.directory.name}/log") as log:
                raise RuntimeError(log.read())
        try:
            return self.admin.ping()
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.admin.close()
        self.kill()
        self.directory.cleanup()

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
        reply = self.admin.execute_command("RL.TAKE", key, rule, "COST", 0, "PEEK")
        return reply[1] - reply[2]

    def calls(self):
        """How many RL.TAKE have run."""
        rows = {name.lower(): row for name, row in self.admin.info("commandstats").items()}
        return rows.get("cmdstat_rl.take", {"calls": 0})["calls"]

    def repeats(self):
        return self.admin.info("ratelimit")["ratelimit_repeated"]

    def waiting(self):
        return self.admin.info("ratelimit")["ratelimit_waiting"]


class BareServer(Server):
    """Without the module."""

    def arguments(self):
        return "--save", ""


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
        path = Path(self.directory.name, "sentinel.conf")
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
        def has_begun():
            with suppress(redis.ResponseError):  # It has not yet heard from the replica.
                return self.sentinel.admin.execute_command("SENTINEL", "FAILOVER", "main")

        wait_until(has_begun)
        wait_until(lambda: self._primary_port() == self.nodes[1].port)

    def _primary_port(self):
        question = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"
        return int(self.sentinel.admin.execute_command(*question)[1])

    def close(self):
        for node in self.sentinel, *self.nodes:
            node.close()

    def _addresses(self):
        """The first is that of a sentinel which is down."""
        return [(HOST, free_port()), (HOST, self.sentinel.port)]

    def client(self, **options):
        return redis.Sentinel(self._addresses()).master_for("main", **options)

    def async_client(self, **options):
        return redis.asyncio.Sentinel(self._addresses()).master_for("main", **options)


class Cluster:
    """Two primaries with half of the slots each, and a replica of the first."""

    def __init__(self):
        self.nodes = first, second, replica = [self._node() for _ in range(3)]
        run = [node.admin.execute_command for node in self.nodes]
        for index in range(3):
            run[index]("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        run[0]("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        run[1]("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        for one, other in (first, second), (first, replica), (second, replica):
            one.admin.execute_command("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        wait_until(lambda: all(self._is_ready(node) for node in self.nodes))
        run[2]("CLUSTER", "REPLICATE", first.id)
        wait_until(lambda: replica.admin.info("replication").get("master_link_status") == "up")
        # A primary that has not heard of the replica would deny it a vote in a failover.
        wait_until(lambda: all(each("CLUSTER", "REPLICAS", first.id) for each in run))

    @staticmethod
    def _node():
        bus_port = free_port()
        node = Server(
            *("--cluster-enabled", "yes", "--cluster-port", str(bus_port)),
            *("--repl-diskless-sync-delay", "0", "--cluster-node-timeout", "60000"),
        )
        node.bus_port, node.id = bus_port, node.admin.execute_command("CLUSTER", "MYID")
        return node

    def _is_ready(self, node):
        members = node.admin.execute_command("CLUSTER NODES").values()
        knows_all = {member["node_id"] for member in members} == {n.id for n in self.nodes}
        return knows_all and node.admin.execute_command("CLUSTER INFO")["cluster_state"] == "ok"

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
