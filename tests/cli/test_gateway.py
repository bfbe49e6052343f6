"""What passes through the gateway when nothing goes wrong."""

import json
import re

import pytest

from support import reserve_port, wait_for
from support.chat_mock import stream
from support.gateway import CHAT, chat, configuration, raw_request, read_until, tls_of
from support.http_client import fetch
from support.mock_routes import Routes, answering, listing
from support.mock_servers import ANSWER, LAST_EVENTS, Http1Server, event, wait_until_read
from support.upstream_scripts import ROLE, WHOLE, Gated, good, refusing, streaming

INSTANT = ("--ttft", 0, "--itl", 0)
BODIES = {
    "/chat/completions": chat(max_tokens=16),
    "/completions": {"model": "m", "prompt": "Hi", "max_tokens": 16},
    "/responses": {"model": "m", "input": "Hi", "max_output_tokens": 16},
    "/messages": chat(max_tokens=16),
    "/embeddings": {"model": "m", "input": "Hi"},
    "/rerank": {"model": "m", "query": "Hi", "documents": ["a", "b"]},
}


def test_every_api_is_served_and_recorded(gateway, sim):
    server = sim(*INSTANT)
    front = gateway(server, log="log")
    calls = list(BODIES.items())
    calls += [(path, {**body, "stream": True, "stream_options": {"include_usage": True}}) for path, body in calls[:4]]
    for path, body in calls:
        direct = fetch(server.port, "/v1" + path, body, {"anthropic-version": "2023-06-01"})
        reply = fetch(front.port, "/v1" + path, body)
        assert (direct.status, reply.status, reply.complete) == (200, 200, True), (path, reply.body)
        assert reply.headers["content-type"].startswith(direct.headers["content-type"].partition(";")[0])
        assert len(reply.events) == len(direct.events)
        assert (reply.headers["x-tailgate-upstream"], reply.headers["x-tailgate-attempts"]) == ("a", "1")
        assert reply.server_timing.keys() == {"gateway", "upstream"}
        assert "queue;dur=" in reply.headers.get_all("server-timing")[1]
        assert reply.headers["x-accel-buffering"] == ("no" if "stream" in body else None)
    records = front.records()
    assert {(r["outcome"], r["route"], r["upstream"], r["simulated"]) for r in records} == {("ok", "*", "a", True)}
    assert [r["output_tokens"] for r in records] == [16] * 4 + [None] * 2 + [16] * 4
    assert [len(r["gaps_us"]) for r in records[6:]] == [15] * 4
    assert all(0 < r["ttft_ms"] <= r["e2e_ms"] for r in records[6:])


def test_a_body_passes_untouched_but_for_the_model(gateway, upstream):
    server = upstream()
    routes = {"m": {"targets": [{"upstream": "a", "model": 'the "real" one'}]}, "*": {"targets": [{"upstream": "a"}]}}
    front = gateway(server, routes=routes)
    body = (
        '{ "seed" : 123456789012345678901234567890, "t": 1.10, "metadata": {"model": "m"},\n "mod\\u0065l" : %s ,'
        '"tools":[{"cache_control":{"type":"ephemeral"}}], "messages":[{"role":"user","content":"\\u00e9 é \\ud83d",'
        '"cache_control":{"type":"ephemeral"}}], "never_heard_of": [null, 1e400] }'
    )
    for sent, received in [('"\\u006d"', '"the \\"real\\" one"'), ('"other"', '"other"')]:
        assert fetch(front.port, CHAT, (body % sent).encode()).json == WHOLE
        assert server.requests[-1].body.decode() == body % received


def test_a_long_body_reaches_the_fallback_whole(gateway, upstream):
    backup = upstream()
    targets = [{"upstream": "a", "model": "one"}, {"upstream": "b", "model": "two"}]
    front = gateway(upstream(refusing(500)), backup, route={"targets": targets})
    body = {"before": "ab" * 3000000, "model": "m", "after": "cd" * 3000000}
    assert fetch(front.port, CHAT, body).json == WHOLE
    assert json.loads(backup.requests[0].body) == {**body, "model": "two"}


def test_a_request_without_a_model_gets_the_targets(gateway, upstream):
    server = upstream()
    front = gateway(server, route={"targets": [{"upstream": "a", "model": "real"}]})
    for body in ({}, {"messages": []}, {"model": None}):
        assert fetch(front.port, "/chat/completions", body).status == 200
        assert json.loads(server.requests[-1].body) == {**body, "model": "real"}


def test_each_event_goes_out_when_it_is_whole_and_not_before(gateway, upstream):
    script = Gated(ROLE + event("one") + event("two")[:20], event("two")[20:] + LAST_EVENTS)
    with gateway(upstream(script)).connect(raw_request(chat(stream=True))) as caller:
        assert read_until(caller, event("one") + b"\r\n").endswith(event("one") + b"\r\n")
        script.go.set()
        assert event("two") in read_until(caller, b"\r\n0\r\n\r\n")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_stream_keeps_its_bytes_however_it_is_split(gateway, upstream, line_end):
    wire = b": hello\n\n" + ROLE + b"id: 1\n" + event("é") + b": keep-alive\n\nevent: odd\ndata: not json\n\n" + ANSWER
    wire = wire.replace(b"\n", line_end)

    def script(request):
        size = json.loads(request.body)["piece"]
        request.begin()
        request.chunk(*(wire[at : at + size] for at in range(0, len(wire), size)), b"")

    front = gateway(upstream(script))
    for size in (1, 2, 7, 64, 10000):
        # A last LF that comes after its CR has ended the stream is not waited for.
        assert front.chat(stream=True, piece=size).body in (wire, wire[:-1] if line_end == b"\r\n" else wire)


def choice(index=0, finish_reason=None, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


DONE = b"data: [DONE]\n\n"
LEGAL = {
    "two choices": stream(choice(0, "stop", content="a"), choice(1, content="b"), choice(1, "stop")) + DONE,
    "an empty answer": ROLE + stream(choice(0, "content_filter")) + DONE,
    "no end marker": ROLE + event("a", "stop"),
    "audio": ROLE + stream(choice(audio={"data": "UklGRg=="})) + DONE,
    "unknown events": stream({"type": "new"}) + b"event: news\ndata: plain\n\n" + ANSWER,
    "an empty whole answer": json.dumps(
        {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
    ).encode(),
}


def test_replies_that_bench_could_not_measure_still_pass(gateway, upstream):
    backup = upstream()
    front = gateway(upstream(lambda r: r.answer(body=LEGAL[json.loads(r.body)["case"]])), backup, log="log")
    for case, wire in LEGAL.items():
        reply = front.chat(stream="whole" not in case, case=case, n=2 if case == "two choices" else 1)
        assert (reply.status, reply.body) == (200, wire), case
    records = dict(zip(LEGAL, front.records(), strict=True))
    assert {record["outcome"] for record in records.values()} == {"ok"}
    assert (records["two choices"]["tpot_ms"], records["two choices"]["gaps_us"]) == (None, [])
    assert (records["an empty answer"]["ttft_ms"], records["an empty answer"]["output_tokens"]) == (None, 0)
    assert not backup.requests


def test_usage_beside_the_finish_reason_is_forwarded_and_recorded(gateway, upstream):
    usage = {"prompt_tokens": 2000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 1024}}
    wire = event("a") + stream({**choice(0, "stop"), "usage": usage}) + DONE
    target = {"upstream": "a", "price": {"in": 1000, "cached": 0, "out": 2000}}
    front = gateway(upstream(streaming(wire)), route={"targets": [target]}, log="log")
    assert front.chat(stream=True).body == wire
    [record] = front.records()
    assert [record[f"{kind}_tokens"] for kind in ("input", "output", "cached")] == [2000, 7, 1024]
    assert (record["token_source"], record["cost"]) == ("usage", pytest.approx(0.976 + 0.014))


def test_a_stream_may_be_longer_than_a_body(gateway, upstream):
    wire = event("word") * 500 + LAST_EVENTS

    def script(request):
        request.begin()
        request.chunk(*(wire[at : at + 700] for at in range(0, len(wire), 700)), b"")

    assert gateway(upstream(script), limits={"body": "4KiB"}).chat(stream=True).body == wire


def test_only_listed_headers_cross(gateway, upstream):
    theirs = ("X-Request-Id: r1", "x-ratelimit-remaining-tokens: 9", "Set-Cookie: a=b", "OpenAI-Organization: ours")
    server = upstream(lambda request: request.answer(*theirs))
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    passed = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01", "anthropic-beta": "x"}
    kept = {"cookie": "c", "x-routing": "prefer=a", "openai-project": "p", "accept-encoding": "br"}
    front = gateway(server, log="log")
    reply = fetch(front.port, CHAT + "?key=k", chat(stream=True), passed | kept)
    assert [reply.headers[line.partition(":")[0]] for line in theirs] == ["r1", "9", None, None]
    assert server.targets == [CHAT]
    assert passed.items() <= server.requests[0].headers.items()
    assert not kept.keys() & server.requests[0].headers.keys()
    assert front.records()[0]["trace_id"] == trace


def test_x_routing_orders_the_routes_own_targets(gateway, upstream):
    front = gateway(upstream(), upstream(refusing(500)), upstream())
    assert front.chat({"x-routing": "prefer=c"}).headers["x-tailgate-upstream"] == "c"
    reply = front.chat({"x-routing": "prefer=b,fallback=c"})
    assert (reply.headers["x-tailgate-upstream"], reply.headers["x-tailgate-attempts"]) == ("c", "2")
    for header in ("prefer=d", f"prefer=http://127.0.0.1:{front.port}/v1", "nonsense"):
        assert front.chat({"x-routing": header}).status == 400


def test_models_lists_the_routes_and_what_the_open_route_reaches(gateway, serve, upstream):
    bare = answering([{"id": "y"}, {"id": "z"}])
    one, two = (serve(Routes({"/v1/models": models})) for models in (listing("x", "y"), bare))
    config = configuration(one, upstream(answering({}, 500)), two)
    config["routes"]["ranker"] = {"targets": [{"upstream": "a"}]}
    front = gateway(**config)
    assert [model["id"] for model in fetch(front.port, "/v1/models").json["data"]] == ["ranker", "x", "y", "z"]


def test_a_messages_upstream_is_asked_only_for_what_it_has(gateway, upstream):
    claude = upstream()
    front = gateway({"url": claude.url, "api": "messages"}, upstream(answering({"data": []})))
    reply = fetch(front.port, "/v1/embeddings", {"model": "m", "input": []})
    assert (reply.json, reply.headers["x-tailgate-attempts"]) == ({"data": []}, "1")
    alone = gateway({"url": claude.url, "api": "messages"})
    assert "/embeddings" in fetch(alone.port, "/v1/embeddings", {"model": "m"}).json["error"]["message"]
    reply = alone.chat(n=2)
    assert (reply.status, reply.json["error"]["code"]) == (400, "no_fitting_target")
    assert not claude.requests


def test_connections_are_opened_ahead_and_used_again(gateway, upstream):
    def ends_late(request):
        request.begin()
        request.chunk(ANSWER)
        wait_until_read(request.client)
        request.chunk(b"")
        wait_until_read(request.client)
        done.append(request.connection)

    done = []
    first, backup = upstream(ends_late), upstream()
    front = gateway({"url": first.url, "warm": 0}, {"url": backup.url, "warm": 3})
    wait_for(lambda: backup.connections == 3, "the warm connections")
    for count in (1, 2, 3):
        assert front.chat(stream=True).body == ANSWER
        wait_for(lambda count=count: len(done) == count, "the end of the message")
    assert done == [0, 0, 0]


def test_tls_on_both_sides(gateway, serve, test_certificates):
    server = serve(Http1Server(good, tls=test_certificates.context()))
    front = gateway(
        {"url": server.url, "cacert": str(test_certificates.authority)},
        **tls_of(test_certificates),
        threads=2,
    )
    assert "https://" in front.process.stdout
    with front.connect(raw_request(chat())) as plain:
        assert b"HTTP" not in plain.recv(1000)
    for _ in range(2):
        with front.connect_securely(test_certificates) as caller:
            caller.sendall(
                raw_request(chat(padding="x" * 200000)) + raw_request(chat(stream=True), "connection: close")
            )
            replies = read_until(caller)
        assert replies.count(b"HTTP/1.1 200") == 2
        assert b"[DONE]" in replies


def test_flags_alone_make_a_gateway_that_bench_can_measure(tailgate, sim):
    urls = ("--upstream", f"http://127.0.0.1:{reserve_port()}/v1", "--upstream", sim(*INSTANT).url)
    process = tailgate.start("serve", *urls, "--listen", "127.0.0.1:0", "--log", "log")
    url = process.wait_for_output(r"http://127\.0\.0\.1:[1-9]\d*/v1")[0]
    run = tailgate("bench", "--url", url, "--requests", 20, "--warmup", 0, "--out", "run", "--json", expect=0)
    assert run.json["requests"]["ok"] == 20
    assert process.stop().code == 0
    logged = tailgate("report", "log", "--json", expect=0).json
    assert logged["requests"]["ok"] >= 20
    assert logged["tokens"]["output"] >= run.json["tokens"]["output"]


def test_check_validates_and_starts_nothing(tailgate, upstream, test_certificates):
    server, file = upstream(), tailgate.cwd / "gateway.yaml"
    file.write_text(json.dumps(configuration(server, log="log")))
    assert "valid" in tailgate("serve", "--config", file, "--check", expect=0).stdout
    assert (server.connections, (tailgate.cwd / "log").exists()) == (0, False)

    file.write_text(f"upstreams:\n  a: {{url: '{server.url}'}}\nroutes:\n  m:\n    targets: [a]\n    dedline: 1s\n")
    assert re.search(r"gateway\.yaml:6: .*dedline", tailgate("serve", "--config", file, "--check", expect=2).stderr)

    file.write_text(json.dumps(configuration(server, **tls_of(test_certificates, key="authority.key"))))
    assert "no key that goes with" in tailgate("serve", "--config", file, "--check", expect=2).stderr


def test_a_port_that_is_taken_is_named(tailgate, upstream):
    server = upstream()
    result = tailgate(
        "serve", "--upstream", server.url, "--listen", f"127.0.0.1:{server.port}", "--threads", 2, expect=1
    )
    assert f"port {server.port}" in result.stderr
