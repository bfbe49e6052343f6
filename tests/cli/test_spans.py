"""What spans say, as OpenTelemetry's own classes read them."""

import signal

import pytest

from support import wait_for
from support.chat_mock import answer_with_usage, hang, refuse
from support.collector import CLIENT, SERVER, Collector, read_spans
from support.files import read_records
from support.http_client import fetch
from support.mock_servers import Http1Server

QUICK = ("--ttft", "1ms", "--itl", "0")
TRACE, PARENT = "7d1f00c2a94b4e0f8c3355aa10e6b2d9", "31c0ffee5a7b9d02"
CALLERS = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "shop=1,other=2"}
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


def bench(tailgate, server, *flags, env=None, expect=0):
    return tailgate("bench", "--url", server.url, "--model", "m", "--out", "run", *flags, env=env, expect=expect)


@pytest.mark.parametrize(("protocol", "compression"), [("http/protobuf", "gzip"), ("http/json", "none")])
def test_a_request_is_a_server_span_with_a_child_for_each_attempt(gateway, serve, sim, tmp_path, protocol, compression):
    collector = serve(Collector())
    broken = serve(Http1Server(lambda request: refuse(request, 500, "cannot do: A private matter")))
    model = sim("--ttft", "20ms", "--itl", "5ms", "--reasoning-tokens", 2, "--prefix-cache", 10000)
    env = collector.env(EXPORTER_OTLP_PROTOCOL=protocol, EXPORTER_OTLP_COMPRESSION=compression)
    running = gateway(broken, {"url": model.url, "vendor": "acme"}, log="log", spans="spans.jsonl", env=env)
    messages = [{"role": "user", "content": "A private matter"}]
    assert running.chat(CALLERS, model="módel", max_tokens=6, messages=messages, **WITH_USAGE).status == 200
    [record] = running.records()

    request, failed, answered = collector.spans
    assert [span.proto.kind for span in collector.spans] == [SERVER, CLIENT, CLIENT]
    assert [span.proto.name for span in collector.spans] == ["POST /v1/chat/completions", "chat módel", "chat módel"]
    assert {span.proto.trace_id.hex() for span in collector.spans} == {TRACE} == {record["trace_id"]}
    assert request.proto.parent_span_id.hex() == PARENT
    assert failed.proto.parent_span_id == answered.proto.parent_span_id == request.proto.span_id
    assert broken.requests[0].headers["traceparent"] == failed.traceparent != answered.traceparent
    assert broken.requests[0].headers["tracestate"] == request.proto.trace_state == "shop=1,other=2"
    assert [span.failed for span in collector.spans] == [False, True, False]
    assert "private" not in str(collector.spans)
    assert [span.proto.name for span in read_spans(tmp_path / "spans.jsonl")] == [
        span.proto.name for span in collector.spans
    ]

    assert request.ms == pytest.approx(record["e2e_ms"])
    assert request.events_ms == pytest.approx({"first_token": record["ttft_ms"], "first_answer": record["ttfa_ms"]})
    assert not [key for key in request.attributes if key.startswith(("llm.", "gen_ai."))]  # Tokens would count twice.
    assert (failed.attributes["llm.vendor"], failed.attributes["error.type"]) == ("a", "http")
    assert not [key for key in failed.attributes if key.startswith(("llm.latency", "llm.response", "gen_ai.usage"))]

    assert answered.proto.end_time_unix_nano <= request.proto.end_time_unix_nano
    waited_ms = (answered.proto.start_time_unix_nano - request.proto.start_time_unix_nano) / 1e6
    ttft_ms = answered.attributes["llm.latency.ttft_ms"]
    assert 20 <= ttft_ms == pytest.approx(record["ttft_ms"] - waited_ms, abs=0.01)
    assert answered.events_ms == pytest.approx(
        {"first_token": ttft_ms, "first_answer": record["ttfa_ms"] - waited_ms}, abs=0.01
    )
    expected = {
        "llm.vendor": "acme",
        "llm.model": "módel",
        "llm.request.prompt_tokens": record["input_tokens"],
        "llm.request.max_tokens": 6,
        "llm.response.completion_tokens": record["output_tokens"],
        "llm.latency.itl_avg_ms": pytest.approx(sum(record["gaps_us"]) / len(record["gaps_us"]) / 1000),
        "llm.latency.tps": pytest.approx(1000 / record["tpot_ms"]),
        "llm.status.cache_hit": False,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "acme",
        "gen_ai.request.model": "módel",
        "gen_ai.request.stream": True,
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.response.time_to_first_chunk": pytest.approx(ttft_ms / 1000),
        "gen_ai.usage.input_tokens": record["input_tokens"],
        "gen_ai.usage.output_tokens": record["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.usage.reasoning.output_tokens": 2,
        "server.address": "127.0.0.1",
        "server.port": model.port,
        "tailgate.attempt.why": "fallback",
        "tailgate.simulated": True,
    }
    assert {key: answered.attributes.get(key) for key in expected} == expected


def test_a_recommendation_is_one_tree_from_its_steps_down_to_the_model(shop, serve, sim):
    collector = serve(Collector())
    served = shop(sim(*QUICK), env=collector.env())
    timings_ms = served.ask(CALLERS, history=[100])["timings_ms"]
    served.gateway.process.stop()
    by_id = {span.proto.span_id.hex(): span for span in collector.spans}
    names = {PARENT: "caller"} | {id_: span.proto.name.split(" ")[0] for id_, span in by_id.items()}
    parents = {names[id_]: names[span.proto.parent_span_id.hex()] for id_, span in by_id.items()}
    steps = dict.fromkeys(["retrieve", "assemble", "infer", "validate"], "POST")
    assert parents == {"POST": "caller", **steps, "route": "infer", "chat": "route"}
    took_ms = {span.proto.name: span.ms for span in collector.spans if span.proto.name in steps}
    assert took_ms == pytest.approx({step: timings_ms[step] for step in steps}, abs=0.01)
    assert [span.proto.name for span in collector.spans if span.proto.kind == SERVER] == ["POST /v1/recommend"]


def test_what_is_estimated_or_unknown_is_left_out(gateway, serve, tmp_path):
    running = gateway(serve(Http1Server()), spans="spans.jsonl", log="log")
    assert running.chat(stream=True, model="\u009b31m" + "long" * 60).status == 200
    assert running.records()[0]["token_source"] == "estimated"
    call = read_spans(tmp_path / "spans.jsonl")[1]
    told = {key for key in call.attributes if key.startswith(("llm.", "gen_ai.usage"))}
    assert told == {"llm.vendor", "llm.model", "llm.latency.ttft_ms", "llm.latency.itl_avg_ms"}
    assert call.proto.name.isprintable()
    assert len(call.proto.name) < 200


def test_the_callers_choice_to_sample_is_followed_and_passed_on(gateway, serve):
    collector, upstream = serve(Collector()), serve(Http1Server())
    running = gateway(upstream, env=collector.env())
    for traceparent in f"00-{TRACE}-{PARENT}-00", f"00-{TRACE}-{'0' * 16}-01":
        running.chat({**CALLERS, "traceparent": traceparent}, stream=True)
    running.process.stop()
    unsampled, restarted = (request.headers for request in upstream.requests)
    assert unsampled["traceparent"].split("-")[1::2] == [TRACE, "00"]
    request, call = collector.spans
    assert restarted["traceparent"] == call.traceparent
    assert TRACE not in call.traceparent
    assert "tracestate" not in restarted
    assert not request.proto.parent_span_id


def test_trace_reads_the_file_after_a_kill_and_a_restart_goes_on_in_it(tailgate, gateway, sim, tmp_path):
    model, file = sim(*QUICK), tmp_path / "spans.jsonl"
    running = gateway(model, spans=str(file))
    running.chat()
    wait_for(lambda: file.read_bytes().endswith(b"\n"), "the first line")
    running.process.stop(signal.SIGKILL)
    line = file.read_bytes()
    for length in 5, 200, len(line) - 3:
        file.write_bytes(line + line[:length])
        result = tailgate("trace", file, expect=0)
        assert "chat m" in result.stdout
        assert "the last line is cut short" in result.stderr
    running = gateway(model, spans=str(file))
    running.chat()
    running.process.stop()
    assert len(read_spans(file)) == 4


def test_bench_exports_the_span_that_each_traceparent_names(tailgate, serve, tmp_path):
    collector, server = serve(Collector()), serve(Http1Server(answer_with_usage))
    env = collector.env(TRACES_SAMPLER="traceidratio", TRACES_SAMPLER_ARG=0.5)
    bench(tailgate, server, "--otlp", "--requests", 60, "--warmup", 30, "--concurrency", 2, "--threads", 2, env=env)
    sent = [request.headers["traceparent"] for request in server.requests]
    assert sorted(span.traceparent for span in collector.spans) == sorted(each for each in sent if each.endswith("-01"))
    assert 15 < len(collector.spans) < 75
    records = {record["trace_id"]: record for record in read_records(tmp_path / "run", warmup=True)}
    for span in collector.spans:
        record = records[span.proto.trace_id.hex()]
        assert (span.proto.kind, span.ms) == (CLIENT, pytest.approx(record["e2e_ms"]))
        assert span.attributes.get("tailgate.warmup", False) == record.get("warmup", False)
        assert not record.get("route")


def test_bench_exports_to_a_collector_only_when_asked(tailgate, serve, tmp_path):
    collector, server = serve(Collector()), serve(Http1Server())
    bench(tailgate, server, "--spans", "spans.jsonl", "--requests", 2, "--warmup", 0, env=collector.env())
    assert len(read_spans(tmp_path / "spans.jsonl")) == 2
    unasked = tailgate(
        "bench",
        "--url",
        server.url,
        "--model",
        "m",
        "--requests",
        1,
        env=collector.env(EXPORTER_OTLP_PROTOCOL="grpc"),
        expect=0,
    )
    assert "OTEL" not in unasked.stderr
    assert not collector.connections
    assert "name no collector" in tailgate("bench", "--url", server.url, "--otlp", expect=2).stderr


def test_bench_serves_the_metrics_of_its_measured_requests(tailgate, serve):
    server = serve(Http1Server(lambda request: hang(request) if request.number == 5 else answer_with_usage(request)))
    flags = "--model", "m", "--warmup", 2, "--requests", 4, "--listen", "127.0.0.1:0", "--slo", "e2e.p50<=7777ms"
    process = tailgate.start("bench", "--url", server.url, *flags)
    port = int(process.wait_for_output(r"live page: http://127\.0\.0\.1:(\d+)", "stderr")[1])
    wait_for(lambda: len(server.requests) == 6, "the last request")
    line = f'tailgate_requests_total{{route="bench",upstream="127.0.0.1:{server.port}",outcome="ok"}} 3\n'
    wait_for(lambda: line.encode() in fetch(port, "/metrics").body, "three measured requests")
    assert b'le="7.777"' in fetch(port, "/metrics").body
    assert fetch(port, "/").status == 200
