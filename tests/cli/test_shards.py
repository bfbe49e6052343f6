"""bench --shard and --start-at: what is sent, by whom and when."""

import json
import re
import signal
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from support import REPOSITORY, Process, read_json, read_records, wait_for
from support.chat_mock import all_together, answer_with_usage, counting_with, failing_at, prompts, refuse
from support.mock_servers import Http1Server
from support.shards import PAST, records_of_shards, run_shards, soon, warnings_of
from support.tailgate import clean_environment


@pytest.fixture
def server(serve):
    return lambda script=answer_with_usage: serve(Http1Server(script))


def flags_for(mock, *more):
    return ("--url", mock.url, "--model", "m", *more)


def bodies(mock):
    return sorted(request.body for request in mock.requests if request.body)


def write_inputs(folder):
    talks = [
        {
            "conversations": [
                {"from": who, "value": f"{who} {i}.{k}"} for k in range(i % 3 + 1) for who in ("human", "gpt")
            ]
        }
        for i in range(20)
    ]
    (folder / "talks.json").write_text(json.dumps(talks))
    (folder / "prompts.txt").write_text("".join(f"question {i}\n" for i in range(17)))
    rows = ({"timestamp": i * i // 2, "input_length": 40 + i, "output_length": 1 + i} for i in range(19))
    (folder / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def planned_times_us(folders):
    """Each measured request's time since its own run began."""
    times = []
    for folder in folders:
        start = read_json(folder / "run.json")["start"]
        times += [r["start_us"] - start["at_us"] - start["late_ms"] * 1000 for r in read_records(folder)]
    return sorted(times)


PLANS = {
    "poisson": "--rate 200 --requests 31 --input-tokens 30..90 --output-tokens 1..50 --seed 7",
    "stages": "--rate 50..200:150ms,0:20ms,300:50ms --burstiness 0.4",
    "capped": "--rate 200 --concurrency 4 --duration 150ms --threads 2",
    "trace": "--trace trace.jsonl",
    "closed": "--concurrency 5 --requests 23 --profile chat=1,code=1 --input-tokens 40",
    "dataset": "--concurrency 3 --dataset prompts.txt --shuffle",
    "conversations": "--concurrency 4 --dataset talks.json --requests 28 --prefix-tokens 20 --cache both",
    "cache": "--rate 200 --requests 21 --prefix-tokens 30 --cache both",
}


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_the_shards_together_send_what_one_machine_would(tailgate, server, tmp_path, plan):
    write_inputs(tmp_path)
    alone, shared = server(), server()
    flags = (*plan.split(), "--warmup", 0, "--salt", 5)
    tailgate("bench", *flags_for(alone, *flags), "--start-at", PAST, "--out", "alone", expect=0)
    run_shards(tailgate, 3, *flags_for(shared, *flags))
    assert bodies(shared) == bodies(alone)
    whole, merged = read_records(tmp_path / "alone"), records_of_shards(tmp_path / "run")
    assert len(merged) == len(whole) == len({record["id"] for record in merged}) > 10
    if "--rate" in plan or "--trace" in plan:
        times = planned_times_us((tmp_path / "run").iterdir())
        assert times == pytest.approx(planned_times_us([tmp_path / "alone"]), abs=2)
    if "--threads" not in plan and "talks" not in plan:
        shapes = [
            [(r["id"], r["max_tokens"], r["labels"]) for r in sorted(run, key=lambda r: r["id"])]
            for run in (whole, merged)
        ]
        assert shapes[0] == shapes[1]


def test_every_shard_calibrates_alike_and_the_rest_of_the_warm_up_is_shared(tailgate, server, tmp_path):
    alone, shared = (server(counting_with(lambda text: 2 * len(text.split()) + 9)) for _ in range(2))
    flags = ("--concurrency", 3, "--requests", 9, "--input-tokens", 600, "--prefix-tokens", 200, "--salt", 5)
    tailgate("bench", *flags_for(alone, *flags), "--out", "alone", expect=0)
    run_shards(tailgate, 3, *flags_for(shared, *flags))
    one, all_three = ([body for body in bodies(mock) if b'"stream":true' in body] for mock in (alone, shared))
    assert len(one) == 19
    assert len(set(all_three)) == len(all_three)
    assert set(one) < set(all_three)
    assert len(all_three) <= len(one) + 2 * 6
    assert {record["input_tokens"] for record in records_of_shards(tmp_path / "run")} <= set(range(590, 611))


def test_the_start_decides_the_prompts_where_no_salt_is_given(tailgate, server, tmp_path):
    mock = server()
    for start in (PAST, PAST + 1):
        run_shards(
            tailgate, 2, *flags_for(mock, "--rate", 500, "--requests", 8, "--warmup", 0), out=f"{start}", start=start
        )
        assert len({read_json(path)["salt"] for path in tmp_path.glob(f"{start}/*/run.json")}) == 1
    assert len(set(prompts(mock))) == 16


def test_the_shards_users_add_up_to_the_concurrency(tailgate, server, tmp_path):
    run_shards(
        tailgate, 3, *flags_for(mock := server(all_together(5)), "--concurrency", 5, "--requests", 15, "--warmup", 0)
    )
    assert [len(read_records(tmp_path / f"run/shard-{i}")) for i in range(3)] == [6, 6, 3]
    assert {record["outcome"] for record in records_of_shards(tmp_path / "run")} == {"ok"}
    assert mock.connections == 5


def test_a_stage_with_one_user_leaves_the_other_shards_idle(tailgate, server, tmp_path):
    run_shards(tailgate, 2, *flags_for(server(), "--concurrency", "1:100ms,2:1m", "--requests", 20, "--warmup", 0))
    assert {record["labels"]["stage"] for record in read_records(tmp_path / "run/shard-1")} == {"2"}
    assert "1" in {record["labels"]["stage"] for record in read_records(tmp_path / "run/shard-0")}


def test_a_broken_conversation_is_made_up_for_without_taking_another_shards(tailgate, server, tmp_path):
    write_inputs(tmp_path)
    mock = server(failing_at([1, 2, 3, 4, 5]))
    run_shards(
        tailgate, 2, *flags_for(mock, "--concurrency", 2, "--dataset", "talks.json", "--requests", 20, "--warmup", 0)
    )
    assert len(set(prompts(mock))) == len(prompts(mock)) == 20


def test_a_shard_to_which_no_arrival_falls_has_done_its_part(tailgate, server):
    run_shards(
        tailgate, 3, *flags_for(server(), "--rate", 10, "--arrival", "constant", "--duration", "150ms", "--warmup", 0)
    )
    summary = tailgate("report", "run", "--json", expect=0).json
    assert (summary["requests"]["total"], len(summary["shards"])) == (2, 3)


def test_the_cost_cap_is_for_all_shards_together(tailgate, server):
    mock = server()
    run_shards(
        tailgate, 2, *flags_for(mock, "--concurrency", 3, "--warmup", 0, "--price", "request=1", "--max-cost", 9)
    )
    assert len(mock.requests) == 9
    summary = tailgate("report", "run", "--json").json
    assert (summary["state"], summary["cost"]["total"]) == ("cost_limit", 9)


def test_a_shard_judges_no_gate_and_the_report_does(tailgate, server):
    flags = flags_for(
        server(refuse), "--rate", 2000, "--warmup", 0, "--requests", 40, "--slo", "error_rate<=1%", "--json"
    )
    for result in run_shards(tailgate, 2, *flags):
        assert result.json["gates"] == []
        assert "one_shard" in warnings_of(result.json)
    assert tailgate("report", "run", "--json", expect=3).json["gates"][0]["n"] == 40


def test_gates_without_a_count_get_a_fixed_one(tailgate):
    result = tailgate(
        "bench", "--url", "127.0.0.1:1", "--rate", 5, "--slo", "e2e.p50<=1s", "--shard", "1/2", "--dry-run", "--json"
    )
    assert result.json["until_decided"] is False
    assert "count is fixed" in result.stderr


def test_the_warm_up_comes_first_and_the_load_begins_at_the_start(tailgate, server, tmp_path):
    start = datetime.now(timezone(timedelta(hours=5, minutes=30))) + timedelta(seconds=1.5)
    flags = ("--rate", 100, "--requests", 5, "--warmup", 2, "--start-at", start.isoformat(), "--out", "run", "--json")
    summary = tailgate("bench", *flags_for(server(), *flags), expect=0).json
    stored = read_json(tmp_path / "run/run.json")["start"]
    assert stored["at_us"] == round(start.timestamp() * 1e6)
    assert ("late_start" in warnings_of(summary)) == (stored["late_ms"] > 0)  # Only a stalled machine is late.
    first_us = min(record["start_us"] for record in read_records(tmp_path / "run"))
    assert first_us == pytest.approx(stored["at_us"] + stored["late_ms"] * 1000, abs=2)


def test_a_late_shard_says_so_and_sends_no_burst(tailgate, server, tmp_path):
    began_us = time.time() * 1e6
    flags = flags_for(server(), "--rate", 50, "--arrival", "constant", "--requests", 8, "--warmup", 0, "--json")
    result = run_shards(tailgate, 2, *flags, start=soon(-30))[0]
    assert " s ago" in result.stderr
    assert "late_start" in warnings_of(result.json)
    assert read_json(tmp_path / "run/shard-0/run.json")["start"]["late_ms"] >= 30_000
    starts = sorted(record["start_us"] for record in read_records(tmp_path / "run/shard-0"))
    assert [start - starts[0] for start in starts] == pytest.approx([0, 40_000, 80_000, 120_000], abs=2)
    assert starts[0] > began_us


def test_a_far_start_is_shown_and_ctrl_c_leaves_the_folder_free(tailgate, server, tmp_path):
    flags = flags_for(server(), "--warmup", 2, "--requests", 3, "--shard", "0/1", "--out", "run")
    process = tailgate.start("bench", *flags, "--start-at", soon(3 * 86400 + 3600))
    process.wait_for_output("in 3 days", "stderr")
    records = tmp_path / "run/shard-0/requests.jsonl"
    wait_for(lambda: records.exists() and records.read_text().count("\n") == 2, "the warm-up")
    result = process.stop(signal.SIGINT)
    assert result.code == 130
    assert "before the start" in result.stderr
    tailgate("bench", *flags, "--start-at", PAST, expect=0)


def test_a_folder_is_never_shared_with_another_run(tailgate, server, tmp_path):
    mock = server()
    flags = flags_for(mock, "--rate", 500, "--requests", 4, "--warmup", 0)
    run_shards(tailgate, 4, *flags, out="a/b/c")
    tailgate("bench", *flags, "--out", "plain", expect=0)
    shard = ("--shard", "1/4", "--start-at", PAST)
    for again in ((*shard, "--out", "a/b/c"), ("--out", "a/b/c"), (*shard, "--out", "plain")):
        assert "already holds a run" in tailgate("bench", *flags, *again, expect=2).stderr
    assert len(mock.requests) == 8
    tailgate("bench", *flags, *shard, expect=0)
    assert (tmp_path / "runs/20231114-221320Z-shards/shard-1/run.json").exists()


SLURM = {"SLURM_PROCID": "2", "SLURM_NTASKS": "8"}
DRY_RUN = ("bench", "--url", "127.0.0.1:1", "--rate", 10, "--dry-run")


@pytest.mark.parametrize(
    ("flag", "env", "shard"),
    [
        ("auto", SLURM, "2/8"),
        ("auto/8", SLURM, "2/8"),
        ("auto", {**SLURM, "SLURM_STEP_NUM_TASKS": "4"}, "2/4"),
        ("auto", {**SLURM, "OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "6"}, "5/6"),
        ("auto/3", {"JOB_COMPLETION_INDEX": "1"}, "1/3"),
        ("0/2", SLURM, "0/2"),
    ],
)
def test_auto_asks_the_innermost_launcher(tailgate, flag, env, shard):
    assert f"shard {shard} has" in tailgate(*DRY_RUN, "--shard", flag, env=env, expect=0).stderr


@pytest.mark.parametrize(
    ("flags", "env", "said"),
    [
        ("--shard 4/4", {}, "0/4 to 3/4"),
        ("--shard 0/0", {}, "cannot be 0 shards"),
        ("--shard 2", {}, "as in 0/4"),
        ("--shard -1/4", {}, "as in 0/4"),
        ("--shard auto", {}, "no launcher"),
        ("--shard auto", {"JOB_COMPLETION_INDEX": "1"}, "auto/4"),
        ("--shard auto/2", {"JOB_COMPLETION_INDEX": "2"}, "no shard 2 among 2"),
        ("--shard auto/4", SLURM, "SLURM_NTASKS is 8"),
        ("--shard auto", {**SLURM, "SLURM_PROCID": "x"}, 'SLURM_PROCID is "x"'),
        ("--shard 0/4 --concurrency 3", {}, "raise --concurrency"),
        ("--shard 0/4 --requests 3", {}, "raise --requests"),
        ("--shard 0/2 --cold-start true", {}, "--shard and --cold-start"),
        ("--start-at 30", {}, "not a delay"),
        ("--start-at 1700000000000", {}, "not milliseconds"),
        ("--start-at 2030-01-31T17:30:00", {}, "no zone"),
        ("--start-at 01/02/2030", {}, "ISO 8601"),
    ],
)
def test_what_cannot_be_sharded_is_refused_by_name(tailgate, flags, env, said):
    assert said in tailgate(*DRY_RUN, *flags.split(), env=env, expect=2).stderr


def test_a_shard_needs_a_start(tailgate):
    assert "--shard needs --start-at" in tailgate(*DRY_RUN[:-1], "--shard", "0/2", expect=2).stderr


@pytest.mark.parametrize(
    ("other", "status"), [("copy.txt", "late"), ("edited.txt", "other_plan"), ("prompts.txt --shuffle", "other_plan")]
)
def test_a_plan_is_known_by_its_files_content_and_not_their_path(tailgate, server, tmp_path, other, status):
    write_inputs(tmp_path)
    text = (tmp_path / "prompts.txt").read_text()
    (tmp_path / "copy.txt").write_text(text)
    (tmp_path / "edited.txt").write_text(text.replace("question 9", "question X"))
    for index, dataset in enumerate(("prompts.txt", other)):
        flags = flags_for(server(), "--concurrency", 2, "--warmup", 0, "--dataset", *dataset.split())
        tailgate("bench", *flags, "--shard", f"{index}/2", "--start-at", PAST, "--out", "run", expect=0)
    assert tailgate("report", "run", "--json").json["shards"][-1]["status"] == status


def test_the_kubernetes_jobs_arguments_make_one_pods_shard(tailgate):
    job = (REPOSITORY / "deploy/kubernetes-job.yml").read_text().replace("START_AT", str(PAST))
    completions, parallelism = re.findall(r"(?:completions|parallelism): (\d+)", job)
    assert completions == parallelism
    arguments = re.findall(r"^ +- (bench|--.+)$", job, re.MULTILINE)
    result = tailgate(*arguments, "--dry-run", env={"JOB_COMPLETION_INDEX": "3"}, expect=0)
    assert f"shard 3/{completions} has" in result.stderr


STAND_IN_FOR_SRUN = """#!/bin/sh
while [ "$1" != tailgate ]; do shift; done
for rank in 0 1; do SLURM_PROCID=$rank SLURM_NTASKS=2 "$@" & done
wait
"""


def test_the_slurm_script_ends_with_the_verdict_on_the_whole(tailgate, server, tmp_path):
    (tmp_path / "tailgate").symlink_to(tailgate.binary)
    (tmp_path / "srun").write_text(STAND_IN_FOR_SRUN)
    (tmp_path / "srun").chmod(0o755)
    env = {**clean_environment(tmp_path), "SLURM_JOB_ID": "7", "LEAD_SECONDS": "0"}
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    flags = flags_for(server(refuse), "--concurrency", 2, "--requests", 40, "--warmup", 0, "--slo", "error_rate<=1%")
    with closing(Process([REPOSITORY / "deploy/slurm-job.sh", *flags], cwd=tmp_path, env=env)) as job:
        result = job.wait()
    assert result.code == 3, result
    assert result.stdout.startswith("2 shards: ")
