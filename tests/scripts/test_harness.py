"""The harness notices each way in which the program under test can go wrong. A shell stands in for it."""

import signal
import socket
from contextlib import closing
from pathlib import Path

import pytest

from support import Tailgate, read_records, reserve_port


def run(tmp_path, script, **options):
    with closing(Tailgate(Path("/bin/sh"), tmp_path)) as shell:
        return shell("-c", script, **options)


def test_result_holds_the_exit_code_and_both_streams(tmp_path):
    result = run(tmp_path, "echo '[1]'; pwd >&2; exit 3")
    assert (result.code, result.json, result.stderr) == (3, [1], f"{tmp_path}\n")


def test_keys_and_proxies_do_not_reach_the_program(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("https_proxy", "secret")
    environment = run(tmp_path, "env", env={"GIVEN": "yes"}).stdout
    assert "secret" not in environment
    assert "GIVEN=yes" in environment


@pytest.mark.parametrize(
    ("script", "options", "complaint"),
    [
        ("kill -SEGV $$", {}, "a signal killed"),
        ("echo '==1==ERROR: LeakSanitizer: detected memory leaks' >&2", {}, "a sanitizer faulted"),
        ("echo 'a.c:1:2: runtime error: signed integer overflow' >&2", {}, "a sanitizer faulted"),
        ("exec sleep 60", {"timeout_s": 0.05}, "still running"),
        ("exit 1", {"expect": 0}, "expected exit code 0"),
    ],
)
def test_a_bad_end_fails_the_test(tmp_path, script, options, complaint):
    with pytest.raises(AssertionError, match=complaint):
        run(tmp_path, script, **options)


@pytest.mark.parametrize("stdout", ["[NaN]", "{} {}", ""])
def test_stdout_must_be_one_strict_json_document(tmp_path, stdout):
    with pytest.raises(AssertionError, match="not one JSON document"):
        _ = run(tmp_path, f"echo '{stdout}'").json


def test_a_crash_in_the_background_fails_at_the_end(tmp_path):
    shell = Tailgate(Path("/bin/sh"), tmp_path)
    shell.start("-c", "trap 'kill -ABRT $$' TERM; echo ready; while :; do sleep 0.05; done").wait_for_output("ready")
    with pytest.raises(AssertionError, match="a signal killed"):
        shell.close()


def test_a_signal_that_the_test_sent_is_no_failure(tmp_path):
    with closing(Tailgate(Path("/bin/sh"), tmp_path)) as shell:
        assert shell.start("-c", "exec sleep 60").stop(signal.SIGKILL).code == -signal.SIGKILL


def test_records_come_from_every_segment_in_order(tmp_path):
    (tmp_path / "requests.jsonl").write_text('{"id":0,"warmup":true}\n{"id":1}\n')
    (tmp_path / "requests.2.jsonl").write_text('{"id":2}\n')
    (tmp_path / "requests.10.jsonl").write_text('{"id":3}\n{"id":')
    assert [record["id"] for record in read_records(tmp_path)] == [1, 2, 3]
    assert [record["id"] for record in read_records(tmp_path, warmup=True)] == [0, 1, 2, 3]


def test_a_reserved_port_stays_taken_before_and_after_its_server():
    address = "127.0.0.1", reserve_port()
    for _ in range(2):
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(address)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address), socket.socket() as client:
            assert client.connect_ex(address) == 0
