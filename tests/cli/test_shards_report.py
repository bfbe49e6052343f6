"""Reading the shards of a run as one, and naming those that are not what they should be."""

import random
import shutil

import pytest

from support import read_json
from support.runs import taking, write_run
from support.shards import warnings_of, write_shard

GATE = ("--slo", "e2e.p50<=1s")


def write_shards(parent, count=3, each=40, **manifest):
    for index in range(count):
        write_shard(parent / f"shard-{index}", index, count, taking(*[100 + index] * each), **manifest)
    return parent


def statuses(summary):
    return [(shard["index"], shard["status"]) for shard in summary["shards"]]


@pytest.mark.parametrize("clustered", [False, True])
def test_the_merged_report_is_that_of_all_records_in_one_folder(tailgate, tmp_path, clustered):
    times = [round(random.Random(number).lognormvariate(5, 0.3), 3) for number in range(1200)]
    for number in range(600, 636) if clustered else range(7, 1200, 33):
        times[number] = 2000
    write_run(tmp_path / "whole", taking(*times))
    for index in range(12):
        write_shard(tmp_path / f"run/shard-{index}", index, 12, taking(*times[index::12]))
    flags = ("--slo", "e2e.p95<=1s", "--by", "time:30s", "--json")
    whole = tailgate("report", "whole", *flags).json
    assert whole["gates"][0]["reason"] == ("clustered" if clustered else None)
    for folders in (["run"], ["run/"], sorted(tmp_path.glob("run/*"), reverse=True), ["run", "run/shard-3"]):
        merged = tailgate("report", *folders, *flags, expect=4 if clustered else 0).json
        assert statuses(merged) == [(index, "ok") for index in range(12)]
        for key in ("state", "requests", "window", "throughput", "gates", "warnings"):
            assert merged[key] == whole[key], key
        assert merged["metrics"]["e2e_ms"] == pytest.approx(whole["metrics"]["e2e_ms"], rel=1e-9)
        assert [part["throughput"] for part in merged["slices"]] == [part["throughput"] for part in whole["slices"]]


def lose(run):
    shutil.rmtree(run / "shard-1")


def copy(run):
    shutil.copytree(run / "shard-1", run / "shard-1 (copy)")


def rerun(run):
    write_shard(run / "again", 1, 3, taking(*[5000] * 40), late_ms=60_000)


def replace_with(**how):
    def replace(run):
        lose(run)
        write_shard(run / "shard-1", 1, 3, taking(*[100] * 40), **how)

    return replace


def lose_last_lines(run):
    path = run / "shard-1/requests.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))


@pytest.mark.parametrize(
    ("harm", "status", "said", "total", "code"),
    [
        (lose, "missing", "is missing", 80, 1),
        (replace_with(state="not_started"), "missing", "is missing", 80, 1),
        (copy, "doubled", "shard-1 (copy) does not", 120, 1),
        (rerun, "doubled", "run/again does not", 120, 1),
        (replace_with(config={"rate": 20}), "other_plan", "rate 20 against 10", 80, 1),
        (replace_with(start={"at_us": 1}), "other_plan", "start 1970", 80, 1),
        (replace_with(start={}), "other_plan", "start - against 2025", 80, 1),
        (replace_with(late_ms=3000), "late", "3000 ms late", 120, 4),
        (replace_with(state="running"), "cut_short", "was killed", 120, 4),
        (lose_last_lines, "cut_short", "wrote 40 records", 110, 4),
    ],
)
def test_a_faulty_shard_is_named_and_no_gate_passes(tailgate, tmp_path, harm, status, said, total, code):
    harm(write_shards(tmp_path / "run"))
    summary = tailgate("report", "run", *GATE, "--json", expect=code).json
    assert (1, status) in statuses(summary)
    message = warnings_of(summary)[f"shard_{status}"]
    assert message.startswith("Shard 1/3 ")
    assert said in message
    assert summary["requests"]["total"] == total
    assert summary["metrics"]["e2e_ms"]["max"] < 200
    assert summary["gates"][0]["verdict"] == "inconclusive"


def test_a_missing_shard_cannot_be_forgiven_and_hides_no_failure(tailgate, tmp_path):
    lose(write_shards(tmp_path / "run"))
    result = tailgate("report", "run", *GATE, "--on-inconclusive", "pass", expect=1)
    assert "2 of 3 shards" in result.stdout
    assert "1 missing" in result.stderr
    tailgate("report", "run", "--slo", "e2e.p50<=10ms", expect=3)
    assert "<error" in tailgate("report", "run", *GATE, "--format", "junit", expect=1).stdout
    tailgate("report", "run/shard-0", expect=1)
    assert not (tmp_path / "run/shard-0/summary.json").exists()


def test_shards_that_were_late_together_are_named_and_still_pass(tailgate, tmp_path):
    write_shards(tmp_path / "run", late_ms=9000)
    assert statuses(tailgate("report", "run", *GATE, "--json", expect=0).json) == [(i, "late") for i in range(3)]


def test_many_missing_shards_make_few_warnings(tailgate, tmp_path):
    write_shard(tmp_path / "run/shard-0", 0, 500, taking(1))
    result = tailgate("report", "run", "--json", expect=1)
    assert len(result.json["shards"]) == 500
    assert result.stderr.count("shard_missing") == 11
    assert "489 more" in result.stderr


def test_unequal_calibration_is_named(tailgate, tmp_path):
    for index, words in enumerate((500, 250)):
        write_shard(
            tmp_path / f"run/{index}", index, 2, taking(1), shard={"index": index, "count": 2, "prompt_words": words}
        )
    assert "250 words in run/1" in warnings_of(tailgate("report", "run", "--json").json)["shard_calibration"]


@pytest.mark.parametrize("manifest", ["{", '{"format": 1, "shard": {"index": 3, "count": 3}}'])
def test_a_damaged_shard_is_an_error(tailgate, tmp_path, manifest):
    (write_shards(tmp_path / "run") / "shard-1/run.json").write_text(manifest)
    assert "run/shard-1/run.json" in tailgate("report", "run", expect=2).stderr


def test_whole_sharded_runs_pool_with_each_other_and_with_plain_ones(tailgate, tmp_path):
    write_shards(tmp_path / "monday", salt=1)
    write_shards(tmp_path / "tuesday", count=2, salt=2, title="other")
    write_run(tmp_path / "plain", taking(1, 2))
    summary = tailgate("report", "monday", "plain", "tuesday", "--json", expect=0).json
    assert (summary["requests"]["total"], summary["state"], len(summary["runs"])) == (202, "complete", 6)


def test_every_reader_opens_a_sharded_run(tailgate, tmp_path):
    write_shards(tmp_path / "a")
    lose(write_shards(tmp_path / "b"))
    tailgate("report", "a", expect=0)
    assert read_json(tmp_path / "a/summary.json")["requests"]["total"] == 120
    assert "3 shards" in (tmp_path / "a/report.html").read_text()
    assert tailgate("diagnose", "a", "--json", expect=0).json["requests"]["total"] == 120
    assert "shard_missing" in warnings_of(tailgate("diagnose", "b", "--json", "--html", "b.html").json)
    assert "Shard 1/3 is missing" in (tmp_path / "b.html").read_text()
    tailgate("compare", "a", "a", expect=0)
    result = tailgate("compare", "a", "b", "--max-regression", "50%", expect=1)
    assert "B: the shards are not one whole run" in result.stderr
    replay = tailgate("bench", "--url", "127.0.0.1:1", "--trace", "a", "--dry-run", "--json", expect=0)
    assert replay.json["requests"] == 120
