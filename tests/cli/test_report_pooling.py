"""`report` over several runs, and sliced with --by."""

import shutil

import pytest

from support.runs import taking, write_run


def codes(summary):
    return [warning["code"] for warning in summary["warnings"]]


def slices(summary):
    return {part["value"]: part["requests"]["total"] for part in summary["slices"]}


def test_percentiles_are_those_of_all_the_requests_and_no_folder_is_written(tailgate, tmp_path):
    write_run(tmp_path / "fast", taking(500) * 900)
    write_run(tmp_path / "slow", taking(2000) * 100, start_s=86400)
    summary = tailgate("report", "fast", "slow", "--json", expect=0).json
    e2e = summary["metrics"]["e2e_ms"]
    assert (e2e["n"], e2e["p50"], e2e["p90"], e2e["p95"], e2e["mean"]) == (1000, 500, 500, 2000, 650)
    assert summary["runs"] == ["fast", "slow"]
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["requests.jsonl"] * 2 + ["run.json"] * 2


@pytest.mark.parametrize(("starts_s", "seconds"), [((0, 86400), 20), ((86400, 0), 20), ((0, 0), 10), ((0, 40, 5), 25)])
def test_a_throughput_leaves_out_the_time_between_runs_and_counts_shared_time_once(
    tailgate, tmp_path, starts_s, seconds
):
    records = [{"e2e_ms": 100, "labels": {"profile": "chat"}}] * 100
    folders = [write_run(tmp_path / str(i), records, start_s=start_s) for i, start_s in enumerate(starts_s)]
    summary = tailgate("report", *folders, "--by", "profile", "--json", expect=0).json
    for figures in (summary, summary["groups"][0], summary["slices"][0]):
        assert figures["throughput"]["requests_per_s"] == pytest.approx(100 * len(folders) / seconds)


def test_a_folder_counts_once_under_any_name_and_a_copy_is_pointed_out(tailgate, tmp_path):
    write_run(tmp_path / "run", taking(5) * 10)
    (tmp_path / "link").symlink_to("run")
    result = tailgate("report", "run", "./run/", "link", "--json", expect=0)
    assert result.json["requests"]["total"] == 10
    assert "link is named more than once" in result.stderr
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert "copied_run" in codes(tailgate("report", "run", "copy", "--json", expect=0).json)


def test_shared_labels_keep_their_names_whatever_those_hold(tailgate, tmp_path):
    labels = {"folder\\": "a", "a\\tb": "b", "größe": "c"}
    folders = [write_run(tmp_path / str(ms), taking(ms), labels=labels) for ms in (5, 6)]
    assert tailgate("report", *folders, "--json", expect=0).json["labels"] == labels


@pytest.mark.parametrize(("second", "is_warned"), [("log", False), ("complete", True)])
def test_logs_pooled_are_still_a_log_whose_token_limits_are_only_ceilings(tailgate, tmp_path, second, is_warned):
    records = [{"e2e_ms": 5, "max_tokens": 1000, "output_tokens": 10}]
    write_run(tmp_path / "a", records, state="log")
    write_run(tmp_path / "b", records, start_s=1, state=second)
    assert ("short_output" in codes(tailgate("report", "a", "b", "--json", expect=0).json)) == is_warned


def test_one_bad_run_among_good_ones_is_a_cluster_though_ids_restart(tailgate, tmp_path):
    folders = [write_run(tmp_path / str(i), taking(900 if i == 7 else 100) * 32, start_s=i * 9) for i in range(32)]
    [gate] = tailgate("report", *folders, "--slo", "e2e.p95<=500ms", "--json", expect=4).json["gates"]
    assert gate["reason"] == "clustered"


def test_every_runs_rules_apply_in_the_strictest_way_unless_others_are_given(tailgate, tmp_path):
    lenient = {"rules": ["e2e.p99<=1s"], "confidence": 0, "on_inconclusive": "pass"}
    write_run(tmp_path / "a", taking(100) * 150, gates=lenient, labels={"gpu": "h100", "day": "1"})
    write_run(
        tmp_path / "b",
        taking(101) * 150,
        gates={"rules": ["e2e.p99 <= 1000ms", "error_rate<=5%"]},
        labels={"gpu": "h100"},
    )
    write_run(tmp_path / "stopped", taking(102) * 150, gates={"until_decided": True})
    summary = tailgate("report", "a", "b", "--json", expect=0).json
    assert [(gate["rule"], gate["confidence"]) for gate in summary["gates"]] == [
        ("e2e.p99<=1s", 0.95),
        ("error_rate<=5%", 0.95),
    ]
    assert summary["labels"] == {"gpu": "h100"}
    [gate] = tailgate("report", "a", "stopped", "--json", expect=4).json["gates"]
    assert gate["anytime"]
    [gate] = tailgate("report", "a", "b", "--slo", "e2e.max<=100ms", "--json", expect=3).json["gates"]
    assert gate["rule"] == "e2e.max<=100ms"


def test_a_run_that_was_cut_short_never_started_or_was_unlike_the_others_is_named(tailgate, tmp_path):
    write_run(tmp_path / "whole", taking(100) * 400, config={"concurrency": 4})
    write_run(tmp_path / "cut", taking(101) * 400, config={"concurrency": 8}, state="interrupted")
    write_run(tmp_path / "refused", [{"outcome": "error", "error": "http"}], state="not_started")
    result = tailgate("report", "refused", "whole", "cut", "--slo", "e2e.p99<=1s", "--json", expect=4)
    assert codes(result.json) == ["cut_short", "run_left_out", "mixed_runs"]
    assert result.json["requests"]["total"] == 800
    assert "concurrency 4 against 8" in result.stderr


def test_what_is_no_run_is_named_with_the_cause(tailgate, tmp_path):
    write_run(tmp_path / "good", taking(1))
    (tmp_path / "empty").mkdir()
    write_run(tmp_path / "wrong", [*taking(1), {"e2e_ms": "fast"}])
    (write_run(tmp_path / "bare", []) / "requests.jsonl").unlink()
    (write_run(tmp_path / "garbled", []) / "run.json").write_text("{")
    causes = {
        "empty": "empty is not a run folder",
        "good/run.json": "good/run.json is a file",
        "wrong": 'wrong/requests.jsonl:2: "e2e_ms"',
        "bare": "bare/requests.jsonl",
        "garbled": "garbled/run.json: this is not valid JSON",
    }
    for folder, cause in causes.items():
        result = tailgate("report", "good", folder, expect=2)
        assert cause in result.stderr
        assert not result.stdout


@pytest.fixture
def varied(tmp_path):
    short = {"e2e_ms": 100, "input_tokens": 100, "output_tokens": 1, "cached_tokens": 0, "model": "small"}
    long = {"e2e_ms": 900, "input_tokens": 1024, "output_tokens": 70, "cached_tokens": 512, "model": "large"}
    records = [{**short, "labels": {"tenant": "t10"}}] * 30 + [
        {**long, "labels": {"tenant": "t9"}, "upstream": "eu"}
    ] * 9
    records += [{"outcome": "timeout", "e2e_ms": 100}, {**short, "warmup": True}]
    return write_run(tmp_path / "run", records, labels={"gpu": "h100"})


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("tenant", {"t9": 9, "t10": 30, None: 1}),
        ("label:gpu", {"h100": 40}),
        ("input", {"64..127": 30, "1024..2047": 9, None: 1}),
        ("input:1000", {"0..999": 30, "1000..1999": 9, None: 1}),
        ("output", {"1": 30, "64..127": 9, None: 1}),
        ("cache", {"hit": 9, "miss": 30, None: 1}),
        ("model", {"large": 9, "small": 30, None: 1}),
        ("upstream", {"eu": 9, None: 31}),
        ("time:1.5s", {"0s": 15, "1.5s": 15, "3s": 10}),
        ("time", {f"{half / 2:g}s": 5 for half in range(8)}),
    ],
)
def test_slices_are_in_order_and_hold_every_measured_request(tailgate, varied, by, expected):
    assert list(slices(tailgate("report", varied, "--by", by, "--json", expect=0).json).items()) == list(
        expected.items()
    )


def test_a_slice_has_its_own_figures_and_stays_out_of_the_stored_summary(tailgate, varied):
    result = tailgate(
        "report", varied, "--by", "model", "--by", "time:1s", "--slo", "e2e.p50<=500ms", "--json", expect=0
    )
    large, small, _, first_second, *_ = result.json["slices"]
    assert (large["metrics"]["e2e_ms"]["p50"], large["requests"]["good"], small["requests"]["good"]) == (900, 0, 30)
    assert (first_second["from"], first_second["to"], first_second["throughput"]["requests_per_s"]) == (0, 1, 10)
    assert "1024..2047" in tailgate("report", varied, "--by", "input", expect=0).stdout
    assert "slices" not in (varied / "summary.json").read_text()


@pytest.mark.parametrize("rounds", [False, True])
def test_only_a_stretch_of_time_has_a_throughput_over_its_own_window(tailgate, tmp_path, rounds):
    records = [
        {"e2e_ms": 100, "labels": {"profile": "rare" if i == 50 else "chat", "stage": "one" if i < 20 else "two"}}
        | ({"round": 1 + i // 20} if rounds else {})
        for i in range(100)
    ]
    write_run(tmp_path / "a", records)
    write_run(tmp_path / "b", [{"e2e_ms": 100, "labels": {"profile": "other"}}] * 50, start_s=86400)
    summary = tailgate("report", "a", "b", "--by", "profile", "--by", "stage", "--json", expect=0).json
    for parts in (summary["groups"], summary["slices"]):
        rates = {part["value"]: part["throughput"]["requests_per_s"] for part in parts if part["value"]}
        assert rates == pytest.approx({"rare": 0.1, "chat": 9.9, "other": 10, "one": 10, "two": 10})


def test_the_number_of_slices_is_bounded(tailgate, tmp_path):
    write_run(tmp_path / "run", [{"e2e_ms": 5, "labels": {"user": number}} for number in range(150)])
    summary = tailgate("report", "run", "--by", "user", "--json", expect=0).json
    assert (len(summary["slices"]), summary["slices"][-1]["other"], slices(summary)[None]) == (101, True, 50)
    assert "many_slices" in codes(summary)
    assert len(slices(tailgate("report", "run", "--by", "user", "--max-slices", 150, "--json", expect=0).json)) == 150
    assert "more than 100 slices" in tailgate("report", "run", "--by", "time:1ms", expect=2).stderr


@pytest.mark.parametrize(
    ("by", "says"),
    [
        ("inptu", "did you mean --by input"),
        ("time:5", "unit"),
        ("input:0", "too small"),
        ("model:3", "no width"),
        ("label:", "names nothing"),
    ],
)
def test_a_slicing_that_makes_no_sense_is_refused(tailgate, varied, by, says):
    assert says in tailgate("report", varied, "--by", by, expect=2).stderr


def test_requests_without_a_price_are_not_taken_for_free_ones(tailgate, tmp_path):
    write_run(tmp_path / "paid", [{"e2e_ms": 100, "cost": 2}] * 9 + [{"outcome": "timeout", "cost": 2}])
    write_run(tmp_path / "unpriced", taking(100) * 25 + [{"outcome": "timeout"}] * 5)
    summary = tailgate("report", "paid", "unpriced", "--json", expect=0).json
    wanted = {"total": 20, "per_request": 2, "per_good_request": 20 / 9, "unpriced_requests": 30}
    assert {key: summary["cost"][key] for key in wanted} == pytest.approx(wanted)
    assert "partly_priced" in codes(summary)
    assert "partly_priced" not in codes(tailgate("report", "paid", "--json", expect=0).json)


def test_a_request_that_the_gateway_refused_is_a_free_one(tailgate, tmp_path):
    write_run(tmp_path / "log", [{"e2e_ms": 100, "cost": 2}] + [{"outcome": "error", "status": 503}] * 3)
    summary = tailgate("report", "log", "--json", expect=0).json
    assert (summary["cost"]["per_request"], summary["cost"]["unpriced_requests"]) == (0.5, 0)


@pytest.mark.parametrize(
    ("named", "remedy"),
    [("runs", "such as runs/monday"), ("found", "experiment show found"), ("http://127.0.0.1:1/v1", "after --url")],
)
def test_what_is_named_in_place_of_a_run_gets_its_own_remedy(tailgate, tmp_path, named, remedy):
    write_run(tmp_path / "runs/monday", taking(100))
    (tmp_path / "found").mkdir()
    (tmp_path / "found/experiment.json").write_text("{}")
    assert remedy in tailgate("report", named, expect=2).stderr
