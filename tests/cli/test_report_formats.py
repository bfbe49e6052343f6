"""The formats of `report` and `compare`, each read back by a parser that is not ours."""

import csv
import io
import json
import statistics
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.pages import Page
from support.runs import taking, write_run

MARKUP = [
    "<script>alert(1)</script>",
    "a | b \\| `c` **d** _e_ ~~f~~",
    "![x](http://example.com/x) [y]: www.example.com <a@example.com>",
    '&amp; "quoted" ]]> é 😀 \\',
]
FORMULAS = ["=1+1", "+cmd", "-2", "@SUM(A1)", " =1", "\t=2", "\r=3", "\x1b[0m=4", "＝5", '=HYPERLINK("x","y")', "a;=6"]


def labelled(values):
    return [{"e2e_ms": 10, "labels": {"k": value}} for value in values]


def markdown_texts(page):
    """The text of each cell, heading and item; anything that became markup of another kind fails."""
    texts = []
    for block in MarkdownIt("gfm-like").parse(page):
        assert "html" not in block.type
        if block.type == "inline":
            kinds = {token.type for token in block.children}
            is_ours = block.content.startswith(("**", "`"))
            assert kinds <= ({"text", "strong_open", "strong_close", "code_inline"} if is_ours else {"text"})
            texts.append("".join(token.content for token in block.children))
    return texts


def test_csv_has_a_row_for_each_metric_and_slice_and_no_cell_is_a_formula(tailgate, tmp_path):
    write_run(tmp_path / "run", labelled(FORMULAS + MARKUP))
    text = tailgate("report", "run", "--by", "k", "--format", "csv", expect=0).stdout
    whole, *parts = csv.DictReader(io.StringIO(text))
    assert (whole["by"], whole["metric"], whole["p95"], whole["ok"]) == ("", "e2e_ms", "10", "15")
    assert {"'=1+1", '\'=HYPERLINK("x","y")', *MARKUP} <= {part["value"] for part in parts}
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))]


def test_markdown_keeps_text_as_text(tailgate, tmp_path):
    failure = {"outcome": "error", "error": "http", "error_message": "first\n\n# second <b>"}
    write_run(tmp_path / "run", [*labelled(MARKUP), failure], title=MARKUP[2] + " #")
    page = tailgate("report", "run", "--by", "k", "--slo", "e2e.max<=1s", "--format", "markdown", expect=3).stdout
    assert {*MARKUP, MARKUP[2] + " #", "first  # second <b>", "e2e.max<=1s", "fail"} <= set(markdown_texts(page))


def test_junit_has_a_case_for_each_gate_and_keeps_text_as_text(tailgate, tmp_path):
    write_run(tmp_path / "run", taking(10) * 50, title=MARKUP[0] + MARKUP[3] + "\x00\x08\uffff\ud800")
    rules = ["--slo", "e2e.p50<=1s", "--slo", "e2e.p50<1ms", "--slo", "e2e.p99<=1s"]
    tailgate("report", "run", *rules, "--out", "junit.xml", expect=3)
    [suite] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    cases = {case.get("name"): case[0].tag for case in suite.iter("testcase")}
    assert cases == {"e2e.p50<=1s": "system-out", "e2e.p50<1ms": "failure", "e2e.p99<=1s": "skipped"}
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert MARKUP[0] + MARKUP[3] in suite.find("system-out").text
    strict = tailgate("report", "run", *rules, "--on-inconclusive", "fail", "--format", "junit", expect=3).stdout
    assert ElementTree.fromstring(strict)[0].get("failures") == "2"


def test_junit_of_a_run_without_a_success_is_not_green(tailgate, tmp_path):
    write_run(tmp_path / "run", [{"outcome": "timeout"}])
    assert (
        ElementTree.fromstring(tailgate("report", "run", "--format", "junit", expect=1).stdout)[0].get("errors") == "1"
    )


def test_the_vllm_result_has_its_keys_and_units(tailgate, tmp_path):
    ttfts = [10, 20, 40, 80]
    records = [
        {"ttft_ms": ms, "e2e_ms": 100, "gaps_us": [2000, 4000], "input_tokens": 7, "output_tokens": 3} for ms in ttfts
    ]
    config = {"api": "chat", "model": "m", "concurrency": 2, "rate": None, "arrival": None}
    write_run(tmp_path / "run", [*records, {"outcome": "timeout", "e2e_ms": 100}], config=config)
    result = tailgate("report", "run", "--format", "vllm", expect=0, env={"TZ": "UTC"}).json
    expected = {
        "date": "20250615-150640",
        "backend": "openai-chat",
        "model_id": "m",
        "request_rate": "inf",
        "max_concurrency": 2,
    }
    expected |= {"num_prompts": 5, "completed": 4, "failed": 1, "duration": 0.5, "total_input_tokens": 28}
    expected |= {
        "request_throughput": 8,
        "output_throughput": 24,
        "total_token_throughput": 80,
        "request_goodput": None,
    }
    expected |= {"median_ttft_ms": 20, "p99_ttft_ms": 80, "mean_itl_ms": 3, "std_e2el_ms": 0, "mean_tpot_ms": None}
    assert {key: result[key] for key in expected} == expected
    assert result["std_ttft_ms"] == pytest.approx(statistics.pstdev(ttfts))


def test_out_takes_its_format_from_the_name_and_never_replaces_a_runs_records(tailgate, tmp_path):
    run = write_run(tmp_path / "run", taking(10))
    result = tailgate("report", "run", "--out", "page.md", "--json", expect=0)
    assert result.json["requests"]["ok"] == 1
    assert (tmp_path / "page.md").read_text().startswith("## run")
    (tmp_path / "link").symlink_to(run / "requests.jsonl")
    for out, says in {
        "link": "part of a run",
        "run/run.json": "part of a run",
        "run": "is a folder",
        "no/x": "no folder",
    }.items():
        assert says in tailgate("report", "run", "--out", out, expect=2).stderr
    assert json.loads((run / "requests.jsonl").read_text())["e2e_ms"] == 10
    assert "both want stdout" in tailgate("report", "run", "--json", "--format", "csv", expect=2).stderr
    assert "cannot write" in tailgate("report", "run", "--out", "/dev/full", expect=1).stderr


@pytest.mark.parametrize(("name", "is_warned"), [("r.PDF", True), ("r.xlsx", True), ("r.log", False), ("r.md", False)])
def test_an_ending_that_promises_another_format_gets_a_warning(tailgate, tmp_path, name, is_warned):
    write_run(tmp_path / "run", taking(100))
    assert ("gets plain text" in tailgate("report", "run", "--out", name, expect=0).stderr) == is_warned


@pytest.mark.parametrize("key", ["ends in \\", "a \\u b", 'a "b"'])
def test_a_label_whose_key_has_escapes_stands_on_the_page_as_it_is(tailgate, tmp_path, key):
    write_run(tmp_path / "run", taking(100), labels={key: "v"}, command=["tailgate", "bench"])
    tailgate("report", "run", "--out", "r.html", expect=0)
    assert f"Label {key}" in Page(tmp_path / "r.html").text
