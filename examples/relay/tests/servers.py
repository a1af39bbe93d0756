"""Real programs on loopback, each in a scratch directory, which a test can kill and start again."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pika
import redis

RELAY = Path(__file__).parents[1] / "relay.py"
# Below the ephemeral range, and apart from the ports of the Rust tests.
PORTS = itertools.count(10_000 + os.getpid() % 15 * 100)


def free_port():
    for port in PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_until(what, done, ignoring=()):
    deadline = time.monotonic() + 120
    while True:
        try:
            if done():
                return
        except ignoring:
            pass
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


class Program:
    def __init__(self, directory, command, env=None):
        directory.mkdir(exist_ok=True)
        self.directory, self.command, self.env = directory, [str(word) for word in command], env
        self.process = None

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return (self.directory / "log").read_text()

    def wait_until(self, what, done, ignoring=()):
        def check():
            assert self.process.poll() is None, self.log()
            return done()

        wait_until(what, check, ignoring)


class Redis(Program):
    def __init__(self, directory, *options, password=None):
        self.port = free_port()
        self.name = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.name}"
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, protocol=2, socket_timeout=120
        )
        self.run = self.client.execute_command
        server = os.environ.get("REDIS_SERVER", "redis-server")
        listen = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", password or ""]
        super().__init__(directory, [server, *listen, "--save", "", *options])

    def start(self):
        super().start()
        self.wait_until("Redis answers", self.client.ping, redis.ConnectionError)


class Node(Redis):
    def __init__(self, directory, *options, **settings):
        module = ["--loadmodule", Path(os.environ["RATELIMIT_MODULE"]).resolve()]
        super().__init__(directory, *options, *module, **settings)

    def each(self, keys, command, *arguments):
        calls = self.client.pipeline(transaction=False)
        for key in keys:
            calls.execute_command(command, key, *arguments)
        calls.execute()
        return keys

    def ban(self, keys):
        return self.each(keys, "RL.BAN", "1h")

    def refuse(self, keys):
        return self.each(keys, "RL.GCRA", 0, "1h")


class Stream(Redis):
    """A broker, as is `RabbitMQ`: `events` gives all that it has held, repeats included."""

    def __init__(self, directory):
        super().__init__(directory, "--appendonly", "yes", "--appendfsync", "always")

    def count(self, name):
        return self.client.xlen(name)

    def events(self, name):
        entries = [fields for _, fields in self.client.xrange(name)]
        events = [json.loads(fields[b"event"]) for fields in entries]
        assert [fields[b"id"].decode() for fields in entries] == [event["id"] for event in events]
        return events


class RabbitMQ(Program):
    """Debian's, unpacked. Its scripts assume /usr, so this starts the Erlang runtime itself."""

    def __init__(self, directory):
        root = Path(os.environ["TOOLS"]) / "rabbitmq/usr/lib"
        [runtime] = root.glob("erlang/erts-*/bin")
        [plugins] = root.glob("rabbitmq/lib/*/plugins")
        port, epmd_port, distribution_port = free_port(), free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{port}/"
        env = {
            "PATH": f"{runtime}:{os.environ['PATH']}",
            "HOME": directory,
            "LANG": "C.UTF-8",
            "LD_LIBRARY_PATH": ":".join(map(str, root.glob("*-linux-gnu"))),
            "ROOTDIR": root / "erlang",
            "BINDIR": runtime,
            "EMU": "beam",
            "PROGNAME": "erl",
            "ERL_LIBS": plugins,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "relay@localhost",
            "RABBITMQ_CONF_ENV_FILE": directory / "none",
            "RABBITMQ_CONFIG_FILE": directory / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": directory / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": directory / "plugins",
            "RABBITMQ_PLUGINS_DIR": plugins,
            "RABBITMQ_MNESIA_BASE": directory / "data",
            "RABBITMQ_LOG_BASE": directory,
            "RABBITMQ_LOGS": "-",
        }
        command = [
            *(runtime / "erlexec", "-noinput", "+S", "2", "+sbwt", "none", "+sbwtdio", "none"),
            *("-sname", "relay@localhost", "-start_epmd", "false"),
            *("-kernel", "inet_dist_use_interface", "{127,0,0,1}"),
            *("-kernel", "inet_dist_listen_min", distribution_port),
            *("-kernel", "inet_dist_listen_max", distribution_port),
            *("-boot", "start_sasl", "-s", "rabbit", "boot"),
        ]
        super().__init__(directory, command, env)
        (directory / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
        self.epmd = Program(directory / "epmd", [runtime / "epmd"], env)
        self.taken = {}

    def start(self):
        super().start()
        self.wait_until(
            "RabbitMQ answers", lambda: self.connect().close() or True, pika.exceptions.AMQPError
        )

    def connect(self):
        return pika.BlockingConnection(pika.URLParameters(self.url))

    def count(self, name):
        with self.connect() as connection:
            try:
                return connection.channel().queue_declare(name, passive=True).method.message_count
            except pika.exceptions.ChannelClosedByBroker:
                return 0

    def events(self, name):
        """This empties the queue, so a test calls it only after its last kill of the broker."""
        taken = self.taken.setdefault(name, [])
        if count := self.count(name):
            with self.connect() as connection:
                channel = connection.channel()
                for method, properties, body in itertools.islice(channel.consume(name), count):
                    taken.append(json.loads(body))
                    assert properties.message_id == taken[-1]["id"]
                    channel.basic_ack(method.delivery_tag)
        return taken


class Relay(Program):
    def __init__(self, directory, *options, env=None):
        command = [sys.executable, RELAY, "--cursors", "cursors.json", *options]
        super().__init__(directory, command, env or {})

    def cursors(self):
        path = self.directory / "cursors.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def catch_up_with(self, *nodes):
        ends = {node.name: node.run("RL.EVENTS", "$")[0].decode() for node in nodes}
        self.wait_until("the relay catches up", lambda: ends.items() <= self.cursors().items())

    def wait_for_log(self, text):
        self.wait_until(f"the relay logs {text}", lambda: text in self.log())
