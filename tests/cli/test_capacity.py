"""`tailgate capacity` against servers whose limit is known."""

import resource
import signal
import threading

import pytest

from support import read_json, read_records, wait_for
from support.chat_mock import answer_with_usage, hang, prompts, refuse
from support.mock_servers import Http1Server

SHORT = ["--hold", "50ms", "--requests", 5, "--warmup", 2, "--output-tokens", 1]
NO_ERRORS = ["--slo", "error_rate<=0%"]


@pytest.fixture
def capacity(tailgate):
    def run(server, *flags, expect=0, **popen):
        return tailgate(
            "capacity",
            "--url",
            server.url,
            "--model",
            "m",
            *SHORT,
            *flags,
            "--out",
            "out",
            "--json",
            expect=expect,
            **popen,
        )

    return run


def steps_of(result):
    return [(step["load"], step["verdict"]) for step in result.json["steps"]]


def answer_of(result):
    return result.json["capacity"]["load"], result.json["capacity"]["limited_by"]


def test_it_finds_the_number_of_slots_and_each_step_is_a_run(tailgate, capacity, sim, tmp_path):
    server = sim("--ttft", "60ms", "--slots", 5, "--queue-limit", 0)
    result = capacity(server, *NO_ERRORS, "--concurrency", "2..64", "--label", "gpu=none")
    found = result.json
    assert answer_of(result) == (5, "error_rate<=0%")
    assert (found["capacity"]["fails_at"], found["capacity"]["confirmed"], found["simulated"]) == (6, True, True)
    assert read_json(tmp_path / "out/capacity.json") == found
    assert (tmp_path / "out/report.html").stat().st_size > 1000
    best = found["steps"][found["capacity"]["step"]]
    rebuilt = tailgate("report", f"out/{best['folder']}", "--json", expect=0).json
    assert rebuilt["requests"]["ok"] == best["requests"]["ok"] >= 25
    assert (rebuilt["throughput"], rebuilt["labels"]) == (best["throughput"], {"gpu": "none"})
    assert read_json(tmp_path / "out" / best["folder"] / "run.json")["config"]["concurrency"] == 5
    assert "already holds" in capacity(server, *NO_ERRORS, "--concurrency", 1, expect=2).stderr


def test_a_rate_that_the_server_cannot_keep_up_with_fails_under_any_rule(capacity, sim):
    server = sim("--ttft", "10ms", "--slots", 1)
    result = capacity(
        server,
        "--slo",
        "e2e.p50<=1m",
        "--rate",
        250,
        "--arrival",
        "constant",
        "--duration",
        "1h",
        "--hold",
        "1s",
        expect=3,
    )
    assert answer_of(result) == (None, "backlog")


def test_the_top_of_the_range_is_said_to_be_no_limit(tailgate, sim):
    screen = tailgate(
        "capacity", "--url", sim().url, *SHORT, "--slo", "e2e.max<=1m", "--concurrency", "3..4", expect=0
    ).stdout
    assert "Capacity: at least 4 at once" in screen
    assert "top of the range" in screen
    assert "(simulated)" in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_a_hopeless_step_is_abandoned_and_nothing_passes(capacity, sim):
    result = capacity(
        sim("--ttft", "100ms"), "--slo", "e2e.p95<=1ms", "--concurrency", "4..64", "--duration", "1h", expect=3
    )
    assert (answer_of(result), steps_of(result)) == ((None, "e2e.p95<=1ms"), [(4, "fail"), (4, "fail")])


def test_too_little_evidence_is_no_pass(capacity, sim):
    result = capacity(sim(), "--slo", "e2e.p99<=1m", "--concurrency", "1..2", expect=4)
    assert answer_of(result) == (None, "inconclusive")
    assert {verdict for _, verdict in steps_of(result)} == {"inconclusive"}


def test_the_limit_on_open_files_is_the_clients_limit(capacity, sim):
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))}
    assert answer_of(capacity(sim(), *NO_ERRORS, "--concurrency", "16..500", expect=4, **limit)) == (16, "client")


def test_a_cap_that_holds_the_rate_back_is_the_clients_limit(capacity, sim):
    result = capacity(sim(), "--slo", "e2e.max<=60ms", "--rate", 100, "--concurrency", 1, expect=4)
    assert answer_of(result) == (None, "client")


def test_no_prompt_comes_twice_and_every_request_is_recorded(capacity, serve, tmp_path):
    server = serve(Http1Server(answer_with_usage))
    result = capacity(server, *NO_ERRORS, "--concurrency", "1,2,3", "--think-time", "20ms", expect=None)
    assert len(set(prompts(server))) == len(server.requests) > 30
    first, *later = (read_records(tmp_path / "out" / step["folder"], warmup=True) for step in result.json["steps"])
    assert [record["warmup"] for record in first[:6]] == [True] * 5 + [False]
    assert sum(map(len, [first, *later])) == len(server.requests)


def test_a_step_waits_until_a_probe_succeeds_again(capacity, serve, tmp_path):
    def records(folder):
        return read_records(tmp_path / "out" / folder, warmup=True)

    refusals = threading.Semaphore(2)

    def busy_after_the_first_step(request):
        is_busy = (tmp_path / "out/capacity.json").exists() and refusals.acquire(blocking=False)
        refuse(request, 503) if is_busy else answer_with_usage(request)

    result = capacity(
        serve(Http1Server(busy_after_the_first_step)),
        *NO_ERRORS,
        "--concurrency",
        "1,2",
        "--think-time",
        "20ms",
        expect=None,
    )
    second = result.json["steps"][1]
    assert [(each["warmup"], each["outcome"]) for each in records(second["folder"])[:3]] == [
        (True, "error"),
        (True, "error"),
        (True, "ok"),
    ]
    assert second["requests"]["error"] == 0


def test_a_failure_on_a_server_that_has_not_drained_is_not_its_limit(capacity, serve, tmp_path):
    def script(request):
        refuse(request, 503) if (tmp_path / "out/capacity.json").exists() else answer_with_usage(request)

    flags = ["--concurrency", "1,2", "--think-time", "20ms", "--drain-timeout", 0]
    result = capacity(serve(Http1Server(script)), *NO_ERRORS, *flags, expect=4)
    assert (result.json["steps"][1]["reason"], result.json["capacity"]["fails_at"]) == ("not_drained", None)


def test_max_cost_holds_across_the_steps(capacity, sim, tmp_path):
    result = capacity(
        sim("--ttft", "30ms"), *NO_ERRORS, "--concurrency", "1..64", "--price", "request=1", "--max-cost", 40, expect=4
    )
    sent = sum(len(read_records(folder, warmup=True)) for folder in (tmp_path / "out").glob("*/"))
    assert sent == result.json["cost"]["total"] == 40
    assert (result.json["state"], result.json["capacity"]["limited_by"]) == ("cost_limit", "cost")


def test_the_preview_counts_every_step(tailgate, tmp_path):
    flags = [
        "capacity",
        "--url",
        "http://127.0.0.1:1/v1",
        "--model",
        "m",
        "--slo",
        "e2e.p95<=1s",
        "--dry-run",
        "--json",
    ]
    one, three = (
        tailgate(*flags, "--rate", loads, "--duration", "100s", expect=0).json["requests"]
        for loads in ("10", "10,20,30")
    )
    assert (one, three) == (pytest.approx(1000, rel=0.05), pytest.approx(6000, rel=0.05))
    assert not list(tmp_path.iterdir())


def test_the_guard_on_large_plans_counts_every_step(tailgate, serve):
    proxy = serve(Http1Server())  # Any traffic would end here.
    env = {"KEY": "sk-0123456789", "HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}"}
    flags = ["--url", "https://api.tailgate.invalid/v1", "--model", "m", "--api-key-env", "KEY", *NO_ERRORS]
    flags += ["--input-tokens", 1000, "--requests", 1000, "--concurrency", "1,2,3"]
    assert "above two million tokens" in tailgate("capacity", *flags, env=env, expect=2).stderr
    assert proxy.connections == 0


def test_an_interrupt_keeps_the_steps_so_far(tailgate, serve, tmp_path):
    def script(request):
        hang(request) if (tmp_path / "out/capacity.json").exists() else answer_with_usage(request)

    url = serve(Http1Server(script)).url
    process = tailgate.start(
        "capacity",
        "--url",
        url,
        "--model",
        "m",
        *SHORT,
        *NO_ERRORS,
        "--concurrency",
        "1,2",
        "--think-time",
        "20ms",
        "--out",
        "out",
        "--json",
    )
    wait_for((tmp_path / "out/02-concurrency-2/run.json").exists, "the second step")
    process.send_signal(signal.SIGINT)
    result = process.wait()
    assert (result.code, result.json["state"], result.json["capacity"]["limited_by"]) == (
        130,
        "interrupted",
        "unfinished",
    )
    assert result.json["steps"][1]["reason"] == "cut_short"


def test_where_nothing_succeeds_the_servers_words_are_given(capacity, serve):
    result = capacity(serve(Http1Server(refuse)), *NO_ERRORS, "--concurrency", "1..9", "--think-time", "20ms", expect=3)
    assert (answer_of(result), steps_of(result)) == ((None, "error_rate<=0%"), [(1, "fail")])
    assert "HTTP 500: broken" in result.stderr


def test_a_refused_key_judges_nothing_and_the_folder_can_be_used_again(capacity, serve, sim):
    result = capacity(
        serve(Http1Server(lambda request: refuse(request, 401))), *NO_ERRORS, "--concurrency", 1, expect=1
    )
    assert "401" in result.json["error"]["message"]
    assert answer_of(capacity(sim(), *NO_ERRORS, "--concurrency", 1)) == (1, "range")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--concurrency", "1..4"], "--slo is missing"),
        (NO_ERRORS, "the loads to try are missing"),
        ([*NO_ERRORS, "--concurrency", "8..4"], "--concurrency: the range ends below its start"),
        ([*NO_ERRORS, "--rate", "5:1m,50:10s"], "--rate: a step holds one load"),
        ([*NO_ERRORS, "--rate", "1..9", "--concurrency", "1..9"], "is a cap"),
        ([*NO_ERRORS, "--rate", "1..9", "--trace", "t.csv"], "--trace has its own arrivals"),
        ([*NO_ERRORS, "--rate", "1..9", "--cold-start", "true"], "--cold-start does not apply"),
        ([*NO_ERRORS, "--rate", "1..9", "--prefix-tokens", 9, "--cache", "both"], "two capacities"),
    ],
)
def test_flags_that_cannot_apply_are_refused(tailgate, flags, cause):
    assert cause in tailgate("capacity", "--url", "http://127.0.0.1:1/v1", "--dry-run", *flags, expect=2).stderr
