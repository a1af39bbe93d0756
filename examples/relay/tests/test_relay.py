"""The relay, between real nodes and real brokers. Every kill is a SIGKILL."""

from pathlib import Path
from urllib.parse import quote

import pytest

from programs import Member, Node, Relay
from servers import HOST, PATIENCE, wait_until

TYPES = [
    *("limited", "shadowed", "warned", "banned", "unbanned"),
    *("assigned", "unassigned", "granted", "revoked", "reset", "policies"),
]


def keys(prefix, count):
    return [f"{prefix}:{number}" for number in range(count)]


def story(events, node):
    """What a consumer that drops repeats sees of one node: keys, and the types that a gap lost."""
    first = {}
    for event in events:
        first.setdefault(event["id"], event)
    ours = (event for event in first.values() if event["node"] == node.name)
    return [event["types"] if event["type"] == "gap" else event["key"] for event in ours]


@pytest.fixture
def relay_of(start, name):
    def relay_of(nodes, broker, *options):
        urls = [node.url for node in nodes]
        return start(Relay, "--from", *urls, "--to", broker.url, "--name", name, *options)

    return relay_of


def test_killing_the_relay_the_broker_and_a_node_in_turn(start, relay_of, broker, name):
    a, b = start(Node), start(Node)
    sent = {a: [], b: []}

    def burst(prefix):
        for node in a, b:
            sent[node] += node.ban(keys(f"{prefix}:ban", 300)) + node.refuse(keys(prefix, 300))

    def wait_for_delivery(before):
        relay.wait_until(lambda: relay.cursors() != before)

    burst("first")
    relay = relay_of([a, b], broker)
    wait_for_delivery({})
    relay.kill()
    saved = relay.cursors()
    burst("no relay")
    relay.start()
    wait_for_delivery(saved)

    broker.kill()
    burst("no broker")
    relay.wait_for_log("WARNING broker")
    saved = relay.cursors()
    relay.kill()  # What it had read and not delivered goes with it.
    assert saved.get(a.name) != a.run("RL.EVENTS", "$")[0]
    relay.start()
    broker.start()
    relay.catch_up_with(a, b)

    with relay.stalled():
        a.ban(["never read"])
        a.kill()
    sent[b] += b.ban(["while a is down"])
    relay.catch_up_with(b)
    a.start()
    sent[a] += [TYPES]
    burst("restarted")
    relay.catch_up_with(a, b)

    events = broker.events(name)
    assert story(events, b) == sent[b]
    # A read that was on its way as the relay stopped may have seen that ban.
    assert [key for key in story(events, a) if key != "never read"] == sent[a]


def test_one_relay_outlives_its_broker(start, relay_of, broker, name):
    node = start(Node)
    relay = relay_of([node], broker)
    sent = node.ban(keys("before", 5))
    relay.catch_up_with(node)
    saved = relay.cursors()
    broker.kill()
    sent += node.ban(keys("during", 5))
    relay.wait_for_log("WARNING broker")
    assert relay.cursors() == saved
    broker.start()
    relay.catch_up_with(node)
    assert [event["key"] for event in broker.events(name)] == sent


def test_a_broker_that_accepts_and_then_stalls(start, rabbitmq, name):
    node = start(Node)
    sent = node.ban(["k"])
    with rabbitmq.stalled():
        url = f"{rabbitmq.url}?stack_timeout=3"
        relay = start(Relay, "--from", node.url, "--to", url, "--name", name)
        relay.wait_for_log("WARNING broker")
    relay.catch_up_with(node)
    assert story(rabbitmq.events(name), node) == sent


def test_a_broker_that_stalls_between_events(start, broker, name):
    node = start(Node)
    impatience = "heartbeat=1" if broker.url.startswith("amqp") else "socket_timeout=1"
    relay = start(Relay, "--from", node.url, "--to", f"{broker.url}?{impatience}", "--name", name)
    sent = []
    for key in "first", "second":
        sent += node.ban([key])
        relay.catch_up_with(node)
    warnings = relay.log().count("WARNING broker")
    with broker.stalled():
        sent += node.ban(["during"])
        relay.wait_until(lambda: relay.log().count("WARNING broker") > warnings)
    relay.catch_up_with(node)
    assert story(broker.events(name), node) == sent


def test_a_node_over_maxmemory_is_read(start, relay_of, stream, name):
    node = start(Node)
    sent = node.ban(keys("k", 3))
    node.admin.config_set("maxmemory", 1)
    relay_of([node], stream).catch_up_with(node)
    assert story(stream.events(name), node) == sent


def test_every_type_arrives_in_order(start, relay_of, stream, name):
    node = start(Node)
    node.refuse(["k"])
    node.run("RL.TAKE", "k", "FIXED 1 1h SHADOW", "COST", 2)
    node.run("RL.TAKE", "k", "FIXED 1 1h WARN 80%")
    node.ban(["k"])
    for command in "UNBAN k", "ASSIGN k a 1/hour", "UNASSIGN k a", "GRANT k g 5", "REVOKE k g":
        node.run(*f"RL.{command}".split())
    node.run("RL.RESET", "k")
    node.admin.config_set("ratelimit.policies", "a: 1/hour")
    relay_of([node], stream).catch_up_with(node)
    assert [event["type"] for event in stream.events(name)] == TYPES


def test_more_events_than_one_read_holds(start, relay_of, stream, name):
    node = start(Node)
    sent = node.ban(keys("ban", 5100)) + node.each(keys("ban", 5100), "RL.UNBAN")
    relay_of([node], stream).catch_up_with(node)
    assert story(stream.events(name), node) == sent


def test_a_full_queue_holds_the_cursor_back(start, relay_of, rabbitmq, name):
    with rabbitmq.connect() as connection:
        limit = {"x-max-length": 3, "x-overflow": "reject-publish"}
        connection.channel().queue_declare(name, durable=True, arguments=limit)
    node = start(Node)
    sent = node.ban(keys("k", 8))
    relay = relay_of([node], rabbitmq)
    relay.wait_for_log("WARNING broker")
    relay.wait_until(relay.cursors)
    assert relay.cursors() == {node.name: rabbitmq.events(name)[2]["id"]}
    wait_until(lambda: len(rabbitmq.events(name)) >= len(sent))
    assert [event["key"] for event in rabbitmq.events(name)] == sent


def test_a_full_stream_holds_the_cursor_back(start, relay_of, stream, name):
    stream.admin.config_set("maxmemory", 1)
    node = start(Node)
    sent = node.ban(keys("k", 8))
    relay = relay_of([node], stream)
    relay.wait_for_log("maxmemory")
    assert relay.cursors() == {}
    stream.admin.config_set("maxmemory", 0)
    relay.catch_up_with(node)
    assert story(stream.events(name), node) == sent


@pytest.mark.parametrize("types", ["banned", "banned,limited"])
def test_a_flood_of_refusals_loses_no_ban(start, relay_of, stream, name, types):
    node = start(Node)
    relay = relay_of([node], stream, "--type", types)
    relay.catch_up_with(node)
    relay.kill()
    node.ban(["early"])
    flood = node.refuse(keys("flood", 10_500))
    node.ban(["late"])
    relay.start()
    relay.catch_up_with(node)
    held = ["early", "late"] if types == "banned" else [["limited"], "early", *flood[500:], "late"]
    assert story(stream.events(name), node) == held


def test_repeats_keep_their_ids_gaps_included(start, relay_of, stream, name):
    node = start(Node)
    relay = relay_of([node], stream, "--type", "banned")
    relay.catch_up_with(node)
    relay.kill()
    file = relay.directory / "cursors.json"
    before_the_restart = file.read_bytes()
    node.kill()
    node.start()
    node.ban(["k"])
    for _ in range(2):
        file.write_bytes(before_the_restart)
        relay.start()
        relay.catch_up_with(node)
        relay.kill()
    events = stream.events(name)
    assert [event["type"] for event in events] == ["gap", "banned"] * 2
    assert story(events, node) == [["banned"], "k"]
    assert events[0]["reason"] == "the cursor is from another node or from before a restart"


def test_filters_and_the_fields_of_an_event(start, relay_of, broker, name):
    node = start(Node)
    node.ban(["other", 'login:"zoë"\n', b"login:\xff"])
    node.refuse(["login:refused"])
    node.run("RL.UNBAN", b"login:\xff")
    relay_of([node], broker, "--type", "Banned, unbanned", "--match", "login:*").catch_up_with(node)
    events = broker.events(name)
    assert [(event["type"], event["key"]) for event in events] == [
        ("banned", 'login:"zoë"\n'),
        ("banned", "login:\\xff"),
        ("unbanned", "login:\\xff"),
    ]
    ban = events[0]
    assert ban.keys() >= {"id", "type", "time_ms", "node", "key", "policy", "rule", "grant"}
    assert (ban["until_ms"] - ban["time_ms"], ban["user"]) == (3_600_000, "default")


def test_a_hung_node_does_not_stop_the_others(start, relay_of, stream, name):
    hung, well = start(Node), start(Node)
    hung.ban(["a"])
    well.ban(["b"])
    with hung.stalled():
        relay = relay_of([hung, well], stream)
        relay.catch_up_with(well)
    relay.catch_up_with(hung)
    assert [event["key"] for event in stream.events(name)] == ["b", "a"]


def test_a_cluster_through_a_new_node_a_failover_and_a_departure(start, relay_of, stream, name):
    old, new = start(Member), start(Member)
    old.run("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: "cluster_state:ok" in old.run("CLUSTER", "INFO"))
    relay = relay_of([old], stream, "--cluster", "--type", "banned")
    old.ban(["alone"])
    relay.catch_up_with(old)

    new.run("CLUSTER", "MEET", HOST, old.port, old.bus_port)
    wait_until(lambda: old.id in new.run("CLUSTER", "NODES"))
    new.run("CLUSTER", "REPLICATE", old.id)
    wait_until(lambda: new.admin.info().get("master_link_status") == "up")
    relay.catch_up_with(new)
    relay.kill()
    old.ban(["before the failover"])
    new.run("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: old.admin.info()["role"] == "slave")
    wait_until(lambda: "cluster_state:ok" in new.run("CLUSTER", "INFO"))
    new.ban(["after the failover"])
    relay.start()
    relay.catch_up_with(old, new)

    old.run("CLUSTER", "RESET")  # As redis-cli's del-node does, this leaves it running.
    new.run("CLUSTER", "FORGET", old.id)
    relay.wait_until(lambda: relay.cursors().keys() == {new.name})
    new.ban(["after the departure"])
    relay.catch_up_with(new)
    events = stream.events(name)
    assert story(events, old) == ["alone", "before the failover", ["banned"]]
    assert story(events, new) == ["after the failover", "after the departure"]


def test_the_readmes_user_is_enough_and_its_password_stays_secret(start, stream):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    [rule] = [line for line in readme.splitlines() if line.startswith("ACL SETUSER")]
    node, secret = start(Node), "s3cr@t/word"
    node.admin.config_set("requirepass", "admin")
    node.run(*rule.replace("PASSWORD", secret).split())
    node.ban(["k"])
    url = f"redis://relay:{quote(secret, safe='')}@{node.name}"
    relay = start(Relay, environment={"RELAY_FROM": url, "RELAY_TO": stream.url})
    relay.catch_up_with(node)
    node.kill()
    relay.wait_for_log(f"WARNING {node.name}")
    [event] = stream.events("ratelimit.events")
    assert "s3cr" not in f"{event} {relay.log()} {relay.cursors()}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--type", "bans"], "'bans' is not one of limited"),
        (["--match", "login:["], "--match: invalid MATCH"),
        (["--to", "localhost"], "--to must start with one of amqp://"),
        (["--from", "localhost"], "must specify one of the following schemes"),
        (["--name", ""], "--name is empty"),
        (["--cursors", "missing/cursors.json"], "No such file or directory"),
    ],
)
def test_a_bad_option_ends_it_with_the_cause(start, stream, options, message):
    node = start(Node)
    node.ban(["login:ann"])
    relay = start(Relay, "--from", node.url, "--to", stream.url, *options)
    assert relay.process.wait(PATIENCE) != 0
    assert message in relay.log()
    assert "Traceback" not in relay.log()
    assert stream.admin.dbsize() == 0


@pytest.mark.parametrize("text", ["", "notes", "[]", '{"node": 5}', '{"name": "app"}'])
def test_another_file_is_not_taken_for_its_cursors(start, relay_of, stream, tmp_path, text):
    file = tmp_path / "file"
    file.write_text(text)
    relay = relay_of([start(Node)], stream, "--cursors", file)
    assert relay.process.wait(PATIENCE) != 0
    assert "is not a file of cursors" in relay.log()
    assert file.read_text() == text


def test_a_queue_that_is_deleted_is_declared_again(start, relay_of, rabbitmq, name):
    node = start(Node)
    relay = relay_of([node], rabbitmq)
    for key in "first", "second":  # pika has the relay reconnect once, after it declares a queue.
        node.ban([key])
        relay.catch_up_with(node)
    with rabbitmq.connect() as connection:
        connection.channel().queue_delete(name)
    node.ban(["after"])
    relay.catch_up_with(node)
    assert [event["key"] for event in rabbitmq.events(name)] == ["after"]
    assert "unroutable" in relay.log()
