"""Runs that cannot start or cannot go on: the cause is named, and what was measured is kept."""

import os
import resource
import signal
import socket
import threading

import pytest

from support import read_json, read_records, reserve_port, wait_for
from support.chat_mock import answer_with_usage, hang, refuse
from support.mock_routes import Routes, answering, listing
from support.mock_servers import Http1Server

BAD_FLAGS = [
    ("--concurency 2", "did you mean --concurrency?"),
    ("--num-prompts 2", "did you mean --requests?"),
    ("-c 2", "did you mean --concurrency?"),
    ("--slo ttft.p95<=1s,e2e.p99<=2s", "these are several rules"),
    ("--url http://127.0.0.1:1/v1,http://127.0.0.1:2/v1", "this is a list of URLs"),
    ("--timeout 300", "unit"),
    ("--concurrency 0", "above 0"),
    ("--concurrency 1.5", "whole number"),
    ("--concurrency -1", "--concurrency"),
    ("--rate fast", "--rate"),
    ("--rate 1..5", "no duration"),
    ("--rate 5:1s --duration 2s", "their own durations"),
    ("--rate 5 --concurrency 1:1s,2:1s", "cap"),
    ("--arrival constant", "add --rate"),
    ("--rate 5 --arrival poison", "poisson"),
    ("--rate 5 --arrival constant --burstiness 2", "gamma"),
    ("--rate 5 --think-time 1s", "conversations"),
    ("--requests 0", "--requests"),
    ("--slo e2e.p99<=300", "unit"),
    ("--slo tfft.p99<=1s", "did you mean ttft?"),
    ("--slo milestone.sources.p99<=1s", "no milestone"),
    ("--confidence 0.3", "--confidence"),
    ("--input-tokens 9..3", "smaller number first"),
    ("--output-tokens 0", "--output-tokens"),
    ("--input-tokens 100 --prefix-tokens 100", "whole prompt"),
    ("--prompt hi --input-tokens 9", "do not go together"),
    ("--profile chatt", "did you mean chat?"),
    ("--profile recommend --input-tokens 900", "own form"),
    ("--cache warm", "add --prefix-tokens"),
    ("--cache-control", "--prefix-tokens"),
    ("--price 3", "in=3"),
    ("--price in=3,otu=1", "did you mean out?"),
    ("--price in=-1", "negative"),
    ("--cold-start=", "--cold-start is empty"),
    ("--max-cost 1", "add --price"),
    ("--label gpu", "KEY=VALUE"),
    ("--label a=1 --label a=2", "twice"),
    ("--profile chat --label profile=x", "set by this run"),
    ("--extra-body {", "not valid JSON"),
    ("--image missing.png", "missing.png"),
    ("--dataset missing.jsonl", "missing.jsonl"),
]


def test_a_wrong_flag_is_named_with_its_fix_before_any_traffic(tailgate, serve, tmp_path):
    server = serve(Http1Server())
    for flags, wanted in BAD_FLAGS:
        result = tailgate("bench", "--url", server.url, "--json", *flags.split(), expect=2)
        assert wanted in result.stderr, result
        assert not result.stdout
    assert server.connections == 0
    assert not list(tmp_path.iterdir())


def test_with_nothing_listening_there_is_no_run_and_no_verdict(tailgate, tmp_path):
    result = tailgate("bench", "--url", f"127.0.0.1:{reserve_port()}", "--model", "m", "--slo", "e2e.p99<=1s", expect=1)
    assert "refused" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("warmup", [0, 10])
@pytest.mark.parametrize(("status", "message"), [(401, "bad key"), (404, "no such model"), (400, "invalid model")])
def test_a_refusal_ends_the_run_at_once_in_the_servers_words(tailgate, serve, warmup, status, message):
    server = serve(Http1Server(lambda request: refuse(request, status, f"\x1b[2J{message}")))
    flags = ["--url", server.url, "--model", "m", "--warmup", warmup, "--slo", "e2e.p99<=1s", "--out", "run", "--json"]
    result = tailgate("bench", *flags, "--duration", "1h", expect=1)
    assert f"{status}: {message}" in result.stderr
    assert "\x1b" not in result.stderr
    assert result.json["gates"] == []
    tailgate("bench", "--url", serve(Http1Server()).url, "--model", "m", "--requests", 1, "--out", "run", expect=0)


def test_a_run_in_which_nothing_succeeds_fails(send, serve):
    run = send(serve(Http1Server(refuse)).url, expect=1)
    assert "no request succeeded: HTTP 500: broken" in run.result.stderr
    assert "hint: look in the server's log" in run.result.stderr
    assert run.result.json["metrics"]["e2e_ms"]["p50"] is None


def test_a_400_that_speaks_of_the_model_ends_the_run_only_if_it_repeats(tailgate, send, serve):
    def picky(request):
        refuse(request, 400, "the model cannot take this")

    server = serve(Http1Server(lambda request: (picky if request.number == 0 else answer_with_usage)(request)))
    assert send(server.url, "--think-time", "60ms").endings == ["http", "ok", "ok"]
    flags = ["--url", serve(Http1Server(picky)).url, "--model", "m", "--duration", "1h", "--json"]
    assert tailgate("bench", *flags, expect=1).json["state"] == "not_started"


def test_a_server_that_takes_one_connection_at_a_time_still_lists_its_models(send, serve):
    class OneAtATime(Routes):
        turn = threading.Lock()

        def serve(self, client, number):
            with self.turn:
                super().serve(client, number)

    server = serve(OneAtATime({"/v1/models": listing("other"), "*": answering({"error": "no such model"}, 404)}))
    assert "one that the server has: other" in send(server.url, expect=1).result.stderr


def test_closed_standard_streams_do_not_harm_the_run(tailgate, serve, tmp_path):
    flags = ["--url", serve(Http1Server()).url, "--model", "m", "--warmup", 0, "--requests", 2, "--out", "run"]
    tailgate("bench", *flags, expect=1, preexec_fn=lambda: os.closerange(0, 3))  # The report cannot be printed.
    assert len(read_records(tmp_path / "run")) == 2


def test_an_interrupt_before_the_first_request_leaves_no_run(tailgate, serve, tmp_path):
    interrupted = threading.Event()

    def count(request):
        interrupted.wait(30)
        answering({}, 404)(request)

    server = serve(Routes({"*": count}))
    process = tailgate.start("bench", "--url", server.url, "--model", "m", "--input-tokens", 50, "--json")
    wait_for(lambda: server.requests, "a request to count tokens")
    process.send_signal(signal.SIGINT)
    interrupted.set()
    result = process.wait()
    assert result.code == 130
    assert "interrupted" in result.json["error"]["message"]
    assert not list(tmp_path.iterdir())


def test_a_run_is_never_written_over(tailgate, serve, tmp_path):
    flags = ["bench", "--url", serve(Http1Server()).url, "--model", "m", "--requests", 2, "--out", "a/b"]
    tailgate(*flags, expect=0)
    before = {file: file.read_bytes() for file in (tmp_path / "a/b").iterdir()}
    assert "already holds a run" in tailgate(*flags, expect=2).stderr
    assert {file: file.read_bytes() for file in (tmp_path / "a/b").iterdir()} == before


def test_a_full_disk_is_an_error_and_the_records_before_it_can_be_read(tailgate, serve):
    flags = ["--url", serve(Http1Server()).url, "--model", "m", "--warmup", 0, "--duration", "1h", "--out", "run"]
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))}
    result = tailgate("bench", *flags, "--slo", "e2e.p50<=30s", expect=1, **limit)
    assert "cannot write run/requests.jsonl" in result.stderr
    rebuilt = tailgate("report", "run", "--json", expect=4).json
    assert rebuilt["requests"]["ok"] > 10
    assert rebuilt["gates"][0]["reason"] == "cut_short"


def start_and_stall(tailgate, serve, tmp_path, *load):
    """Returns once 30 requests are recorded and two more hang."""
    server = serve(Http1Server(lambda request: (answer_with_usage if request.number < 30 else hang)(request)))
    flags = ["--url", server.url, "--model", "m", "--warmup", 0, "--concurrency", 2, "--duration", "1h", *load]
    process = tailgate.start("bench", *flags, "--slo", "e2e.p50<=30s", "--out", "run", "--json")
    wait_for(lambda: len(server.requests) == 32 and len(read_records(tmp_path / "run")) == 30, "30 records")
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_and_summarises_what_was_measured(tailgate, serve, tmp_path, number):
    process = start_and_stall(tailgate, serve, tmp_path)
    process.send_signal(number)
    result = process.wait()
    assert result.code == 130
    assert (result.json["requests"]["ok"], result.json["requests"]["cancelled"]) == (30, 2)
    assert result.json["gates"][0]["verdict"] == "inconclusive"
    assert read_json(tmp_path / "run/summary.json") == result.json


def test_an_interrupt_also_records_the_backlog_of_a_capped_rate(tailgate, serve, tmp_path):
    process = start_and_stall(tailgate, serve, tmp_path, "--rate", 1e6, "--requests", 100)
    process.send_signal(signal.SIGINT)
    assert process.wait().json["requests"]["cancelled"] == 70


def test_a_killed_run_is_rebuilt_from_its_whole_lines(tailgate, serve, tmp_path):
    process = start_and_stall(tailgate, serve, tmp_path)
    process.send_signal(signal.SIGKILL)
    process.wait()
    with (tmp_path / "run/requests.jsonl").open("a") as records:
        records.write('{"id":30,"start_us":17')
    result = tailgate("report", "run", "--json", expect=4)
    assert result.json["requests"]["total"] == 30
    assert "incomplete" in result.stderr
    assert read_json(tmp_path / "run/summary.json") == result.json


def test_an_interrupt_ends_the_wait_for_the_model_list(tailgate):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        process = tailgate.start("bench", "--url", f"127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0]:
            result = process.stop(signal.SIGINT)
    assert result.code == 130
    assert "interrupted" in result.stderr
