"""Where spans go, and what happens when they cannot."""

import base64
import itertools
import json
import resource
import signal
import socket
import time
from contextlib import suppress

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from support import reserve_port, wait_for
from support.chat_mock import hang
from support.collector import Collector, read_spans, reply, spans_in
from support.http_client import fetch
from support.mock_servers import Http1Server, Proxy


@pytest.fixture
def probing(serve):
    flags = "--url", serve(Http1Server()).url, "--model", "m", "--every", "10ms", "--listen", "127.0.0.1:0"
    return "monitor", *flags, "--json"


@pytest.fixture
def probe(tailgate, probing):
    """Makes so many spans, and ends."""
    return lambda count, *flags, expect=0, **more: tailgate(
        *probing, "--requests", count, *flags, expect=expect, **more
    )


def test_the_variables_say_where_and_as_whom(probe, serve):
    collector = serve(Collector())
    env = collector.env(
        EXPORTER_OTLP_ENDPOINT=f"{collector.base}/base/",
        EXPORTER_OTLP_HEADERS="Authorization=Bearer%20hush-hush, x-team = a=b,hush-too,bad=a%0d%0ab",
        SERVICE_NAME="shop",
        RESOURCE_ATTRIBUTES="service.name=other,deployment.environment.name=z%C3%BCrich%2C1,cut=%C3",
        BSP_MAX_EXPORT_BATCH_SIZE=2,
    )
    result = probe(5, env=env)
    first = collector.requests[0]
    assert first.line == "POST /base/v1/traces HTTP/1.1"
    assert (first.headers["authorization"], first.headers["x-team"]) == ("Bearer hush-hush", "a=b")
    assert "entry 3 is left out" in result.stderr
    assert "entry 4 is left out" in result.stderr
    assert "hush" not in str(result)
    assert (
        collector.spans[0].resource.items()
        >= {"service.name": "shop", "deployment.environment.name": "zürich,1"}.items()
    )
    assert len(collector.spans) == 5
    assert len(collector.requests) == 3


def test_the_variable_for_traces_wins_and_is_used_as_it_is(probe, serve):
    collector = serve(Collector())
    url = collector.base.replace("://", "://me:p%40ss@") + "/in/?v=1"
    probe(
        1,
        env=collector.env(
            EXPORTER_OTLP_TRACES_ENDPOINT=url, EXPORTER_OTLP_PROTOCOL="grpc", EXPORTER_OTLP_TRACES_PROTOCOL="http/json"
        ),
    )
    [request] = collector.requests
    assert (request.line, request.headers["content-type"]) == ("POST /in/?v=1 HTTP/1.1", "application/json")
    assert request.headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize(
    ("variable", "value", "warning"),
    [
        ("SDK_DISABLED", "TRUE", None),
        ("TRACES_EXPORTER", "none", None),
        ("TRACES_SAMPLER", "always_off", None),
        ("TRACES_EXPORTER", "zipkin", "only otlp is supported"),
        ("EXPORTER_OTLP_PROTOCOL", "grpc", "Tailgate speaks http/protobuf and http/json"),
        ("EXPORTER_OTLP_ENDPOINT", "unix:///run/otel.sock", 'the scheme "unix" is not supported'),
        ("EXPORTER_OTLP_CERTIFICATE", "missing.pem", "no readable PEM file"),
    ],
)
def test_variables_that_rule_export_out_do_not_stop_the_gateway(gateway, serve, variable, value, warning):
    collector = serve(Collector())
    running = gateway(serve(Http1Server()), env=collector.env(**{variable: value}))
    assert running.chat(stream=True).status == 200
    result = running.process.stop()
    assert (result.code, collector.connections) == (0, 0)
    assert warning in result.stderr if warning else "warning" not in result.stderr


def test_a_value_that_cannot_be_read_gives_way_to_the_default(probe, serve):
    collector = serve(Collector())
    wrong = {
        "EXPORTER_OTLP_TIMEOUT": "10s",
        "BSP_MAX_QUEUE_SIZE": 0,
        "TRACES_SAMPLER": "xray",
        "EXPORTER_OTLP_COMPRESSION": "zstd",
    }
    result = probe(1, env=collector.env(**wrong))
    assert [name for name, value in wrong.items() if f'OTEL_{name} is "{value}"' not in result.stderr] == []
    assert len(collector.spans) == 1


def test_tls_and_proxies_work_as_elsewhere(probe, serve, test_certificates):
    secure = serve(Collector(tls=test_certificates.context()))
    assert probe(1, env=secure.env()).json["dropped"]["spans"] == 1
    probe(1, env=secure.env(EXPORTER_OTLP_CERTIFICATE=test_certificates.authority))
    assert len(secure.spans) == 1
    behind = serve(Collector())
    proxy = serve(Proxy(behind))
    probe(1, env=behind.env(EXPORTER_OTLP_ENDPOINT=f"http://{Proxy.HOST}") | {"HTTP_PROXY": f"127.0.0.1:{proxy.port}"})
    assert len(behind.spans) == 1


def test_a_busy_collector_gets_the_same_batch_again_no_sooner_than_it_asked(tailgate, probing, serve):
    came_at = []

    def script(request):
        came_at.append(time.monotonic())
        reply(request, 200 if request.number else 503, headers="Retry-After: 1.2\r\n")

    collector = serve(Collector(script))
    process = tailgate.start(*probing, env=collector.env(BSP_SCHEDULE_DELAY=30))
    process.wait_for_output("(?s)answered HTTP 503.*works again", "stderr")
    result = process.stop().json
    probes = result["endpoints"][0]["requests"]["total"]
    assert result["dropped"]["spans"] == 0
    assert came_at[1] - came_at[0] >= 1.2
    assert collector.requests[0].body == collector.requests[1].body
    firsts = [min(span.attributes["tailgate.id"] for span in spans_in(request)) for request in collector.requests[1:]]
    assert all(earlier != later for earlier, later in itertools.pairwise(firsts))
    assert len(collector.spans) - len(spans_in(collector.requests[0])) == probes


@pytest.mark.parametrize("status", [400, 500])
def test_a_refused_batch_is_dropped_and_said_once_without_the_path(probe, serve, status):
    collector = serve(Collector(lambda request: reply(request, status, request.line.encode())))
    result = probe(
        3, env=collector.env(EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.base}/hush", BSP_MAX_EXPORT_BATCH_SIZE=1)
    )
    assert result.json["dropped"]["spans"] == len(collector.requests) == 3
    assert result.stderr.count(f"answered HTTP {status}") == 1
    assert "hush" not in str(result)


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_a_partial_success_is_counted_and_not_sent_again(probe, serve, protocol):
    body = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 1, "error_message": "too old"}
    ).SerializeToString()
    if protocol == "http/json":
        body = json.dumps({"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}).encode()
    collector = serve(Collector(lambda request: reply(request, body=body)))
    result = probe(3, env=collector.env(EXPORTER_OTLP_PROTOCOL=protocol))
    assert (result.json["dropped"]["spans"], len(collector.requests)) == (1, 1)
    assert "turns some away: too old" in result.stderr


def test_with_no_collector_listening_every_span_is_counted_as_lost(probe):
    result = probe(3, env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{reserve_port()}"})
    assert result.json["dropped"]["spans"] == 3
    assert "spans: cannot connect" in result.stderr


@pytest.mark.parametrize(("ports", "is_grpc"), [([4317], True), (range(43170, 43180), False)])
def test_only_the_port_of_grpc_gets_the_hint_about_it(probe, ports, is_grpc):
    with socket.socket() as closed:
        for port in ports:
            with suppress(OSError):  # Taken, or bound already.
                closed.bind(("127.0.0.1", port))
        if not (port := closed.getsockname()[1]):
            pytest.skip("the port is in use")
        result = probe(1, env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"})
    assert "spans: cannot connect" in result.stderr
    assert ("gRPC" in result.stderr) == is_grpc


def test_a_hanging_collector_holds_up_no_request_and_no_more_than_the_queue(gateway, serve):
    collector = serve(Collector(hang))
    env = collector.env(BSP_MAX_QUEUE_SIZE=10, BSP_MAX_EXPORT_BATCH_SIZE=2, EXPORTER_OTLP_TIMEOUT=600000)
    running = gateway(serve(Http1Server()), env=env)
    assert [running.chat(stream=True).status for _ in range(30)] == [200] * 30
    dropped = b'tailgate_telemetry_dropped_total{signal="spans"} 50\n'
    wait_for(lambda: dropped in fetch(running.port, "/metrics").body, "all but the queue to be dropped")
    wait_for(lambda: len(collector.requests) == 1, "the one export")
    running.process.stop(signal.SIGKILL)


def test_a_try_that_gets_no_answer_ends_at_the_timeout(probe, serve):
    result = probe(1, env=serve(Collector(hang)).env(EXPORTER_OTLP_TIMEOUT=50))
    assert "no answer within 50" in result.stderr
    assert result.json["dropped"]["spans"] == 1


def test_a_file_that_holds_something_else_or_is_in_use_is_left_alone(tailgate, probe, probing, tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    assert "is no file of spans" in probe(1, "--spans", "notes.txt", expect=2).stderr
    assert (tmp_path / "notes.txt").read_text() == "my notes"
    tailgate.start(*probing, "--spans", "spans.jsonl").wait_for_output("live page", "stderr")
    assert "another process writes" in probe(1, "--spans", "spans.jsonl", expect=2).stderr


def test_a_full_disk_leaves_whole_lines_and_a_count_of_the_rest(probe, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    result = probe(20, "--spans", "spans.jsonl", env={"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"}, preexec_fn=limit)
    kept = len(read_spans(tmp_path / "spans.jsonl"))
    assert 0 < kept == 20 - result.json["dropped"]["spans"] < 20
    assert "cannot write spans" in result.stderr
