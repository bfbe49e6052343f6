"""What people read: the terminal report, `report`, `demo` and the command reference."""

import json
import os
import pty
import re

import pytest

from support import REPOSITORY, read_json
from support.chat_mock import failing_at, stream
from support.mock_servers import ANSWER, Http1Server


def test_report_rebuilds_the_same_summary_and_judges_other_rules_without_storing_them(tailgate, sim, tmp_path):
    server = sim("--ttft", "5ms", "--itl", "1ms", "--error-rate", "10%", "--prefix-cache", 100000)
    flags = ["--profile", "chat,recommend", "--output-tokens", 5, "--prefix-tokens", 200, "--cache", "both"]
    flags += ["--price", "in=3,out=15", "--slo", "e2e.p50<=30s", "--concurrency", 5, "--requests", 60]
    first = tailgate("bench", "--url", server.url, *flags, "--out", "run", "--json", expect=0)
    (tmp_path / "run/summary.json").unlink()
    assert tailgate("report", "run", "--json", expect=0).stdout == first.stdout
    [gate] = tailgate("report", "run", "--json", "--slo", "e2e.p50<=1ms", expect=3).json["gates"]
    assert gate["misses"] == 60
    assert read_json(tmp_path / "run/summary.json") == first.json


def test_a_label_and_a_flags_value_are_stored_as_they_were_given(send, serve):
    run = send(serve(Http1Server()).url, "--label", 'stage=a "b" \\', "--label=--odd=1")
    assert [group["value"] for group in run.result.json["groups"]] == ['a "b" \\']
    assert "--label=--odd=1" in run.manifest["command"]


@pytest.mark.parametrize(("served", "is_named"), [("other", True), ("m-2026", False)])
def test_the_report_says_when_another_model_answered(tailgate, send, serve, served, is_named):
    run = send(serve(Http1Server(lambda request: request.answer(body=stream({"model": served}) + ANSWER))).url)
    assert (f"came from {served}" in tailgate("report", run.folder, expect=0).stdout) == is_named


def test_report_refuses_what_is_no_run_or_a_newer_one(tailgate, send, serve):
    assert "missing" in tailgate("report", expect=2).stderr
    assert "nowhere" in tailgate("report", "nowhere", expect=2).stderr
    run = send(serve(Http1Server()).url)
    (run.folder / "run.json").write_text(json.dumps({**run.manifest, "format": 2}))
    assert "format 2 is newer" in tailgate("report", run.folder, expect=2).stderr


def test_the_screen_has_outcomes_percentiles_a_histogram_and_verdicts_in_80_columns(tailgate, send, serve):
    run = send(serve(Http1Server(failing_at([3]))).url, "--slo", "error_rate<=0%", requests=30, expect=3)
    screen = tailgate("report", run.folder, expect=3).stdout
    assert "29 ok, 1 failed" in screen
    assert "1 http; the first: HTTP 500 broken" in screen
    cells = re.search(r"^e2e +29(.*)", screen, re.MULTILINE)[1]
    assert re.findall(r"s(\*?)", cells) == ["", "", "", "", "*", ""]  # Only p99 lacks samples.
    assert sum(map(int, re.findall(r"█ (\d+)", screen))) == 29
    assert "FAIL  error_rate<=0%" in screen
    assert "\x1b" not in screen
    assert max(map(len, screen.splitlines())) <= 80


def on_a_terminal(tailgate, *args, **env):
    ours, theirs = pty.openpty()
    process = tailgate.start(*args, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **env})
    os.close(theirs)
    shown = b""
    try:
        while piece := os.read(ours, 65536):
            shown += piece
    except OSError:
        pass  # How a terminal ends.
    os.close(ours)
    assert process.wait().code == 0
    return shown.decode()


def test_a_terminal_gets_live_percentiles_and_colour_unless_it_declines(tailgate, sim):
    flags = ["bench", "--url", sim("--ttft", "150ms").url, "--requests", 3, "--warmup", 0, "--output-tokens", 2]
    shown = on_a_terminal(tailgate, *flags)
    assert re.search(r"\r\d+ s \| [123]/3 done, \d open \| e2e p50 [\d.]+ m?s p99", shown)
    assert "\x1b[1m" in shown
    assert "SIMULATED" in shown
    assert not re.search(r"\x1b\[[\d;]*m", on_a_terminal(tailgate, *flags, NO_COLOR="1"))


def test_the_demo_gates_the_simulator_leaves_nothing_behind_and_names_the_next_command(tailgate, tmp_path):
    demo = tailgate("demo", "--json", expect=0, env={"TMPDIR": str(tmp_path)}).json
    chapters = {chapter["name"]: chapter["summary"] for chapter in demo["chapters"]}
    assert chapters["gate"]["requests"]["ok"] == 500
    assert chapters["tail"]["gates"][0]["verdict"] == "fail"
    assert "queueing" in [finding["cause"] for finding in chapters["queue"]["findings"]]
    assert [group["cache"]["prefix_hit_rate"] for group in chapters["cache"]["groups"]] == [0, 1]
    assert chapters["stall"]["metrics"]["e2e_ms"]["p99"] > 2000
    assert chapters["hedge"]["requests"]["ok"] == 1500
    assert 0.03 < next(each["extra_call_share"] for each in demo["chapters"] if each["name"] == "hedge") <= 0.1
    assert chapters["shop"]["requests"]["ok"] == sum(chapters["shop"]["recommend"]["served_by"].values()) == 600
    assert min(chapters["shop"]["recommend"]["served_by"][who] for who in ("llm", "retrieval")) > 0
    assert all(summary["simulated"] for summary in chapters.values())
    assert not list(tmp_path.iterdir())
    assert demo["next"].startswith("tailgate bench --url")


def test_the_command_reference_is_what_the_program_prints(tailgate):
    page = (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8")
    assert page == tailgate("help", "--markdown", expect=0).stdout, "run: tailgate help --markdown >docs/commands.md"
