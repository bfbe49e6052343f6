"""What a run costs, the limits on that, and cold starts."""

import os

import pytest

from support import read_records, reserve_port, wait_for
from support.chat_mock import answer_with_usage, hang, refuse
from support.mock_servers import Http1Server, event


def billed(request):
    answer_with_usage(request, prompt_tokens=1000, completion_tokens=100, prompt_tokens_details={"cached_tokens": 600})


def test_cost_follows_the_usage_and_a_timeout_is_estimated(send, serve):
    server = serve(Http1Server(lambda request: [billed, billed, refuse, hang][request.number](request)))
    flags = ["--price", "in=3,cached=0.3,out=15", "--prompt", "word " * 995, "--timeout", "1s"]
    cost = send(server.url, *flags, requests=4).result.json["cost"]
    answered, timed_out = (400 * 3 + 600 * 0.3 + 100 * 15) / 1e6, 1000 * 3 / 1e6
    total = 2 * answered + timed_out
    wanted = {"total": total, "per_request": total / 4, "per_good_request": total / 2, "estimated": timed_out}
    assert cost == pytest.approx({**wanted, "estimated_requests": 1, "warmup": 0, "unpriced_requests": 0})


@pytest.mark.parametrize(("limit", "tokens"), [(500, 100), (60, 60)])
def test_a_broken_stream_is_costed_by_its_text_and_not_its_events(send, serve, limit, tokens):
    server = serve(Http1Server(lambda request: request.answer(body=event("the " * 100))))
    run = send(server.url, "--price", "out=1000000", "--output-tokens", limit, requests=1, expect=1)
    assert run.column("cost") == [tokens]


@pytest.mark.parametrize("load", [["--concurrency", 4, "--threads", 2], ["--concurrency", 50], ["--rate", 500]])
def test_max_cost_is_never_passed_and_counts_the_warm_up(tailgate, serve, load):
    server = serve(Http1Server(billed))
    flags = ["--url", server.url, "--model", "m", "--price", "request=0.1", "--max-cost", 3, "--duration", "1h", *load]
    summary = tailgate("bench", *flags, "--slo", "e2e.p50<=30s", "--json", expect=4).json
    assert len(server.requests) == 30
    assert (summary["cost"]["total"], summary["cost"]["warmup"]) == pytest.approx((2, 1))
    assert summary["state"] == "cost_limit"


def test_a_limit_below_one_request_sends_nothing(send, serve):
    server = serve(Http1Server(billed))
    assert "no room" in send(server.url, "--price", "out=1000000", "--max-cost", 63, expect=1).result.stderr
    assert not server.requests


def test_a_dry_run_shows_requests_tokens_and_cost_and_touches_nothing(tailgate, serve, tmp_path):
    server = serve(Http1Server())
    flags = [
        "bench",
        "--url",
        server.url,
        "--requests",
        90,
        "--input-tokens",
        "100..300",
        "--price",
        "in=1,out=10",
        "--dry-run",
    ]
    plan = tailgate(*flags, "--json", expect=0).json
    assert plan["tokens"] == {"input": 100 * 200, "output": 100 * 64}
    assert plan["cost"]["total"] == pytest.approx(0.02 + 0.064)
    assert [sample["max_tokens"] for sample in plan["samples"]] == [64] * 3
    assert "20,000 input" in " ".join(tailgate(*flags, expect=0).stdout.split())
    assert server.connections == 0
    assert not list(tmp_path.iterdir())


def test_a_large_plan_with_a_key_on_a_public_host_needs_consent(tailgate):
    # The proxy is where any traffic would go, and nothing listens there.
    env = {"KEY": "sk-0123456789", "HTTPS_PROXY": f"http://127.0.0.1:{reserve_port()}"}
    large = [
        "bench",
        "--url",
        "https://api.tailgate.invalid/v1",
        "--model",
        "m",
        "--profile",
        "agentic",
        "--requests",
        990,
    ]
    keyed = [*large, "--api-key-env", "KEY"]
    refusal = tailgate(*keyed, env=env, expect=2).stderr
    assert "18,000,000 input tokens" in refusal
    assert "--yes" in refusal
    for flags in (
        large,
        [*keyed, "--yes"],
        [*keyed, "--price", "in=1", "--max-cost", 1],
        [*keyed, "--input-tokens", 99],
    ):
        assert "refused" in tailgate(*flags, env=env, expect=1).stderr


def test_cold_starts_are_timed_from_the_command_and_kept_apart(send, serve, tmp_path):
    def script(request):
        is_loading = request.number % 3 < 2 and request.number < 6
        refuse(request, 503, "loading") if is_loading else answer_with_usage(request)

    command = "echo restarted | tee -a log; sleep 0.2"
    run = send(serve(Http1Server(script)).url, "--cold-start", command, "--cold-trials", 2, requests=4)
    summary = run.result.json
    assert (tmp_path / "log").read_text() == "restarted\n" * 2
    assert summary["cold_start"]["first_answer_ms"]["n"] == summary["cold_start"]["trials"] == 2
    assert summary["cold_start"]["first_answer_ms"]["min"] > summary["cold_start"]["restart_ms"]["min"] >= 200
    assert summary["requests"]["ok"] == summary["requests"]["total"] == 4
    assert [record.get("cold_start", False) for record in read_records(run.folder, warmup=True)] == [True] * 2 + [
        False
    ] * 4


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("echo no such unit; exit 5", "exit code 5: no such unit"),
        ("exec sleep 60", "did not end"),
        ("true", "no answer came"),
    ],
)
def test_a_restart_that_goes_wrong_ends_the_run(send, command, wanted):
    run = send(f"127.0.0.1:{reserve_port()}", "--cold-start", command, "--cold-timeout", "1s", expect=1)
    assert wanted in run.result.stderr


def test_a_restart_that_does_not_end_leaves_none_of_its_processes(send, tmp_path):
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        command = "(echo began; sleep 100; true) > held; true"
        send(f"127.0.0.1:{reserve_port()}", "--cold-start", command, "--cold-timeout", "2s", expect=1)
        assert pipe.read(100) == b"began\n"
        wait_for(lambda: pipe.read(100) == b"", "the last process that holds the pipe to end")


def test_a_failed_restart_is_quoted_to_its_end_and_without_any_part_of_a_key(tailgate):
    key = "sk-" + "Zq7" * 40
    command = 'printf "%s %0378d and that is why" "$KEY" 0; exit 1'
    flags = ("--url", f"127.0.0.1:{reserve_port()}", "--model", "m", "--api-key-env", "KEY", "--cold-start", command)
    stderr = tailgate("bench", *flags, env={"KEY": key}, expect=1).stderr
    assert "0 and that is why" in stderr
    assert "Zq7" not in stderr


def test_a_cold_start_is_answered_even_if_its_made_up_prompt_fails_the_check(send, serve):
    server = serve(Http1Server(lambda request: answer_with_usage(request, "{}" if request.number else "a story")))
    summary = send(server.url, "--cold-start", "true", "--cold-trials", 1, "--expect", "json").result.json
    assert (summary["cold_start"]["first_answer_ms"]["n"], summary["requests"]["ok"]) == (1, 3)


def test_a_request_refused_after_a_restart_is_not_blamed_on_the_time_limit(send, serve):
    server = serve(Http1Server(lambda request: refuse(request, 400, "bad field")))
    stderr = send(server.url, "--cold-start", "true", expect=1).result.stderr
    assert "failed: HTTP 400: bad field" in stderr
    assert "--cold-timeout" not in stderr
