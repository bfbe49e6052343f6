"""Other load testers' reports, read and joined to the truth server's log. The times are made up; no tester runs."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

import peer_reports
from accuracy import BenchmarkError, Served
from peer_reports import Reported, read_aiperf, read_guidellm, read_vllm
from process_watch import Usage

MS = 1_000_000
# Each tester's report below says this: started at 2 s, first token 60 ms later, last one 100 ms after the start.
REQUEST = Reported("0", start_at_ns=2000 * MS, ttft_ns=60 * MS, end_at_ns=2100 * MS, tokens=3)


def aiperf_report(**changes):
    about = {"conversation_id": "0", "request_start_ns": 2000 * MS, "request_end_ns": 2100 * MS}
    metrics = {"time_to_first_token": {"value": 60.0, "unit": "ms"}, "output_sequence_length": {"value": 3}}
    return json.dumps({"metadata": about, "metrics": metrics} | changes) + "\n"


def guidellm_report(**changes):
    request = {
        "request_args": json.dumps({"body": {"messages": [{"content": "request-key-0 word"}]}}),
        "info": {"timings": {"request_start": 2.0, "request_end": 2.1}},
        "time_to_first_token_ms": 60.0,
        "output_tokens": 3,
    }
    outcomes = {"successful": [request], "errored": [], "incomplete": []}
    return json.dumps({"benchmarks": [{"requests": outcomes | changes}]})


def vllm_report(**changes):
    lists = {"start_times": [2.0], "ttfts": [0.06], "itls": [[0.025, 0.015]], "output_lens": [3], "errors": [""]}
    return json.dumps({"failed": 0} | lists | changes)


def served(key, *times_ms):
    return Served(key, times_ms[0] * MS, [time * MS for time in times_ms[1:]])


@pytest.mark.parametrize(
    ("read", "text"), [(read_aiperf, aiperf_report()), (read_guidellm, guidellm_report()), (read_vllm, vllm_report())]
)
def test_every_report_is_read_into_the_same_units(read, text):
    assert read(text) == [REQUEST]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_aiperf, aiperf_report(error={"message": "reset"}, metrics={})),
        (read_guidellm, guidellm_report(errored=[{"info": {"error": "reset"}}])),
        (read_guidellm, guidellm_report(incomplete=[{"info": {"error": "reset"}}])),
        (read_vllm, vllm_report(failed=1, errors=["", "reset"])),
    ],
)
def test_a_failed_request_stops_the_benchmark(read, text):
    with pytest.raises(BenchmarkError, match=r"failed: .*reset"):
        read(text)


def test_errors_of_opposite_sign_do_not_cancel():
    other = dataclasses.replace(REQUEST, key="1", ttft_ns=70 * MS)
    pairs = peer_reports.pair_up([REQUEST, other], [served("1", 0, 74, 80, 90), served("0", 0, 50, 70, 90)])
    assert peer_reports.ttft_error_ns(pairs) == (10 + 4) / 2 * MS


@pytest.mark.parametrize(
    ("reported", "keys"), [([], ["0"]), ([REQUEST], ["-"]), ([REQUEST], ["0", "0"]), ([REQUEST, REQUEST], ["0", "1"])]
)
def test_no_request_is_left_out_of_the_join(reported, keys):
    with pytest.raises(BenchmarkError, match="that were served"):
        peer_reports.pair_up(reported, [served(key, 0, 50, 70, 90) for key in keys])


def test_a_reply_with_tokens_missing_is_refused():
    with pytest.raises(BenchmarkError, match="does not have the 4 tokens"):
        peer_reports.pair_up([REQUEST], [served("0", 0, 50, 70, 90, 110)])


def test_a_tester_that_is_behind_is_busy_after_the_last_send():
    late = Reported("1", start_at_ns=2000 * MS, ttft_ns=300 * MS, end_at_ns=2500 * MS, tokens=3)
    pairs = peer_reports.pair_up([REQUEST, late], [served("0", 10, 60, 80, 100), served("1", 20, 70, 90, 110)])
    assert peer_reports.busy_span_ns(pairs) == (10 * MS, 500 * MS)


def test_cpu_time_before_and_after_the_span_is_not_counted():
    usage = Usage(cpu_readings=[(0, 0), (10, 500), (20, 507), (30, 512), (40, 900)])
    assert usage.cpu_within_ns(5, 35) == 12
    with pytest.raises(BenchmarkError, match="too short"):
        usage.cpu_within_ns(15, 25)


@pytest.mark.parametrize("warmup_key", ["0", "7"])
def test_the_warm_up_is_left_out_but_no_measured_request(warmup_key):
    measured, warmup = Served("0", 50, [60, 70, 80]), Served(warmup_key, 10, [20, 30, 40])
    assert peer_reports.pair_up_last(1, [REQUEST], [measured, warmup]) == [(REQUEST, measured)]
    with pytest.raises(BenchmarkError, match="not the 1 that were served"):
        peer_reports.pair_up_last(1, [], [measured, warmup])


def test_the_warm_up_of_aiperf_is_not_read():
    assert read_aiperf(aiperf_report(metadata={"benchmark_phase": "warmup"}) + aiperf_report()) == [REQUEST]
