"""Too few descriptors or ports, and input beyond each stated limit while memory is capped."""

import resource
from contextlib import suppress

import pytest

from faults.shim import build_shim
from support import read_records
from support.gateway import CHAT, configuration, read_until, start_gateway
from support.mock_servers import Http1Server, event

MIB = 1 << 20
# Of data, not of address space: the C library reserves 64 MiB of that for each thread.
CAP_BYTES = 256 * MIB
CAPPED = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))}
BENCH = ("bench", "--model", "m", "--warmup", 0, "--output-tokens", 2, "--out", "run", "--json")


def no_ports(tmp_path, after):
    return {"LD_PRELOAD": build_shim(tmp_path), "FAIL_KIND": "port", "FAIL_AT": str(after + 1), "FAIL_ONWARD": "1"}


@pytest.mark.parametrize("lacking", ["descriptors", "ports"])
def test_a_client_that_runs_out_blames_itself_and_fails_no_gate(tailgate, sim, tmp_path, lacking):
    few_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))}
    options = few_files if lacking == "descriptors" else {"env": no_ports(tmp_path, after=80)}
    flags = ("--url", sim("--ttft", "1s").url, "--rate", 2000, "--requests", 200, "--slo", "error_rate<=1%")
    result = tailgate(*BENCH, *flags, expect=4, **options)
    failed = [record for record in read_records(tmp_path / "run") if record["outcome"] != "ok"]
    assert all(record["client_fault"] for record in failed)
    assert "client_saturated" in [warning["code"] for warning in result.json["warnings"]]


def test_a_gateway_without_ports_does_not_blame_its_upstream(tailgate, sim, tmp_path):
    running = start_gateway(tailgate, configuration(sim(), log="log"), no_ports(tmp_path, after=0))
    assert {running.chat().status for _ in range(30)} == {503}
    assert all(record["client_fault"] for record in running.records())
    assert "unhealthy" not in running.process.stderr


def flood(send, start, filler):
    """Twice what would fit under the cap, unless the other side hangs up."""
    piece = filler * (MIB // len(filler))
    with suppress(OSError):
        send(start)
        for _ in range(2 * CAP_BYTES // MIB):
            send(piece)


WHOLE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n"
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
REPLIES = {
    "body": (WHOLE + b'{"choices":[{"message":{"content":"', b"a"),
    "event": (STREAM + b'data: {"choices":[{"delta":{"content":"', b"a"),
    "event of many lines": (STREAM, b"data: a\n"),
    "headers": (b"HTTP/1.1 200 OK\r\nx: ", b"a"),
    "headers that are many": (b"HTTP/1.1 200 OK\r\n", b"x: a\r\n"),
    "nesting": (STREAM + b'data: {"a":' + b"[" * MIB + b"]" * MIB + b"}\n\n", event("a")),
}


@pytest.fixture(params=REPLIES)
def flooder(request, serve):
    server = serve(Http1Server(lambda asked: flood(asked.send, *REPLIES[request.param])))
    return server, request.param.split()[0]


def test_bench_names_the_limit_that_a_reply_breaks(tailgate, tmp_path, flooder):
    server, limit = flooder
    tailgate(*BENCH, "--url", server.url, "--requests", 2, *["--no-stream"] * (limit == "body"), **CAPPED)
    messages = [record["error_message"] for record in read_records(tmp_path / "run")]
    assert messages
    assert all(f"--max-{limit}" in message for message in messages), messages


def test_the_gateway_outlives_a_reply_beyond_a_limit(tailgate, sim, flooder):
    server, limit = flooder
    running = start_gateway(tailgate, configuration(server, sim("--ttft", 0, "--itl", 0), log="log"), **CAPPED)
    assert running.chat(stream=limit != "body").status == 200
    assert [attempt["outcome"] for attempt in running.records()[0]["attempts"]] == ["error", "ok"]


HEAD = f"POST {CHAT} HTTP/1.1\r\nhost: gateway\r\n".encode()
DEEP = b'{"model":"m","messages":' + b"[" * MIB + b"]" * MIB + b"}"
REQUESTS = {
    "body": (HEAD + b"transfer-encoding: chunked\r\n\r\n", b"400\r\n" + b" " * 1024 + b"\r\n", 413),
    "headers": (HEAD + b"x: ", b"a", 431),
    "nesting": (HEAD + b"connection: close\r\ncontent-length: %d\r\n\r\n" % len(DEEP) + DEEP, None, 400),
}


@pytest.mark.parametrize("limit", REQUESTS)
def test_the_gateway_outlives_a_request_beyond_a_limit(tailgate, sim, limit):
    running = start_gateway(tailgate, configuration(sim("--ttft", 0, "--itl", 0)), **CAPPED)
    start, filler, status = REQUESTS[limit]
    with running.connect() as connection:
        flood(connection.sendall, start, filler) if filler else connection.sendall(start)
        assert read_until(connection, b"\r\n").startswith(b"HTTP/1.1 %d" % status)
    assert running.chat().status == 200
