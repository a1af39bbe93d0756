"""The relay, and the nodes and brokers on either side of it."""

import itertools
import json
import os
import sys
from pathlib import Path

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from servers import HOST, BareServer, ClusterNode, Program, Server

RELAY = Path(__file__).parents[1] / "relay.py"


class Node(Server):
    def each(self, keys, command, *arguments):
        calls = self.admin.pipeline(transaction=False)
        for key in keys:
            calls.execute_command(command, key, *arguments)
        calls.execute()
        return keys

    def ban(self, keys):
        return self.each(keys, "RL.BAN", "1h")

    def refuse(self, keys):
        return self.each(keys, "RL.GCRA", 0, "1h")


class Member(Node, ClusterNode):
    pass


class Stream(BareServer):
    """A broker, as is `RabbitMQ`: `events` gives all that it has held, repeats included."""

    def __init__(self):
        super().__init__("--appendonly", "yes", "--appendfsync", "always")

    def events(self, name):
        entries = [fields for _, fields in self.admin.xrange(name)]
        events = [json.loads(fields["event"]) for fields in entries]
        assert [fields["id"] for fields in entries] == [event["id"] for event in events]
        return events


class Erlang(Program):
    """Debian's, unpacked. Its scripts assume /usr, so these start its programs themselves."""

    def __init__(self, epmd_port):
        self.epmd_port = epmd_port
        self.root = Path(os.environ["TOOLS"]) / "rabbitmq/usr/lib"
        [self.runtime] = self.root.glob("erlang/erts-*/bin")
        super().__init__()

    @property
    def environment(self):
        return {
            "PATH": f"{self.runtime}:{os.environ['PATH']}",
            "HOME": self.directory,
            "LANG": "C.UTF-8",
            "LD_LIBRARY_PATH": ":".join(map(str, self.root.glob("*-linux-gnu"))),
            "ROOTDIR": self.root / "erlang",
            "BINDIR": self.runtime,
            "EMU": "beam",
            "PROGNAME": "erl",
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_EPMD_ADDRESS": HOST,
        }


class PortMapper(Erlang):
    def __init__(self):
        super().__init__(self.reserve_port())

    def command(self):
        return [self.runtime / "epmd"]


class RabbitMQ(Erlang):
    def __init__(self, epmd_port):
        self.port, self.distribution_port = self.reserve_port(), self.reserve_port()
        self.url = f"amqp://guest:guest@{HOST}:{self.port}/"
        self.taken = {}
        super().__init__(epmd_port)

    @property
    def environment(self):
        [plugins] = self.root.glob("rabbitmq/lib/*/plugins")
        return super().environment | {
            "ERL_LIBS": plugins,
            "RABBITMQ_NODENAME": "relay@localhost",
            "RABBITMQ_CONF_ENV_FILE": self.directory / "none",
            "RABBITMQ_CONFIG_FILE": self.directory / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.directory / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.directory / "plugins",
            "RABBITMQ_PLUGINS_DIR": plugins,
            "RABBITMQ_MNESIA_BASE": self.directory / "data",
            "RABBITMQ_LOG_BASE": self.directory,
            "RABBITMQ_LOGS": "-",
        }

    def command(self):
        return [
            *(self.runtime / "erlexec", "-noinput", "+S", "2", "+sbwt", "none", "+sbwtdio", "none"),
            *("-sname", "relay@localhost", "-start_epmd", "false"),
            *("-kernel", "inet_dist_use_interface", "{127,0,0,1}"),
            *("-kernel", "inet_dist_listen_min", self.distribution_port),
            *("-kernel", "inet_dist_listen_max", self.distribution_port),
            *("-boot", "start_sasl", "-s", "rabbit", "boot"),
        ]

    def start(self):
        (self.directory / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {HOST}:{self.port}\n")
        super().start()
        # pika's error for a handshake that times out is no AMQPError.
        not_yet = pika.exceptions.AMQPError, AMQPConnectorException
        self.wait_until(lambda: self.connect().close() or True, not_yet)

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
    def __init__(self, *options, environment=None):
        self.options, self.environment = options, environment or {}
        super().__init__()

    def command(self):
        return sys.executable, RELAY, "--cursors", "cursors.json", *self.options

    def cursors(self):
        path = self.directory / "cursors.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def catch_up_with(self, *nodes):
        ends = {node.name: node.run("RL.EVENTS", "$")[0] for node in nodes}
        self.wait_until(lambda: ends.items() <= self.cursors().items())

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log())
