"""What the HTML pages say. tests/real/test_html.py opens them in a browser."""

import base64
import hashlib
import math
import os
import subprocess

import pytest

from support.chat_mock import failing_at, refuse
from support.mock_servers import Http1Server
from support.pages import HOSTILE, Page, search_capacity, varied_records, write_zipkin
from support.runs import taking, write_run


@pytest.fixture
def page_of(tailgate, tmp_path):
    def make(records, *rules, **manifest):
        tailgate("report", write_run(tmp_path / "run", records, gates={"rules": rules}, **manifest))
        return Page(tmp_path / "run/report.html")

    return make


def test_bench_writes_the_page_and_report_rebuilds_it_byte_for_byte(tailgate, sim, tmp_path):
    server = sim("--ttft", "5ms", "--itl", "1ms", "--error-rate", "10%", "--prefix-cache", 100000)
    flags = ["--profile", "chat,recommend", "--output-tokens", 5, "--prefix-tokens", 200, "--cache", "both"]
    flags += ["--price", "in=3,out=15", "--slo", "e2e.p50<=1ms", "--concurrency", 5, "--requests", 60]
    tailgate("bench", "--url", server.url, *flags, "--out", "run", expect=3)
    path = tmp_path / "run/report.html"
    live, page = path.read_bytes(), Page(path)
    path.unlink()
    tailgate("report", "run", expect=3)
    assert path.read_bytes() == live
    assert page.headline == "✕Budget missed"
    assert "SIMULATED" in page.text
    assert [row[0] for row in page.rows["by-cache"][1:]] == ["cold", "warm"]
    assert [row[0] for row in page.rows["by-profile"][1:]] == ["chat", "recommend"]
    assert "Cost in all" in page.text


@pytest.mark.parametrize(
    ("records", "rules", "headline"),
    [
        (taking(10) * 300, ["e2e.p99<=20ms"], "✓Budget met"),
        (taking(10) * 298, ["e2e.p99<=20ms"], "?Inconclusive"),
        (taking(10) * 300, ["e2e.p99<=20ms", "e2e.max<=5ms"], "✕Budget missed"),
        (taking(10), [], "Measured, with no budget set"),
        ([{"outcome": "timeout", "e2e_ms": 10}], ["error_rate<=100%"], "✕No request succeeded"),
        ([], [], "✕No request succeeded"),
    ],
)
def test_the_headline_is_the_verdict(page_of, records, rules, headline):
    page = page_of(records, *rules)
    assert page.headline == headline
    assert "SIMULATED" not in page.text


def test_the_table_gives_counts_and_marks_percentiles_without_enough_samples(page_of):
    [_, row] = page_of(taking(*range(1, 201))).rows["latency"]
    times = ["100.5 ms", "100.0 ms", "180.0 ms", "190.0 ms", "198.0 ms", "200.0 ms*", "200.0 ms"]
    assert row == ["e2e Whole reply", "200", *times]


@pytest.mark.parametrize(("hours", "step"), [(0.001, "125 ms"), (1, "128 s"), (24, "4,096 s")])
def test_the_step_in_time_is_given_in_plain_digits(page_of, hours, step):
    starts = (1_024_000_000_000_000, 1_024_000_000_000_000 + round(hours * 3600e6))
    assert f"in steps of {step}." in page_of([{"start_us": start, "e2e_ms": 10} for start in starts]).text


def test_the_curve_is_nearest_rank_and_failures_take_its_last_places(page_of):
    page = page_of([*taking(*range(1, 91)), *[{"outcome": "timeout", "e2e_ms": 1}] * 10], "e2e.p95<=80ms")
    assert page.layer("e2e", "Ok")["points"][1:] == [[pytest.approx(ms / 90), ms] for ms in range(1, 91)]
    assert page.layer("e2e", "Failures counted")["points"][1:] == [[ms / 100, ms] for ms in range(1, 91)]
    assert page.layer("e2e", "10 failed")["x"] == 0.9
    bound = page.layer("e2e", "e2e.p95<=80ms")
    assert (bound["x"], bound["y"]) == (0.95, 80)


def test_one_slow_request_and_one_failure_among_many_show_in_every_chart(page_of):
    records = [{"ttft_ms": 10, "e2e_ms": 20, "input_tokens": 100 + number % 900} for number in range(10000)]
    records[4321] = {"ttft_ms": 7000, "e2e_ms": 9000, "input_tokens": 555, "gaps_us": [1000, 1999000]}
    records[8765] = {"outcome": "error", "error": "connect", "e2e_ms": 1}
    page = page_of(records)
    assert page.layer("e2e", "Ok")["points"][-1] == [1, 9000]
    [[at_s, _]] = [point for point in page.layer("e2e-over-time", "Slowest")["points"] if point[1] == 9000]
    assert math.isclose(at_s, 432.1, abs_tol=16)
    assert [point[1] for point in page.layer("failures", "Errors")["points"] if point[1]] == [1]
    assert [555, 7000] in page.layer("prompts", "The slowest")["points"]
    assert len(page.layer("prompts", "Ok")["points"]) == 1500
    assert "id 4321 555 tokens in9000 ms ttft 7000 ms, gap 1999 ms" in page.text
    assert "id 8765 connect" in page.text


def test_the_command_is_read_back_by_a_shell_as_it_was_given(send, serve):
    labels = [HOSTILE, "it's $HOME `id` *", "two\nlines\t\x1b[0m\\ \u202e1'"]
    url = serve(Http1Server()).url
    for label in labels:
        run = send(url, "--label", f"note={label}", "--slo", "e2e.max<=1m", requests=1)
        script = 'tailgate() { printf "%s\\0" "$@"; }; ' + Page(run.folder / "report.html").command
        words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")
        given = [word for word in run.manifest["command"][1:] if word not in ("--out", str(run.folder))]
        assert words == [*given, "--seed", "0", ""]
        assert f"note={label}" in words


def test_text_from_users_and_servers_stays_text(send, serve):
    server = serve(Http1Server(lambda request: refuse(request, message="server " + HOSTILE)))
    labels = ["--label", f"note={HOSTILE}", "--label", os.fsdecode(b"bytes=a\xffb")]
    page = Page(send(server.url, "--model", "model " + HOSTILE, *labels, expect=1).folder / "report.html")
    for text in ("server " + HOSTILE, "model " + HOSTILE, "Label note" + HOSTILE, "a\ufffdb"):
        assert text in page.text
    assert "img" not in page.tags


def test_a_label_inside_a_chart_cannot_end_its_script(page_of):
    page = page_of([{"e2e_ms": 1, "labels": {"profile": name}} for name in ("</script><!--é", "b")])
    assert page.layer("by-profile", "</script><!--é")["points"][-1] == [1, 1]


def test_the_policy_allows_no_network_and_only_the_two_scripts_which_keep_their_licence(page_of):
    page = page_of(varied_records(100))
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in page.scripts]
    assert page.policy.split("; ") == [
        *("default-src 'none'", "base-uri 'none'", "form-action 'none'", "style-src 'unsafe-inline'"),
        "script-src 'sha256-{}' 'sha256-{}'".format(*hashes),
    ]
    assert "Chart.js Contributors\n * Released under the MIT License" in page.scripts[0]
    assert page.links == []


def test_a_key_does_not_reach_the_page(send, serve):
    key = "sk-" + "k3y" * 10
    run = send(serve(Http1Server(failing_at([0]))).url, "--header", f"Authorization: Bearer {key}")
    assert key not in (run.folder / "report.html").read_text(encoding="utf-8")
    assert "Put yours back" in Page(run.folder / "report.html").text


@pytest.mark.parametrize(
    "manifest",
    [{"command": 5}, {"command": [1, None, "x"], "seed": {"a": "<"}, "salt": "<b>", "config": [], "host": 3}],
)
def test_files_that_were_edited_by_hand_still_give_a_page(page_of, manifest):
    odd = {"ttft_ms": 9e11, "e2e_ms": 0, "gaps_us": [4e9] * 3, "input_tokens": 1e18, "start_us": 1e18}
    cut_inside_an_escape = {"labels": {"profile": "x" * 44 + "é"}, "milestones": {"é<b>": 1}}
    page = page_of([odd, {"e2e_ms": 9e11, "input_tokens": 0, "start_us": None, **cut_inside_an_escape}], **manifest)
    assert "é<b> Milestone" in [row[0] for row in page.rows["latency"]]
    assert page.layer("e2e", "Ok")["points"][-1] == [1, 9e11]


def test_a_run_that_is_refused_says_so_and_its_page_does_not_block_the_next(tailgate, serve, tmp_path):
    server = serve(Http1Server(lambda request: refuse(request, 401, "wrong key")))
    for _ in range(2):
        tailgate("bench", "--url", server.url, "--model", "m", "--out", "run", expect=1)
    page = Page(tmp_path / "run/report.html")
    assert page.headline == "✕The run could not start"
    assert "The first error: HTTP 401 wrong key" in page.text


def test_report_gives_pooled_and_sliced_runs_as_a_page(tailgate, tmp_path):
    runs = [write_run(tmp_path / name, taking(ms) * 10, command=["tailgate"]) for name, ms in (("a", 5), ("b", 50))]
    tailgate("report", *(run.name for run in runs), "--by", "run", "--out", "both.html", expect=0)
    page = Page(tmp_path / "both.html")
    assert [(row[0], row[5]) for row in page.rows["by-run"][1:]] == [("a", "5.00 ms"), ("b", "50.0 ms")]
    assert page.command == ""
    assert tailgate("report", "a", "--format", "html", expect=0).stdout == (runs[0] / "report.html").read_text("utf-8")


def test_compare_shows_both_curves_and_the_gate(tailgate, tmp_path):
    for name, ms in (("a", 100), (HOSTILE.replace("/", ""), 200)):
        b = write_run(tmp_path / name, taking(ms, ms + 1, ms + 2) * 100)
    tailgate("compare", "a", b.name, "--max-regression", "10%", "--out", "both.html", expect=3)
    page = Page(tmp_path / "both.html")
    assert page.headline == "✕B has regressed"
    assert [page.layer("e2e", side)["points"][-1] for side in "AB"] == [[1, 102], [1, 202]]
    assert ["e2e.p50", "✕ worse", "101.0 ms", "201.0 ms", "+99.0%"] in [row[:5] for row in page.rows["differences"]]
    assert f"B {b.name}" in page.text
    tailgate("compare", b.name, "a", "--out", "both.html", expect=0)
    assert Page(tmp_path / "both.html").headline == "✓B is better than A"


def test_capacity_draws_each_step_and_links_to_its_report(tailgate, sim, tmp_path):
    result = search_capacity(tailgate, sim("--ttft", "5ms", "--itl", 0).url)
    page = Page(tmp_path / "search/report.html")
    assert "SIMULATED" in page.text
    assert result["capacity"]["message"] in page.text
    values = {step["load"]: step["gates"][0]["value"] for step in result["steps"]}
    assert page.layer("gate", "Of the ok")["points"] == [list(each) for each in sorted(values.items())]
    assert page.layer("gate", "Budget")["y"] == 30000
    assert len(page.links) == len(result["steps"])
    assert all((tmp_path / "search" / link).is_file() for link in page.links)


def test_diagnose_puts_its_finding_first_and_the_slowest_trace_in_a_waterfall(tailgate, tmp_path):
    write_run(
        tmp_path / "run", [*taking(100) * 50, {"e2e_ms": 900, "trace_id": "a1"}, {"e2e_ms": 800, "trace_id": "b2"}]
    )
    write_zipkin(tmp_path / "a.json", [("root", None, 0, 900), (HOSTILE, 0, 20, 870)])
    write_zipkin(tmp_path / "b.json", [("root", None, 0, 800), (HOSTILE, 0, 20, 770)], "b2")
    spans = ["--spans", "a.json", "--spans", "b.json"]
    tailgate("diagnose", "run", *spans, "--slo", "e2e.max<=500ms", "--html", "why.html", expect=0)
    text = Page(tmp_path / "why.html").text
    assert text.index("Top finding stage") < text.index("Latency")
    assert f"{HOSTILE} app850.0 ms 850.0 ms" in text


def test_trace_marks_the_path_in_a_waterfall(tailgate, tmp_path):
    spans = [("root", None, 0, 100), ("quick", 0, 10, 30), (HOSTILE, 0, 5, 90)]
    tailgate("trace", write_zipkin(tmp_path / "spans.json", spans), "--html", "trace.html", expect=0)
    page = Page(tmp_path / "trace.html")
    assert page.headline == f"The longest wait is {HOSTILE}"
    assert page.rows["stages"][1:] == [[f"{HOSTILE} app", "85.0 ms", "85.0%"], ["root app", "15.0 ms", "15.0%"]]
    assert "quick app20.0 ms -" in page.text
    assert "<rect class='path' x='50.0' width='850.0'" in (tmp_path / "trace.html").read_text(encoding="utf-8")


def test_a_waterfall_of_many_spans_keeps_the_long_ones_and_says_what_it_left_out(tailgate, tmp_path):
    spans = [("root", None, 0, 9000), *[("short", 0, n, n + 1) for n in range(5000)], ("long", 0, 5000, 9000)]
    tailgate("trace", write_zipkin(tmp_path / "spans.json", spans), "--html", "trace.html", expect=0)
    text = Page(tmp_path / "trace.html").text
    assert "long app4000 ms 4000 ms" in text
    assert "4,922 lesser spans are not shown. They hold 4922 ms of the path." in text


def test_trace_replaces_a_page_but_no_other_file(tailgate, tmp_path):
    spans = write_zipkin(tmp_path / "spans.json", [("root", None, 0, 100)])
    before = spans.read_bytes()
    for _ in range(2):
        tailgate("trace", spans, "--html", "trace.html", expect=0)
    assert "would be lost" in tailgate("trace", spans, "--html", spans, expect=2).stderr
    assert spans.read_bytes() == before
    assert "cannot write nowhere/" in tailgate("trace", spans, "--html", "nowhere/trace.html", expect=1).stderr
