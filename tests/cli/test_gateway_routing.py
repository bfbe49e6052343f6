"""Shifting, hedging and balancing in the real gateway. The unit tests hold the policy to exact times."""

import time
from contextlib import ExitStack

from support import wait_for
from support.gateway import chat, raw_request
from support.upstream_scripts import Hanging, good, refusing

QUICK = ("--ttft", "5ms", "--output-tokens", 1)


def bench(tailgate, url, *flags):
    common = ("--model", "m", "--output-tokens", 1, "--warmup", 0, "--json")
    return tailgate("bench", "--url", url, *common, *flags, expect=0).json


def served_by(reply):
    assert reply.status == 200, reply.body
    return reply.headers["x-tailgate-upstream"]


def test_hedging_takes_stalls_out_of_the_tail_from_a_cold_start(tailgate, gateway, sim):
    """A stall is far longer than load on the machine can make a reply."""
    stalling = ("--ttft", "50ms", "--stall-rate", "4%", "--stall", "5s")
    running = gateway(sim(*stalling, "--seed", 1), sim(*stalling, "--seed", 2), route={"hedge": "10%"}, log="log")
    summary = bench(tailgate, running.url, "--concurrency", 25, "--requests", 600)
    assert summary["requests"]["ok"] == 600
    records = running.records()
    assert sum(record["e2e_ms"] >= 5000 for record in records) <= 10  # Of about 24 that stall.
    assert 12 <= sum(len(record["attempts"]) - 1 for record in records) <= 65
    raced = [record for record in records if record["upstream"] == "b"]
    assert raced
    for record in raced:
        assert [(each["reason"], each["outcome"]) for each in record["attempts"][:2]] == [
            ("first", "cancelled"),
            ("hedge", "ok"),
        ]
        assert record["e2e_ms"] > record["attempts"][1]["start_ms"] > 50


def test_traffic_leaves_a_slow_target_stays_away_through_a_reload_and_returns(tailgate, gateway, sim):
    first = sim("--ttft", "60s")
    running = gateway(first, sim(*QUICK), route={"healthy": "e2e.p95<=500ms", "deadline": "4s"}, log="log")
    assert bench(tailgate, running.url, "--concurrency", 8, "--requests", 60)["requests"]["ok"] == 60
    running.process.wait_for_output(r"a is unhealthy: .* break e2e.p95<=500ms", "stderr")
    assert running.reload(running.file.read_text())
    assert sum(running.chat().headers["x-tailgate-attempts"] != "1" for _ in range(10)) <= 1

    first.process.stop()
    tailgate.start("sim", "--port", first.port, *QUICK).wait_for_output("http://")
    wait_for(lambda: served_by(running.chat()) and "a is healthy again" in running.process.stderr, "the return")
    assert [served_by(running.chat()) for _ in range(5)] == ["a"] * 5
    records = running.records()
    assert sum(record["attempts"][0]["upstream"] == "a" for record in records[:60]) <= 16
    assert sum(record["attempts"][0]["reason"] == "probe" for record in records) >= 20


def test_weights_share_traffic_but_a_conversation_stays_on_one_target(gateway, sim):
    targets = [{"upstream": "a", "weight": 2}, {"upstream": "b", "weight": 1}]
    steady = ("--ttft", "20ms", "--output-tokens", 1)
    running = gateway(sim(*steady), sim(*steady), route={"targets": targets})
    assert 15 <= [served_by(running.chat()) for _ in range(30)].count("a") <= 25
    homes = set()
    for topic in range(4):
        turns = [{"role": "user", "content": f"Topic {topic}. " * 30}]
        upstreams = {served_by(running.chat(messages=turns * count)) for count in range(1, 5)}
        assert len(upstreams) == 1
        homes |= upstreams
    assert homes == {"a", "b"}


def test_one_shared_prefix_does_not_keep_a_light_target_idle_under_load(gateway, upstream):
    heavy, light = upstream(Hanging()), upstream(Hanging())
    running = gateway(heavy, light, route={"targets": [{"upstream": "a", "weight": 9}, {"upstream": "b", "weight": 1}]})
    request = raw_request(chat(messages=[{"role": "user", "content": "The same rules. " * 30}]))
    with ExitStack() as callers:
        for _ in range(60):
            callers.enter_context(running.connect(request))
        wait_for(lambda: len(heavy.requests) + len(light.requests) == 60, "every call")
    assert 3 <= len(light.requests) <= 10


def test_a_request_that_is_turned_away_uses_up_no_targets_turn(gateway, upstream):
    a, b = upstream(Hanging()), upstream(Hanging())
    targets = [{"upstream": "a", "weight": 1}, {"upstream": "b", "weight": 1}]
    running = gateway(a, b, route={"targets": targets}, limits={"in_flight": 1})
    for sent in range(1, 5):
        with running.connect(raw_request(chat())):
            wait_for(lambda sent=sent: len(a.requests) + len(b.requests) == sent, "the call")
            assert running.chat().status == 503
        wait_for(lambda: running.in_flight == 0, "the room to be given back")
    assert (len(a.requests), len(b.requests)) == (2, 2)


def in_turn(scripts):
    """Uses up the list, and then answers well."""

    def serve(request):
        script = scripts.pop(0) if scripts else good
        script(request)

    return serve


def reasons(record):
    return [(each["upstream"], each["reason"]) for each in record["attempts"]]


def test_requests_beyond_the_burst_give_up_on_a_target_that_hangs(tailgate, gateway, sim):
    running = gateway(sim("--ttft", "60s"), sim(*QUICK), route={"deadline": "5s"}, log="log")
    bench(tailgate, running.url, "--concurrency", 60, "--requests", 60)
    records = running.records()
    assert [[name for name, _ in reasons(record)] for record in records] == [["a", "b"]] * 60
    moved = [record["attempts"] for record in records if reasons(record)[1] == ("b", "fallback")]
    assert len(moved) >= 60 - 6 - 22  # No more overlap than the budget allows.
    for first, second in moved:
        assert first["outcome"] == "timeout"
        assert first["start_ms"] + first["e2e_ms"] <= second["start_ms"] + 0.001


def test_a_rescuer_that_starts_early_does_not_hide_a_target_that_hangs(gateway, upstream):
    def slow_at_first(request):
        time.sleep(1.2 if len(backup.requests) == 1 else 0)
        good(request)

    backup = upstream(slow_at_first)
    running = gateway(upstream(Hanging()), backup, route={"deadline": "1700ms"})
    running.chat({"x-routing": "prefer=b"})
    assert [served_by(running.chat()) for _ in range(12)] == ["b"] * 12
    running.process.wait_for_output("a is unhealthy", "stderr")


def test_a_waiting_request_is_rescued_once_an_upstreams_rest_is_over(gateway, upstream):
    first = upstream(in_turn([refusing(400), Hanging()]))
    backup = upstream(in_turn([refusing(429, "slow down", "Retry-After: 1")]))
    running = gateway(first, backup, route={"deadline": "3s"})
    assert running.chat({"x-routing": "prefer=b"}).status == 400
    assert served_by(running.chat()) == "b"


def test_an_unhealthy_target_that_serves_for_want_of_another_is_still_hedged(gateway, upstream):
    scripts = []
    only = upstream(in_turn(scripts))
    running = gateway(only, route={"hedge": "10%", "deadline": "20s"})
    served_by(running.chat())
    scripts[:] = [refusing(429)] * 100
    wait_for(lambda: running.chat() and "a is unhealthy" in running.process.stderr, "the shift")
    scripts[:] = [Hanging()]
    assert served_by(running.chat()) == "a"
