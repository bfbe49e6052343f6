"""The loads, and the figures and goals that one trial of each gives."""

import dataclasses
import statistics
from functools import partial

from accuracy import BenchmarkError, Call, check_all_were_open_at_once, percentile
from rig import Rig, Run, in_turn
from table import Figure

TTFT_ERROR_GOALS_MS = {100: 0.2, 1000: 1.0}
CROWD = 10000
CROWD_GAP_MS = 100  # The server's one core cannot send much more than 100,000 events a second.
CROWD_EVENT_ERROR_GOAL_US = 100
MEMORY_GOALS_MB = {1000: 40.0, CROWD: 100.0}
CPU_RATIO_GOAL = 0.8
RATE_PER_S = 1000
OPEN_LOOP_TOKENS = 50  # About 1,000 streams are then open; at twice that, the server's one core falls behind.
LAG_GOAL_MS = 1.0


def event_errors(load: str, calls: list[Call], goal_us: float | None = None) -> list[Figure]:
    errors_ns = [abs(error) for call in calls for error in call.event_errors_ns()]
    return [
        Figure(load, "Event time error, p50", percentile(errors_ns, 50) / 1e3, " µs"),
        Figure(load, "Event time error, p99", percentile(errors_ns, 99) / 1e3, " µs", goal_us),
    ]


def ttft_error_ms(calls: list[Call]) -> float:
    return statistics.fmean(abs(call.ttft_error_ns()) for call in calls) / 1e6


def beside_bare_reader(rig: Rig, streams: int, requests: int, trial: int) -> tuple[Run, list[Figure]]:
    tailgate = partial(rig.run_tailgate, ["--concurrency", str(streams)], requests)
    ours, bare = in_turn(trial, [tailgate, partial(rig.run_bare_reader, streams, requests)])
    load = f"{streams:,} streams"
    return ours, [
        Figure(load, "CPU per event", ours.cpu_per_event_us(), " µs"),
        Figure(load, "CPU per event, bare reader", bare.cpu_per_event_us(), " µs"),
        Figure(load, "CPU per event, ratio", ours.cpu_per_event_us() / bare.cpu_per_event_us(), "×", CPU_RATIO_GOAL),
        Figure(load, "Peak memory", ours.peak_bytes / 1e6, " MB", MEMORY_GOALS_MB.get(streams)),
    ]


def closed_loop(rig: Rig, streams: int, waves: int, trial: int) -> list[Figure]:
    ours, cost = beside_bare_reader(rig, streams, streams * waves, trial)
    calls = ours.calls()
    first_wave = calls[:streams]  # Later waves drift apart, which is easier.
    arrivals_ns = [call.truth.arrived_at_ns for call in first_wave]
    load = f"{streams:,} streams"
    return [
        Figure(load, "TTFT error, mean", ttft_error_ms(first_wave), " ms", TTFT_ERROR_GOALS_MS[streams]),
        Figure(load, "First requests arrive within", (max(arrivals_ns) - min(arrivals_ns)) / 1e6, " ms"),
        *event_errors(load, calls),
        *cost,
    ]


def crowd(rig: Rig, trial: int) -> list[Figure]:
    ours, cost = beside_bare_reader(dataclasses.replace(rig, gap_ms=CROWD_GAP_MS), CROWD, CROWD, trial)
    check_all_were_open_at_once(ours.served)
    return [*event_errors(f"{CROWD:,} streams", ours.calls(), CROWD_EVENT_ERROR_GOAL_US), *cost]


def open_loop(rig: Rig, seconds: int) -> list[Figure]:
    rig = dataclasses.replace(rig, tokens=OPEN_LOOP_TOKENS)
    calls = rig.run_tailgate(["--rate", str(RATE_PER_S)], RATE_PER_S * seconds).calls()
    reported_ns = [call.lag_ns for call in calls if call.lag_ns is not None]
    if len(reported_ns) < len(calls):
        raise BenchmarkError("a request of the open loop has no lag_ms")
    arrived_ns = [call.arrival_lag_ns() for call in calls]
    load = f"{RATE_PER_S:,} requests/s"
    return [
        Figure(load, "Send lag as reported, p99", percentile(reported_ns, 99) / 1e6, " ms", LAG_GOAL_MS),
        Figure(load, "Send lag by the server's stamps, p99", percentile(arrived_ns, 99) / 1e6, " ms", LAG_GOAL_MS),
    ]
