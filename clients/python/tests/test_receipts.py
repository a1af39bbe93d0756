"""The module's receipts under plain redis-py with its default retries. The package is not used.

10,000 pieces of work are charged and settled while something goes wrong. The balances must come
to exactly their true costs.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import redis

from proxy import LossyProxy
from servers import HOST, PATIENCE, Cluster, Server

JOBS, WORKERS = 10_000, 8
# A key keeps 10,000 receipts, so none is dropped here. The tag puts all in the first node's slots.
KEYS = [f"{{b}}{n}" for n in range(4)]
RULES = ["FIXED 1000000 1d", "SLIDING 1000000000 1d OF tokens", "LEASE 1000 1h"]
PLAN = ", ".join(RULES)


def send(client, *words):
    """If redis-py runs out of retries, as it may while a busy machine restarts, we go again."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return client.execute_command("RL.TAKE", *words)
        except (redis.ConnectionError, redis.TimeoutError):
            assert time.monotonic() < deadline


def run_jobs(client, *faults):
    """Each fault strikes in its turn while the workers are busy."""
    draw = random.Random(0).randint
    costs = [(draw(1, 4000), draw(0, 4000)) for _ in range(JOBS)]
    done = []

    def job(n):
        key, (estimate, true) = KEYS[n % len(KEYS)], costs[n]
        assert send(client, key, PLAN, "COST", f"tokens={estimate}", "ID", n)[0] == 0
        assert send(client, key, PLAN, "COST", f"tokens={true}", "SETTLE", n)[0] == 0
        done.append(n)

    with ThreadPoolExecutor(WORKERS) as pool:
        rounds = len(faults) or 1
        for index in range(rounds):
            jobs = [pool.submit(job, n) for n in range(index, JOBS, rounds)]
            if faults:
                jobs[len(jobs) // 10].result()
                assert not jobs[-1].done(), "the fault must strike under load"
                faults[index]()
            for each in jobs:
                each.result()

    assert len(done) == JOBS
    for index, key in enumerate(KEYS):
        replies = [send(client, key, rule, "COST", 0, "PEEK") for rule in RULES]
        true_costs = [true for _, true in costs[index :: len(KEYS)]]
        assert [r[1] - r[2] for r in replies] == [len(true_costs), sum(true_costs), 0]


def test_behind_a_stalled_server(server):
    def stall():
        with server.stalled():
            time.sleep(6)  # Past redis-py's timeout of 5 s.

    run_jobs(server.client(), stall)
    assert server.calls() > 2 * JOBS + len(KEYS) * len(RULES), "some calls ran twice"


def test_behind_a_proxy_that_drops_replies(server):
    with closing(LossyProxy(server.port, every=101)) as proxy:
        run_jobs(server.client(port=proxy.port))
    assert len(proxy.dropped) > 190 and server.repeats() > 0


def test_across_kill_9_with_appendfsync_always():
    with closing(Server("--appendonly", "yes", "--appendfsync", "always")) as server:

        def crash():
            server.kill()
            server.start()

        run_jobs(server.client(), crash, crash, crash)


def test_across_a_planned_failover():
    with closing(Cluster()) as cluster:
        primary, _, replica = cluster.nodes
        run_jobs(cluster.client(), cluster.fail_over)
        assert primary.calls() > 100 and replica.calls() > 100


def test_across_a_slot_migration():
    with closing(Cluster()) as cluster:
        source, target, _ = cluster.nodes
        slot = redis.crc.key_slot(KEYS[0].encode())

        def set_slot(node, *state):
            node.run("CLUSTER", "SETSLOT", slot, *state)

        def move(keys):
            source.admin.migrate(HOST, target.port, keys, 0, PATIENCE * 1000)

        def begin():
            set_slot(target, "IMPORTING", source.id)
            set_slot(source, "MIGRATING", target.id)
            move(KEYS[:2])

        def end():
            move(KEYS[2:])
            set_slot(target, "NODE", target.id)
            set_slot(source, "NODE", target.id)

        run_jobs(cluster.client(), begin, end)
        assert source.calls() > 100 and target.calls() > 100
