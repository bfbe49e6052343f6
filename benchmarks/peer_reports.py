"""Reads other load testers' reports and compares them with the truth server's log. Starts nothing, reads no clock."""

import json
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from accuracy import BenchmarkError, Served

KEY_MARK = "request-key-"  # truth_server.c logs the number that follows it in a prompt.


@dataclass(frozen=True)
class Reported:
    """A request as a tester reports it. The instants are by the tester's own clock, which may have any origin."""

    key: str
    start_at_ns: int
    ttft_ns: int
    end_at_ns: int
    tokens: int


Pair = tuple[Reported, Served]


def ns(seconds: float) -> int:
    return round(seconds * 1e9)


def read_aiperf(text: str) -> list[Reported]:
    requests = []
    for record in map(json.loads, text.splitlines()):
        about, metrics = record["metadata"], record["metrics"]
        if record.get("error"):
            raise BenchmarkError(f"request {about['conversation_id']} failed: {record['error']}")
        if about.get("benchmark_phase") == "warmup":
            continue
        requests.append(
            Reported(
                key=about["conversation_id"],
                start_at_ns=about["request_start_ns"],
                ttft_ns=ns(metrics["time_to_first_token"]["value"] / 1e3),
                end_at_ns=about["request_end_ns"],
                tokens=metrics["output_sequence_length"]["value"],
            )
        )
    return requests


def read_guidellm(text: str) -> list[Reported]:
    [benchmark] = json.loads(text)["benchmarks"]
    outcomes = benchmark["requests"]
    if failed := outcomes["errored"] + outcomes["incomplete"]:
        raise BenchmarkError(f"{len(failed)} requests failed: {failed[0]['info']['error']}")
    return [
        Reported(
            key=re.findall(rf"{KEY_MARK}(\d+)", request["request_args"])[0],
            start_at_ns=ns(request["info"]["timings"]["request_start"]),
            ttft_ns=ns(request["time_to_first_token_ms"] / 1e3),
            end_at_ns=ns(request["info"]["timings"]["request_end"]),
            tokens=request["output_tokens"],
        )
        for request in outcomes["successful"]
    ]


def read_vllm(text: str) -> list[Reported]:
    """Its lists are in the order of the prompts."""
    report = json.loads(text)
    if report["failed"]:
        raise BenchmarkError(f"{report['failed']} requests failed: {max(report['errors'], key=len)}")
    columns = zip(report["start_times"], report["ttfts"], report["itls"], report["output_lens"], strict=True)
    return [
        Reported(str(number), ns(start), ns(ttft), ns(start + ttft + sum(gaps)), tokens)
        for number, (start, ttft, gaps, tokens) in enumerate(columns)
    ]


def pair_up(reported: Sequence[Reported], served: Sequence[Served]) -> list[Pair]:
    """Refuses to leave any out, since the lost ones would be the worst."""
    truths = {request.trace_id: request for request in served}
    if len(truths) != len(served) or sorted(request.key for request in reported) != sorted(truths):
        raise BenchmarkError(f"the {len(reported)} requests reported are not the {len(served)} that were served")
    pairs = [(request, truths[request.key]) for request in reported]
    for request, truth in pairs:
        if request.tokens != len(truth.sent_at_ns):
            raise BenchmarkError(f"request {request.key} does not have the {len(truth.sent_at_ns)} tokens sent")
    return pairs


def pair_up_last(count: int, reported: Sequence[Reported], served: Sequence[Served]) -> list[Pair]:
    """Leaves out the warm-up that arrived before them."""
    return pair_up(reported, sorted(served, key=lambda request: request.arrived_at_ns)[-count:])


def ttft_error_ns(pairs: Sequence[Pair]) -> float:
    return statistics.fmean(abs(said.ttft_ns - (truth.sent_at_ns[0] - truth.arrived_at_ns)) for said, truth in pairs)


def busy_span_ns(pairs: Sequence[Pair]) -> tuple[int, int]:
    """From the first arrival until the tester had read the last token, by the server's clock.

    A tester that is behind reads long after the last send. No token is read before it is sent, so the first token that
    was read soonest sets the two clocks against each other, and the end errs early.
    """
    offset_ns = max(truth.sent_at_ns[0] - (said.start_at_ns + said.ttft_ns) for said, truth in pairs)
    ends_ns = (max(said.end_at_ns + offset_ns, truth.sent_at_ns[-1]) for said, truth in pairs)
    return min(truth.arrived_at_ns for _, truth in pairs), max(ends_ns)
