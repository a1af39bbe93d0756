"""Work that takes time: its lease, its receipt, its id and its settlement."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from proxy import LossyProxy
from redis_ratelimit import Refused, UsageError, _settlements
from servers import PATIENCE, wait_until

REQUESTS, TOKENS, LEASE = "FIXED 5 1h", "SLIDING 1000 1h OF tokens", "LEASE 1 1h"
LLM = f"{REQUESTS}, {TOKENS}, {LEASE}"


def used(backend, key="k"):
    return [backend.used(key, rule) for rule in (REQUESTS, TOKENS, LEASE)]


def refusal(limiter, *arguments, **options):
    with pytest.raises(Refused) as refused, limiter.charge(*arguments, **options):
        pytest.fail("the block ran")
    return refused.value.decision


def run(limiter, *arguments, **options):
    with limiter.charge(*arguments, **options) as charge:
        return charge.decision


class TestSettling:
    def test_it_charges_the_true_cost_and_frees_the_lease(self, connect, backend):
        with connect(backend).charge("k", LLM, {"tokens": 800}) as charge:
            assert used(backend) == [1, 800, 1]
            assert charge.settle({"tokens": 120})
            assert used(backend) == [1, 120, 0]
        assert used(backend) == [1, 120, 0]

    @pytest.mark.parametrize(("plan", "estimate"), [(TOKENS, 1), (TOKENS, {"tokens": 0}), (LLM, 0)])
    def test_work_with_no_estimate(self, connect, server, plan, estimate):
        with connect(server).charge("k", plan, estimate) as charge:
            assert charge.settle({"tokens": 120})
            assert charge.settle({"tokens": 120})
        assert used(server) == [0, 120, 0]

    def test_one_that_redis_rejects_raises_and_the_lease_is_freed(self, connect, server):
        charging = connect(server).charge("k", f"{TOKENS}, {LEASE}", {"tokens": 800})
        with pytest.raises(UsageError, match="name the unit"), charging as charge:
            charge.settle(120)
        assert used(server) == [0, 800, 0]

    def test_the_anchor_goes_with_it(self, connect, server):
        limiter, plan = connect(server), "FIXED 9 1mo OF tokens"
        anchor = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 7200))
        with limiter.charge("k", plan, anchor=anchor) as charge:
            assert 6000 < charge.settle({"tokens": 5}).reset <= 7200

    def test_an_error_frees_the_lease_and_the_estimate_stands(self, connect, backend):
        with pytest.raises(ZeroDivisionError), connect(backend).charge("k", LLM, {"tokens": 800}):
            raise ZeroDivisionError
        assert used(backend) == [1, 800, 0]

    def test_cancel_gives_back_every_unit_and_the_lease(self, connect, backend):
        with connect(backend).charge("k", LLM, {"tokens": 800}, also=[("a", LLM)]) as charge:
            assert charge.cancel() and charge.is_settled
            assert used(backend) == used(backend, "a") == [0, 0, 0]
        assert used(backend) == [0, 0, 0]

    def test_only_the_units_that_it_names_change(self, connect, server):
        with connect(server).charge("k", LLM, {"tokens": 800}) as charge:
            assert charge.settle(0)
            charge.cancel()  # The first word stands.
        assert used(server) == [0, 800, 0]

    def test_a_cancelled_job_is_not_run_again(self, connect, server):
        limiter = connect(server)
        with pytest.raises(ZeroDivisionError), limiter.charge("k", LLM, id="job") as charge:
            charge.cancel()
            raise ZeroDivisionError
        assert refusal(limiter, "k", LLM, id="job").status == "settled"
        assert used(server) == [0, 0, 0]

    def test_it_is_too_late_after_a_block_with_a_lease(self, connect, server):
        with connect(server).charge("k", LLM, {"tokens": 800}) as charge:
            pass
        with pytest.raises(UsageError, match="too late"):
            charge.cancel()
        with pytest.raises(UsageError, match="too late"):
            charge.settle({"tokens": 5})

    def test_a_charge_with_nothing_to_settle_is_one_call(self, connect, server):
        run(connect(server), "k", REQUESTS)
        assert server.calls() == 1

    def test_another_process_can_settle(self, connect, server):
        with connect(server).charge("k", LLM, {"tokens": 800}) as charge:
            assert connect(server).settle("k", LLM, charge.id, {"tokens": 5})
        assert used(server) == [1, 5, 0]

    def test_it_is_retried_after_an_outage(self, connect, server):
        with connect(server).charge("k", LLM, {"tokens": 800}) as charge:
            server.admin.replicaof("127.0.0.1", server.port)  # It keeps its keys, read-only.
            assert charge.settle({"tokens": 120}).error
        server.admin.replicaof("NO", "ONE")
        wait_until(lambda: used(server) == [1, 120, 0])

    def test_a_lost_reply_does_not_settle_twice(self, connect, server):
        with closing(LossyProxy(server.port, every=2)) as proxy:
            limiter = connect(server, client={"port": proxy.port})
            with limiter.charge("k", TOKENS, {"tokens": 1}) as charge:
                assert charge.settle({"tokens": 120}).error
            wait_until(lambda: server.calls() == 3)
        assert used(server) == [0, 120, 0]

    def test_work_that_failed_open_is_billed_when_redis_is_back(self, connect, server):
        with server.stopped(), connect(server, "open").charge("k", LLM) as charge:
            charge.settle({"tokens": 120})
        wait_until(lambda: used(server) == [1, 120, 0])

    @pytest.mark.parametrize("end", ["overdue", "closed", "crowded"])
    def test_one_that_never_arrives_is_logged(self, connect, server, caplog, monkeypatch, end):
        monkeypatch.setattr(_settlements, "MAX_PENDING", 0 if end == "crowded" else 9)
        limiter, keep = connect(server), 0.5 if end == "overdue" else 3600
        with limiter.charge("k", TOKENS, id="job", keep=keep) as charge:
            server.kill()
            charge.settle({"tokens": 120})
        if end == "closed":
            limiter.close()
        wait_until(lambda: "settle id b'job' on key b'k', cost {'tokens': 120}" in caplog.text)

    def test_a_receipt_that_has_gone_is_logged(self, connect, server, caplog):
        with connect(server).charge("k", LLM) as charge:
            server.admin.delete("k")
            assert charge.settle({"tokens": 120}).status == "unknown-id"
        assert "could not settle" in caplog.text


class TestLongWork:
    @pytest.mark.parametrize("options", [{}, {"id": "job"}], ids=["anonymous", "named"])
    def test_it_keeps_its_lease_and_receipt_and_no_longer(self, connect, frozen, options):
        """The server's clock moves only between renewals, so no load can make one late."""
        limiter, plan = connect(frozen), f"{TOKENS}, LEASE 1 300ms"
        with limiter.charge("k", plan, keep=0.3, **options) as charge:
            for _ in range(4):
                frozen.advance(0.2)
                frozen.wait_for_calls(2)
            assert refusal(limiter, "k", plan).status == "limited"
            assert charge.settle({"tokens": 120}) and not charge.is_lost
        calls = frozen.calls()
        time.sleep(0.3)
        assert frozen.calls() == calls
        assert used(frozen) == [0, 120, 0]

    def test_a_receipt_is_kept_without_a_lease(self, connect, frozen):
        with connect(frozen).charge("k", TOKENS, keep=0.3) as charge:
            for _ in range(3):
                frozen.advance(0.2)
                frozen.wait_for_calls(2)
            assert charge.settle({"tokens": 120})

    def test_a_lease_that_is_lost_is_reported(self, connect, server, caplog):
        with connect(server).charge("k", "LEASE 1 300ms") as charge:
            server.admin.delete("k")
            wait_until(lambda: charge.is_lost)
        assert "could not extend" in caplog.text


class TestRedelivery:
    @pytest.mark.parametrize("plan", [LLM, f"{REQUESTS}, {TOKENS}"])
    def test_a_job_that_raised_runs_again_and_is_charged_once(self, connect, backend, plan):
        limiter = connect(backend)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError), limiter.charge("k", plan, {"tokens": 9}, id="j"):
                raise ZeroDivisionError
            wait_until(lambda: used(backend) == [1, 9, 0])
        with limiter.charge("k", plan, {"tokens": 9}, id="j") as charge:
            assert charge.decision.status == "repeated"
            assert used(backend) == [1, 9, int(plan == LLM)]
            charge.settle({"tokens": 5})
        assert refusal(limiter, "k", plan, {"tokens": 9}, id="j").status == "settled"
        assert used(backend) == [1, 5, 0]

    def test_the_place_of_a_job_that_raised_is_free_at_once(self, connect, server):
        limiter = connect(server)
        for job in range(200):
            with pytest.raises(ZeroDivisionError), limiter.charge("k", LEASE, id=job):
                raise ZeroDivisionError

    def test_a_duplicate_neither_runs_nor_frees_the_place(self, connect, backend):
        first, second = connect(backend), connect(backend)
        with first.charge("k", LLM, id="job"):
            assert refusal(second, "k", LLM, id="job").status == "running"
            assert used(backend) == [1, 0, 1]
        assert used(backend) == [1, 0, 0]
        assert [key for node in backend.nodes[:2] for key in node.admin.scan_iter()] == ["k"]


class TestWaitingForAPlace:
    def test_without_max_wait_it_is_refused_and_a_freed_place_is_seen(self, connect, server):
        limiter, other = connect(server), connect(server, cache_refusals=3600)
        with limiter.charge("k", LLM):
            assert refusal(other, "k", LLM).limit == 1
        assert run(other, "k", LLM)

    def test_a_crowd_takes_turns_on_one_connection(self, connect, backend):
        limiter, node = connect(backend, client={"max_connections": 2}), backend.owner("k")
        plan, inside = f"FIXED 100 1h, {LEASE}", threading.Lock()

        def work(_):
            with limiter.charge("k", plan, max_wait=PATIENCE):
                assert inside.acquire(blocking=False)
                inside.release()

        with ThreadPoolExecutor(20) as pool, limiter.charge("k", plan):
            calls = node.calls()
            outcomes = pool.map(work, range(20))
            wait_until(lambda: node.calls() > calls + 20 and node.waiting())
            assert node.waiting() == 1
            assert limiter.take("other", "1/hour")
        assert len(list(outcomes)) == 20
        assert backend.used("k", "FIXED 100 1h") == 21

    def test_it_is_refused_when_its_time_is_up_and_costs_nothing(self, connect, server):
        limiter = connect(server)
        with limiter.charge("k", LLM), ThreadPoolExecutor(3) as pool:
            start = time.monotonic()
            decisions = list(pool.map(lambda _: refusal(limiter, "k", LLM, max_wait=0.3), "abc"))
            assert time.monotonic() - start >= 0.29
        assert {decision.status for decision in decisions} == {"limited"}
        assert used(server) == [1, 0, 0]

    def test_it_waits_for_a_place_and_a_turn_together(self, connect, server):
        limiter, plan = connect(server), f"SLIDING 1 1s, {LEASE}"
        with ThreadPoolExecutor(1) as pool, limiter.charge("k", plan):
            waiter = pool.submit(run, limiter, "k", plan, max_wait=PATIENCE)
            wait_until(lambda: server.waiting() or waiter.done())
        assert waiter.result()

    def test_it_does_not_wait_in_vain(self, connect, server):
        limiter, plan = connect(server), f"FIXED 1 1d, {LEASE}"
        with limiter.charge("k", plan):
            assert refusal(limiter, "k", plan, max_wait=3600).wait > 3600
        assert refusal(limiter, "k", "LEASE 0 1h", max_wait=3600).wait == math.inf

    def test_the_place_of_a_job_that_raised_goes_to_the_next(self, connect, server):
        limiter = connect(server)
        with ThreadPoolExecutor(1) as pool:
            with pytest.raises(ZeroDivisionError), limiter.charge("k", LLM, id="job"):
                waiter = pool.submit(run, limiter, "k", LLM, max_wait=3600)
                wait_until(server.waiting)
                raise ZeroDivisionError
            assert waiter.result(PATIENCE)

    def test_a_broken_line_is_joined_again(self, connect, server):
        limiter = connect(server, "open")
        with ThreadPoolExecutor(1) as pool, limiter.charge("k", LLM):
            waiter = pool.submit(run, limiter, "k", LLM, max_wait=PATIENCE)
            wait_until(server.waiting)
            [held] = [each for each in server.admin.client_list() if "b" in each["flags"]]
            server.admin.client_kill_filter(_id=held["id"])
            wait_until(lambda: any("b" in each["flags"] for each in server.admin.client_list()))
        assert waiter.result().status == "allowed"


class TestSeveralKeys:
    @pytest.fixture(params=["{a}:user", "b"], ids=["one slot", "two slots"])
    def user(self, request):
        return request.param

    def test_all_are_charged_and_settled(self, connect, backend, user):
        with connect(backend).charge(user, LLM, {"tokens": 800}, also=[("a", LLM)]) as charge:
            assert [limit.key for limit in charge.decision.limits] == [user] * 3 + ["a"] * 3
            assert used(backend, user) == used(backend, "a") == [1, 800, 1]
            assert charge.settle({"tokens": 120})
        assert used(backend, user) == used(backend, "a") == [1, 120, 0]

    @pytest.mark.parametrize("options", [{}, {"id": "job"}], ids=["anonymous", "named"])
    def test_a_refusal_by_one_costs_the_others_nothing(self, connect, backend, user, options):
        limiter = connect(backend)
        with limiter.charge("a", LEASE):
            assert refusal(limiter, user, LLM, also=[("a", LEASE)], **options).limit == 1
            assert used(backend, user) == [0, 0, 0]
        assert run(limiter, user, LLM, also=[("a", LEASE)], **options)

    def test_a_plan_of_units_needs_no_estimate(self, connect, backend, user):
        with connect(backend).charge(user, TOKENS, also=[("a", TOKENS)]) as charge:
            assert charge.settle({"tokens": 120})
        assert used(backend, user) == used(backend, "a") == [0, 120, 0]

    def test_take_leaks_no_lease(self, connect, backend, user):
        with pytest.raises(UsageError, match="LEASE"):
            connect(backend).take(user, LLM, also=[("a", REQUESTS)])
        assert used(backend, user) == [0, 0, 0]
