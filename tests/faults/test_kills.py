"""`kill -9` at seeded moments. Experiments have their own such test, in tests/cli."""

import random
import signal
import time

import pytest

from support import read_records, wait_for
from support.gateway import configuration, start_gateway
from support.http_client import fetch

KILLS = 12
QUICK = ("--ttft", 0, "--itl", 0)
SMALL = ("--model", "m", "--warmup", 0, "--input-tokens", 9, "--output-tokens", 3, "--concurrency", 4)


def kill_within(process, seconds, seed):
    time.sleep(random.Random(seed).uniform(0, seconds))
    return process.stop(signal.SIGKILL).code == -signal.SIGKILL


def timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def test_a_run_folder_gives_every_whole_record(tailgate, sim, tmp_path):
    bench = ("bench", "--url", sim(*QUICK).url, *SMALL, "--requests", 1000, "--out")
    whole_s, cut_short = timed(lambda: tailgate(*bench, "whole", expect=0)), 0
    for seed in range(KILLS):
        run = tmp_path / f"run{seed}"
        kill_within(tailgate.start(*bench, run), whole_s * 1.1, seed)
        records = read_records(run) if (run / "requests.jsonl").exists() else []
        result = tailgate("report", run, "--json")
        if records:
            assert result.json["requests"]["total"] == len(records), result
            assert result.json["state"] != "complete" or len(records) == 1000
            cut_short += len(records) < 1000
        else:
            assert "error: " in result.stderr or result.json["requests"]["total"] == 0, result
    assert cut_short


def test_a_gateway_log_and_its_spans_go_on_after_each_kill(tailgate, sim, tmp_path):
    log = {"path": "log", "segment": "64KiB", "keep": "1MiB"}
    config, newest = configuration(sim(*QUICK), log=log, spans="spans"), -1
    for seed in range(KILLS):
        running = start_gateway(tailgate, config)
        load = tailgate.start("bench", "--url", running.url, *SMALL, "--rate", 2000, "--duration", "30s")
        wait_for(lambda port=running.port: fetch(port, "/healthz").json["log"]["written"], "a record")
        assert kill_within(running.process, 0.3, seed)
        load.stop(signal.SIGKILL)
        ids = [record["id"] for record in read_records(tmp_path / "log")]
        assert len(ids) == len(set(ids))
        assert max(ids) > newest
        newest = max(ids)
        assert tailgate("report", "log", "--json", expect=0).json["requests"]["total"] == len(ids)
    tailgate("trace", "spans", expect=0)


@pytest.mark.parametrize("has_old", [False, True])
def test_an_index_is_the_old_one_or_the_new_one(tailgate, tmp_path, has_old):
    def build(name, count):
        (tmp_path / "items.csv").write_text("item_id,title\n" + "".join(f"{n},Mug {n}\n" for n in range(count)))
        tailgate("index", "--items", "items.csv", "--out", name, expect=0)
        return (tmp_path / name).read_bytes()

    old, new, index = build("old.idx", 10) if has_old else None, build("new.idx", 5000), tmp_path / "shop.idx"
    whole_s, kills = timed(lambda: build("new.idx", 5000)), 0
    for seed in range(KILLS):
        index.unlink(missing_ok=True)
        if old:
            index.write_bytes(old)
        kills += kill_within(tailgate.start("index", "--items", "items.csv", "--out", index), whole_s, seed)
        assert (index.read_bytes() if index.exists() else None) in (old, new)
    assert kills
    assert build("shop.idx", 5000) == new
