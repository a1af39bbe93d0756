"""Where events go. `send` yields each event once the broker has confirmed it."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

import pika
import pika.exceptions
import redis
from pika.adapters.blocking_connection import BlockingChannel
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from feed import Event, connect

# pika's error for a handshake that times out is no AMQPError.
BROKER_ERRORS = (pika.exceptions.AMQPError, AMQPConnectorException, redis.RedisError, OSError)
TIMEOUT_SECONDS = 30


class Broker(Protocol):
    def send(self, events: Sequence[Event]) -> Iterator[Event]: ...

    def sleep(self, seconds: float) -> None: ...


class Stream:
    def __init__(self, url: str, key: str) -> None:
        self.client = connect(url, TIMEOUT_SECONDS)
        self.key = key

    def send(self, events: Sequence[Event]) -> Iterator[Event]:
        # All or none, so that no event overtakes one that was refused.
        adds = self.client.pipeline(transaction=True)
        for event in events:
            adds.xadd(self.key, {"id": event["id"], "event": json.dumps(event)})
        adds.execute()
        yield from events

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class RabbitMQ:
    def __init__(self, url: str, queue: str) -> None:
        self.parameters = pika.URLParameters(url)
        self.parameters.blocked_connection_timeout = TIMEOUT_SECONDS
        self.queue = queue
        self.connection: pika.BlockingConnection | None = None
        self.channel: BlockingChannel | None = None

    def send(self, events: Sequence[Event]) -> Iterator[Event]:
        try:
            channel = self.channel = self.channel or self.open()
            # Each waits for its confirmation, so that no event overtakes one that was refused.
            for event in events:
                properties = pika.BasicProperties(
                    message_id=event["id"],
                    type=event["type"],
                    content_type="application/json",
                    delivery_mode=pika.DeliveryMode.Persistent,
                )
                channel.basic_publish("", self.queue, json.dumps(event), properties, mandatory=True)
                yield event
        except BROKER_ERRORS:
            self.close()
            raise

    def sleep(self, seconds: float) -> None:
        """Answers the broker's heartbeats meanwhile."""
        try:
            (self.connection or time).sleep(seconds)
        except BROKER_ERRORS:
            self.close()

    def open(self) -> BlockingChannel:
        # Deprecated, but the only connection of pika 1 whose publish waits for its confirmation.
        self.connection = pika.BlockingConnection(self.parameters)
        channel = self.connection.channel()
        try:
            # A queue that exists keeps its own settings, such as its type.
            channel.queue_declare(self.queue, passive=True)
        except pika.exceptions.ChannelClosedByBroker:
            channel = self.connection.channel()
            channel.queue_declare(self.queue, durable=True)
        channel.confirm_delivery()
        return channel

    def close(self) -> None:
        if self.connection:
            with suppress(*BROKER_ERRORS):
                self.connection.close()
        self.connection = self.channel = None


BY_SCHEME: dict[str, Callable[[str, str], Broker]] = {
    "amqp": RabbitMQ,
    "amqps": RabbitMQ,
    "redis": Stream,
    "rediss": Stream,
    "unix": Stream,
}
