"""Compares Tailgate's records with the truth server's log. Starts nothing and reads no clock."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


class BenchmarkError(Exception):
    """The measurement cannot be made, or cannot be trusted."""


@dataclass(frozen=True)
class Served:
    """A request as the server saw it, in Unix nanoseconds."""

    trace_id: str
    arrived_at_ns: int
    sent_at_ns: list[int]

    @classmethod
    def parse(cls, line: str) -> Served:
        trace_id, arrived, *sent = line.split()
        return cls(trace_id, int(arrived), [int(time) for time in sent])


@dataclass(frozen=True)
class Call:
    """What Tailgate reported of a request, beside the truth."""

    start_at_ns: int
    lag_ns: int | None
    ttft_ns: int
    gaps_ns: list[int]
    truth: Served

    def ttft_error_ns(self) -> int:
        return self.ttft_ns - (self.truth.sent_at_ns[0] - self.truth.arrived_at_ns)

    def event_errors_ns(self) -> list[int]:
        reported = itertools.accumulate(self.gaps_ns, initial=self.start_at_ns + self.ttft_ns)
        return [seen - sent for seen, sent in zip(reported, self.truth.sent_at_ns, strict=True)]

    def arrival_lag_ns(self) -> int:
        return self.truth.arrived_at_ns - self.start_at_ns


def join(record_lines: Iterable[str], served: Iterable[Served]) -> list[Call]:
    """The calls in order of their start. Refuses to leave any out, since the lost ones would be the worst."""
    unmatched = {request.trace_id: request for request in served}
    calls = []
    for record in map(json.loads, record_lines):
        if record["outcome"] != "ok":
            raise BenchmarkError(f"request {record['id']} ended as {record['outcome']} ({record['error']})")
        truth = unmatched.pop(record["trace_id"], None)
        if truth is None:
            raise BenchmarkError(f"the server has no reply for request {record['id']}")
        if len(record["gaps_us"]) + 1 != len(truth.sent_at_ns):
            raise BenchmarkError(f"request {record['id']} does not have the {len(truth.sent_at_ns)} events sent")
        calls.append(
            Call(
                start_at_ns=record["start_us"] * 1000,
                lag_ns=None if record["lag_ms"] is None else round(record["lag_ms"] * 1e6),
                ttft_ns=round(record["ttft_ms"] * 1e6),
                gaps_ns=[round(gap * 1000) for gap in record["gaps_us"]],
                truth=truth,
            )
        )
    if unmatched:
        raise BenchmarkError(f"{len(unmatched)} of the server's replies have no record")
    return sorted(calls, key=lambda call: call.start_at_ns)


def check_all_were_open_at_once(served: Sequence[Served]) -> None:
    if max(each.arrived_at_ns for each in served) > min(each.sent_at_ns[-1] for each in served):
        raise BenchmarkError("a stream ended before the last one began; the machine is too busy")


def percentile(values: Sequence[int], percent: int) -> int:
    """Nearest rank, as in Tailgate's own summaries."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
