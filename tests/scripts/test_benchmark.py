"""The benchmark's arithmetic, on made-up times. Nothing here is timed."""

import json
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

import rig
import run
import table
from accuracy import BenchmarkError, Served, join, percentile

# Arrived at 1,000.040 ms; tokens sent at 1,050.100, 1,070.100 and 1,090.200 ms.
SERVED = Served.parse("abc 1000040000 1050100000 1070100000 1090200000")


def record(**changes):
    fields = {"id": 1, "trace_id": "abc", "outcome": "ok", "error": None, "start_us": 1_000_000, "lag_ms": 0.03}
    return json.dumps(fields | {"ttft_ms": 50.11, "gaps_us": [20_020, 20_060]} | changes)


def test_errors_are_taken_against_the_servers_own_times():
    [call] = join([record()], [SERVED])
    assert call.ttft_error_ns() == 50_000
    assert call.event_errors_ns() == [10_000, 30_000, -10_000]
    assert (call.lag_ns, call.arrival_lag_ns()) == (30_000, 40_000)


def test_calls_are_joined_by_trace_id_and_ordered_by_start():
    earlier = Served.parse("def 5 6 7 8")
    calls = join([record(), record(trace_id="def", start_us=0)], [SERVED, earlier])
    assert [call.truth for call in calls] == [earlier, SERVED]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([record(outcome="timeout")], "ended as timeout"),
        ([record(trace_id="other")], "has no reply"),
        ([record(), record()], "has no reply"),
        ([record(gaps_us=[20_000])], "3 events"),
        ([], "have no record"),
    ],
)
def test_no_request_or_event_is_left_out(records, cause):
    with pytest.raises(BenchmarkError, match=cause):
        join(records, [SERVED])


def test_percentiles_are_nearest_rank():
    values = list(range(200, 0, -1))
    assert [percentile(values, percent) for percent in (50, 99, 100)] == [100, 198, 200]


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([0.1, 9, 0.2], ["0.200 ms", "0.100 to 9.00", "≤ 0.2 ms", "met"]),
        ([0.21, 0.1, 1234.4], ["0.210 ms", "0.100 to 1,234", "≤ 0.2 ms", "missed"]),
    ],
)
def test_the_median_trial_decides_a_goal(values, cells):
    assert table.row([table.Figure("load", "name", value, " ms", 0.2) for value in values])[2:] == cells


@pytest.mark.parametrize(("values", "verdict"), [([0.7, 0.8, 0.9], "met"), ([0.7, 0.79, 5], "missed")])
def test_a_floor_is_met_from_above(values, verdict):
    assert table.row([table.Figure("load", "name", value, "×", floor=0.8) for value in values])[4:] == [
        "≥ 0.8×",
        verdict,
    ]


def test_each_goes_first_in_turn_and_the_results_keep_their_order():
    for trial, order in enumerate(["abc", "bca", "cab", "abc"]):
        ran = []
        assert rig.in_turn(trial, [lambda name=name, ran=ran: ran.append(name) or name for name in "abc"]) == list(
            "abc"
        )
        assert ran == list(order)


def test_only_the_marked_part_of_the_page_is_rewritten():
    marked = f"<!-- a -->\nkept\n{table.END}\n<!-- b -->\n{{}}\n{table.END}\nafter\n"
    assert table.replace_in(marked.format("old"), "new", "<!-- b -->") == marked.format("new")
    for name in run.PARTS:
        assert "new figures" in table.replace_in(
            run.PAGE.read_text(encoding="utf-8"), "new figures", f"<!-- {name} -->"
        )
    with pytest.raises(BenchmarkError, match="needs the lines"):
        table.replace_in("no marks", "new", "<!-- b -->")
