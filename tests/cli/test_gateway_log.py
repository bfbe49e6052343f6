"""The gateway's log, as the commands that read a run folder see it."""

import resource
import signal

import pytest

from support import wait_for
from support.files import read_records
from support.gateway import configuration, start_gateway
from support.runs import taking, write_run

QUICK = ("--ttft", "1ms", "--itl", "0", "--output-tokens", 2)


def send(running, count, **members):
    for _ in range(count):
        assert running.chat(**members).status == 200


def await_id(log, number):
    def is_written():
        try:
            return any(record["id"] == number for record in read_records(log))
        except FileNotFoundError:  # The segment has just been retired.
            return False

    wait_for(is_written, f"record {number} in the log")


def test_a_live_log_is_read_as_a_whole_run_and_holds_no_text(tailgate, gateway, sim, tmp_path):
    routes = {"one": {"targets": ["a"]}, "two": {"targets": ["b"]}}
    keys = {"keys_env": "KEYS", "env": {"KEYS": "shop=key-of-the-shop"}}
    running = gateway(sim(*QUICK), sim(*QUICK), routes=routes, log="log", **keys)
    messages = [{"role": "user", "content": "A private matter. " * 100}]
    for model, count in ("one", 12), ("two", 8):
        send(running, count, headers={"authorization": "Bearer key-of-the-shop"}, model=model, messages=messages)
    log = tmp_path / "log"
    await_id(log, 19)
    with (log / "requests.jsonl").open("a") as file:
        file.write('{"id":20,"start_us":1')  # As a reader can find it in the middle of a write.

    report = tailgate("report", log, "--slo", "e2e.p50<=60s", "--json", expect=0).json
    assert report["requests"]["ok"] == 20
    assert "cut_short" not in [warning["code"] for warning in report["warnings"]]
    assert not any("--requests" in warning["message"] for warning in report["warnings"])
    for key, names in ("route", ["one", "two"]), ("upstream", ["a", "b"]), ("caller", ["shop"]):
        slices = tailgate("report", log, "--by", key, "--json", expect=0).json["slices"]
        assert [each["value"] for each in slices] == names
    assert "findings" in tailgate("diagnose", log, "--json", expect=0).json
    stored = "".join(file.read_text() for file in log.iterdir())
    assert "private" not in stored
    assert "key-of" not in stored


def test_a_replay_of_the_log_gets_the_cache_hits_that_its_traffic_got(tailgate, gateway, sim, tmp_path):
    caching = (*QUICK, "--prefix-cache", 1_000_000)
    running = gateway(sim(*caching), log="log")
    for number in range(24):
        document = f"Document {number % 4} is about a great many things. " * 250
        question = f"Question {number} is a new one. " * 100
        send(running, 1, messages=[{"role": "system", "content": document}, {"role": "user", "content": question}])
    logged = running.records()
    flags = ("--trace", "log", "--speed", 0.5, "--warmup", 0, "--out", "replay")
    tailgate("bench", "--url", sim(*caching).url, *flags, expect=0)
    replayed = read_records(tmp_path / "replay")

    def cached_share(records):
        return sum(each["cached_tokens"] for each in records) / sum(each["input_tokens"] for each in records)

    assert len(replayed) == 24
    assert cached_share(logged) > 0.5
    assert cached_share(replayed) == pytest.approx(cached_share(logged), abs=0.05)


def test_a_log_rotates_has_one_writer_and_goes_on_after_a_kill(tailgate, gateway, sim, tmp_path):
    upstream, settings = sim(*QUICK), {"path": "log", "segment": "4KiB", "keep": "16KiB"}
    running = gateway(upstream, log=settings)
    send(running, 60)
    log = tmp_path / "log"
    await_id(log, 59)
    assert "another process is writing the log" in tailgate("serve", "--config", running.file, expect=1).stderr
    running.process.stop(signal.SIGKILL)
    with max(log.glob("requests*"), key=lambda file: int(file.name.split(".")[1])).open("a") as file:
        file.write('{"id":60,"start_us":1')

    running = gateway(upstream, log=settings)
    send(running, 3)
    assert running.process.stop().code == 0
    assert sum(file.stat().st_size for file in log.glob("requests*")) <= 16 * 1024
    ids = [record["id"] for record in read_records(log)]
    assert ids[0] > 0
    assert ids[-4:] == [59, 61, 62, 63]
    assert tailgate("report", log, "--json", expect=0).json["requests"]["total"] == len(ids)
    assert tailgate("bench", "--url", upstream.url, "--trace", log, "--json", expect=0).json["requests"]["ok"] == len(
        ids
    )


def test_serving_goes_on_when_the_disk_is_full(tailgate, sim, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    running = start_gateway(tailgate, configuration(sim(*QUICK), log="log"), preexec_fn=limit_file_size)
    send(running, 20)
    running.process.wait_for_output("records are being lost: cannot write the log", "stderr")
    send(running, 20)
    stderr = running.process.stop().stderr
    assert stderr.count("being lost") == 1
    assert f"the log lacks {40 - len(read_records(tmp_path / 'log'))} records" in stderr


def test_a_callers_token_limit_is_no_cause_for_a_warning(tailgate, gateway, upstream, tmp_path):
    running = gateway(upstream(), log="log")
    send(running, 3, max_tokens=1000)
    assert [record["max_tokens"] for record in running.records()] == [1000] * 3
    warnings = tailgate("report", tmp_path / "log", "--json", expect=0).json["warnings"]
    assert "short_output" not in [warning["code"] for warning in warnings]


def test_check_refuses_a_folder_that_holds_another_run_and_makes_none(tailgate, tmp_path):
    check = ["serve", "--upstream", "http://127.0.0.1:1/v1", "--check", "--log"]
    write_run(tmp_path / "bench", taking(100))
    assert "not a log" in tailgate(*check, "bench", expect=2).stderr
    tailgate(*check, "new", expect=0)
    assert not (tmp_path / "new").exists()
