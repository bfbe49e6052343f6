"""Fallback, deadlines, broken streams, callers who leave and callers who read slowly."""

import email.utils
import json
import socket
import threading
import time
from contextlib import suppress

import pytest

from support import reserve_port, wait_for
from support.chat_mock import stream
from support.gateway import chat, raw_request, read_until, tls_of
from support.http_client import fetch
from support.mock_routes import answering
from support.mock_servers import ANSWER, LAST_EVENTS, event
from support.upstream_scripts import ROLE, WHOLE, Gated, Hanging, cutting, good, refusing, streaming

ERROR_EVENT = stream({"error": {"message": "overloaded", "type": "their_own"}})
FALLS_BACK = {
    **{str(status): refusing(status) for status in (302, 401, 403, 404, 408, 413, 429, 500, 503, 529)},
    "OpenAI's overflow": refusing(400, "This model's maximum context length is 8192 tokens."),
    "Anthropic's overflow": refusing(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    "llama.cpp's overflow": refusing(400, "request (4323 tokens) exceeds the available context size (4096 tokens)"),
    "no reply": lambda request: request.hang_up(),
    "not HTTP": lambda request: request.send(b"hello\r\n\r\n"),
    "a page": answering(b"<html>Sign in</html>", content_type="text/html"),
    "an error under 200": answering({"error": {"message": "oops"}}),
    "a whole reply to a wish for a stream": answering(WHOLE),
    "half a body": cutting(json.dumps(WHOLE).encode()[:30]),
    "a role, then an error": streaming(ROLE + ERROR_EVENT),
    "a role, then a cut": cutting(ROLE + event("lost")[:-1]),
    "a role, then the end": streaming(ROLE + b"data: [DONE]\n\n"),
    "a role, then nonsense": streaming(ROLE + b"data: {oops\n\n"),
}


def test_a_failure_before_the_first_output_falls_back_unseen(gateway, upstream):
    broken = upstream(lambda request: FALLS_BACK[json.loads(request.body)["model"]](request))
    # A route for each case, so that none finds the first target already judged.
    names = {f"case{number}": case for number, case in enumerate(FALLS_BACK)}
    routes = {name: {"targets": [{"upstream": "a", "model": case}, {"upstream": "b"}]} for name, case in names.items()}
    front = gateway(broken, upstream(), routes=routes, log="log")
    for name, case in names.items():
        reply = front.chat(model=name, stream=True)
        assert (reply.status, reply.body) == (200, ROLE + ANSWER), case
        assert (reply.headers["x-tailgate-upstream"], reply.headers["x-tailgate-attempts"]) == ("b", "2"), case
    assert front.in_flight == 0
    assert {(r["outcome"], r["upstream"], len(r["attempts"])) for r in front.records()} == {("ok", "b", 2)}


def test_nothing_listening_falls_back_and_at_last_is_a_502(gateway, upstream):
    dead = {"url": f"http://127.0.0.1:{reserve_port()}/v1"}
    assert gateway(dead, upstream()).chat().json == WHOLE
    front = gateway(dead, log="log")
    reply = front.chat()
    assert (reply.status, reply.json["error"]["message"]) == (502, "upstream a failed: Connection refused")
    assert [(r["outcome"], r["error"], r["status"]) for r in front.records()] == [("error", "connect", 502)]


@pytest.mark.parametrize("status", [400, 422])
def test_the_callers_own_mistake_goes_back_as_it_is(gateway, upstream, status):
    body = b'{ "error": {"message": "my secret prompt is wrong"}, "echo": "%s" }' % (b"x" * 50000)
    backup = upstream()
    front = gateway(upstream(answering(body, status)), backup, log="log")
    reply = front.chat(stream=True)
    assert (reply.status, reply.body, reply.headers["x-tailgate-attempts"]) == (status, body, "1")
    assert not backup.requests
    assert "secret prompt" not in json.dumps(front.records())


def test_a_mistake_in_plain_text_goes_back_as_it_is_but_for_keys(gateway, upstream):
    server = upstream(answering(b"no such field for sk-of-ours\n", 400, "text/plain"))
    reply = gateway({"url": server.url, "api_key_env": "KEY"}, env={"KEY": "sk-of-ours"}).chat()
    assert (reply.status, reply.body) == (400, b"no such field for [redacted]\n")
    assert reply.headers["content-type"].startswith("text/plain")


@pytest.mark.parametrize(
    "header",
    ["Retry-After: 600", "retry-after-ms: 600000", f"Retry-After: {email.utils.formatdate(2**31 - 1, usegmt=True)}"],
    ids=["seconds", "milliseconds", "date"],
)
def test_retry_after_rests_an_upstream(gateway, upstream, header):
    limited = upstream(refusing(429, "slow down", header))
    front = gateway(limited, upstream())
    assert [front.chat().headers["x-tailgate-attempts"] for _ in range(3)] == ["2", "1", "1"]
    assert len(limited.requests) == 1


@pytest.mark.parametrize("status", [200, 401, 403, 404, 429, 500])
def test_the_log_keeps_an_upstreams_error_code_and_none_of_its_words(gateway, upstream, status):
    error = {"error": {"message": "flagged: my diary", "code": "my diary", "type": "their_own"}}
    front = gateway(upstream(answering(error, status)), log="log")
    assert "my diary" in front.chat().json["error"]["message"]
    (record,) = front.records()
    assert record["error_message"].startswith("their_own (message not logged")
    assert "diary" not in json.dumps(record)


def test_a_call_that_reached_the_model_is_not_free_for_ending_in_our_own_error(gateway, upstream):
    scripts = {"late": Hanging(), "cut": cutting(ROLE), "refused": refusing(500)}
    server = upstream(lambda request: scripts[json.loads(request.body)["model"]](request))
    route = {"targets": [{"upstream": "a", "price": {"request": 2}}], "deadline": "1s"}
    front = gateway(server, route=route, log="log")
    for model in scripts:
        front.chat(model=model, stream=True)
    costs = [(record["status"], record["cost"], record.get("cost_estimated", False)) for record in front.records()]
    assert costs == [(504, 2, True), (502, 2, False), (500, 0, False)]


@pytest.mark.parametrize("order", ["prefer=a", "prefer=b"])
def test_a_failure_that_may_pass_is_reported_rather_than_another_targets_overflow(gateway, upstream, order):
    front = gateway(upstream(refusing(503)), upstream(refusing(400, "prompt is too long")), log="log")
    reply = front.chat({"x-routing": order})
    assert (reply.status, reply.headers["x-tailgate-upstream"], reply.headers["x-tailgate-attempts"]) == (503, "a", "2")
    assert front.records()[0]["upstream"] == "a"


def test_the_last_upstreams_429_is_passed_on_with_its_retry_after(gateway, upstream):
    first, last = upstream(refusing(429, "a", "Retry-After: 7")), upstream(refusing(429, "b", "Retry-After: 9"))
    reply = gateway(first, last).chat()
    assert (reply.status, reply.headers["retry-after"], reply.json["error"]["message"]) == (429, "9", "b")
    assert (len(first.requests), len(last.requests)) == (1, 1)


def test_an_upstreams_401_or_error_page_comes_back_in_the_apis_shape(gateway, upstream):
    reply = gateway(upstream(refusing(401, "bad key"))).chat()
    assert (reply.status, reply.json["error"]["message"]) == (502, "upstream a answered 401: bad key")
    front = gateway(upstream(answering(b"<h1>Down for now</h1>", 503, "text/html")))
    reply = fetch(front.port, "/v1/messages", chat())
    assert (reply.status, reply.json["type"], reply.json["error"]["type"]) == (503, "error", "overloaded_error")
    assert "Down for now" in reply.json["error"]["message"]


def test_a_silent_target_is_overtaken_and_then_cancelled(gateway, upstream):
    silent = Hanging(ROLE)
    front = gateway(upstream(silent), upstream(), route={"deadline": "3s"}, log="log")
    reply = front.chat(stream=True)
    assert (reply.body, reply.headers["x-tailgate-upstream"]) == (ROLE + ANSWER, "b")
    assert silent.closed.wait(30)
    assert front.records()[0]["ttft_ms"] >= reply.server_timing["gateway"] >= 1500


@pytest.mark.parametrize(
    "failure", [streaming(ROLE + ERROR_EVENT), refusing(400, "no", "Connection: close")], ids=["an error", "a refusal"]
)
def test_only_real_output_wins_a_race(gateway, upstream, failure):
    slow = Gated(ROLE)

    def fail_first(request):
        failure(request)
        with suppress(ConnectionResetError):
            request.client.recv(1)  # The gateway closes the connection once it has read the failure.
        slow.go.set()

    reply = gateway(upstream(slow), upstream(fail_first), route={"deadline": "3s"}).chat(stream=True)
    assert (reply.status, reply.body, reply.headers["x-tailgate-upstream"]) == (200, ROLE + ANSWER, "a")


def test_a_missed_deadline_is_a_504_that_sdks_do_not_retry(gateway, upstream):
    silent = Hanging(ROLE)
    front = gateway(upstream(silent), route={"deadline": {"whole": "1h", "streamed": "150ms"}}, log="log")
    replies = [
        front.chat({"x-deadline-ms": "3600000"}, stream=True),
        fetch(front.port, "/v1/messages", chat(), {"x-deadline-ms": "50"}),
    ]
    assert {(reply.status, reply.headers["x-should-retry"]) for reply in replies} == {(504, "false")}
    assert replies[0].json["error"]["code"] == "deadline_exceeded"
    assert (replies[1].json["type"], replies[1].json["error"]["type"]) == ("error", "timeout_error")
    assert silent.closed.wait(30)
    assert [front.chat({"x-deadline-ms": value}).status for value in ("0", "-5", "soon", "nan")] == [400] * 4
    records = front.records()
    assert [(record["outcome"], record["status"]) for record in records] == [("timeout", 504)] * 2
    assert records[0]["e2e_ms"] >= 150
    assert records[1]["e2e_ms"] >= 50


BEGUN = ROLE + event("Hel")
AFTER_THE_COMMIT = {
    "cut": (cutting(BEGUN), "truncated"),
    "cut inside an event": (cutting(BEGUN + event("lo")[:25]), "truncated"),
    "cut between an event's lines": (cutting(BEGUN + event("lo")[:-1]), "truncated"),
    "ended early": (streaming(BEGUN), "truncated"),
    "an error": (streaming(BEGUN + ERROR_EVENT + LAST_EVENTS), "stream"),
    "an error that SDKs skip": (streaming(BEGUN + b'error: {"message":"full"}\n\ndata: [DONE]\n\n'), "stream"),
    "aborted": (streaming(BEGUN + event("", "abort") + b"data: [DONE]\n\n"), "stream"),
    "nonsense": (streaming(BEGUN + b"data: {oops\n\n" + LAST_EVENTS), "malformed"),
    "too large": (streaming(BEGUN + event("x" * 5000) + LAST_EVENTS), "too_large"),
}


def test_a_stream_that_breaks_ends_with_an_error_event_and_no_second_answer(gateway, upstream):
    backup = upstream()
    broken = upstream(lambda request: AFTER_THE_COMMIT[json.loads(request.body)["case"]][0](request))
    routes = {f"m{n}": {"targets": ["a", "b"]} for n in range(len(AFTER_THE_COMMIT))}
    front = gateway(broken, backup, routes=routes, limits={"event": "4KiB"}, log="log")
    for model, case in zip(routes, AFTER_THE_COMMIT, strict=True):
        reply = front.chat(model=model, stream=True, case=case)
        assert (reply.status, reply.complete, len(reply.events)) == (200, True, 3), case
        assert reply.body.startswith(BEGUN + b'data: {"error"'), case
        assert reply.events[-1]["error"]["message"]
        assert (reply.events[-1]["error"]["type"] == "their_own") == (case == "an error")
    assert not backup.requests
    assert [record["error"] for record in front.records()] == [error for _, error in AFTER_THE_COMMIT.values()]


def test_one_finished_choice_of_two_is_not_a_finished_stream(gateway, upstream):
    front = gateway(upstream(cutting(event("a", "stop"))))
    assert "error" in front.chat(stream=True, n=2).events[-1]
    assert "error" not in front.chat(stream=True).events[-1]


def test_each_api_gets_its_own_error_event(gateway, sim):
    front = gateway(sim("--ttft", 0, "--itl", 0, "--cut-rate", "100%", "--fail-after", 2))
    reply = fetch(front.port, "/v1/messages", chat(stream=True, max_tokens=9))
    assert reply.body.split(b"\n\n")[-2].startswith(b'event: error\ndata: {"type":"error","error":{"type":"api_error"')
    events = fetch(front.port, "/v1/responses", {"model": "m", "input": "Hi", "stream": True}).events
    assert (events[-1]["type"], events[-1]["sequence_number"]) == ("error", events[-2]["sequence_number"] + 1)
    assert events[-1]["error"]["message"] == events[-1]["message"]


def test_a_stall_ends_the_stream_though_keep_alives_come(gateway, upstream):
    closed = threading.Event()

    def script(request):
        request.begin()
        request.chunk(BEGUN)
        try:
            for _ in range(1500):
                request.chunk(b": alive\n\n" + event(""))
                time.sleep(0.02)
        except OSError:
            closed.set()

    front = gateway(upstream(script), route={"stall": "200ms"}, log="log")
    assert front.chat(stream=True).events[-1]["error"]["code"] == "upstream_stalled"
    assert closed.wait(30)
    [record] = front.records()
    assert (record["outcome"], record["phase"]) == ("timeout", "output")
    assert record["e2e_ms"] - record["ttft_ms"] >= 200


@pytest.mark.parametrize(("sent", "streamed"), [(b"", False), (b'{"choices"', False), (ROLE, True), (BEGUN, True)])
def test_a_caller_who_leaves_cancels_the_upstream_and_starts_no_other(gateway, upstream, sent, streamed):
    script, backup = Hanging(sent), upstream()
    front = gateway(upstream(script), backup, log="log")
    with front.connect(raw_request(chat(stream=streamed))) as caller:
        assert script.reached.wait(30)
        if sent == BEGUN:
            read_until(caller, b"Hel")
    assert script.closed.wait(30)
    assert front.in_flight == 0
    assert [record["outcome"] for record in front.records()] == ["cancelled"]
    assert not backup.requests


def test_a_connection_that_never_comes_about_is_a_failure(gateway):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}/v1"
        reply = gateway({"url": url, "insecure": True}, limits={"connect_timeout": "50ms"}).chat()
    assert reply.status == 502
    assert "no connection within 50" in reply.json["error"]["message"]


def test_a_caller_who_leaves_cancels_a_handshake(gateway):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        front = gateway(
            {"url": f"https://127.0.0.1:{mute.getsockname()[1]}/v1", "insecure": True, "warm": 0}, log="log"
        )
        with front.connect(raw_request(chat())):
            accepted, _ = mute.accept()
        with accepted:
            accepted.settimeout(30)
            read_until(accepted)
    assert [(record["outcome"], record["phase"]) for record in front.records()] == [("cancelled", "connect")]


class Flood:
    """Sends events until the gateway takes no more, says so, and goes on to the end when it does again."""

    PIECE = event("x" * 1000) * 100

    def __init__(self):
        self.blocked = threading.Event()
        self.ended = threading.Event()
        self.pieces = 0

    def __call__(self, request):
        request.begin()
        request.client.settimeout(1.2)
        try:
            while not self.blocked.is_set() and self.pieces < 2000:
                self._send(request.client, b"%x\r\n%s\r\n" % (len(self.PIECE), self.PIECE))
                self.pieces += 1
            request.client.settimeout(None)
            request.chunk(LAST_EVENTS, b"")
        finally:
            self.ended.set()

    def _send(self, client, rest):
        while rest:
            try:
                rest = rest[client.send(rest) :]
            except TimeoutError:
                self.blocked.set()


@pytest.mark.parametrize("tls", [False, True])
def test_a_slow_reader_holds_the_upstream_back_and_blames_nobody(gateway, upstream, test_certificates, tls):
    flood = Flood()
    front = gateway(upstream(flood), route={"stall": "1s"}, log="log", **(tls_of(test_certificates) if tls else {}))
    with front.connect_securely(test_certificates) if tls else front.connect() as caller:
        caller.sendall(raw_request(chat(stream=True), "connection: close"))
        assert flood.blocked.wait(60), "the gateway took 200 MB that its caller had not read"
        received = read_until(caller)
    assert received.count(b"x" * 1000) == flood.pieces * 100
    assert b"[DONE]" in received[-100:]
    [record] = front.records()
    assert record["outcome"] == "ok"
    assert record["blur_ms"] > 0


def test_a_caller_who_stops_reading_for_good_is_dropped(gateway, upstream):
    flood = Flood()
    front = gateway(upstream(flood), limits={"idle_timeout": "200ms", "header_timeout": "1s"}, log="log")
    with front.connect(raw_request(chat(stream=True))):
        assert flood.ended.wait(30)
    assert [record["outcome"] for record in front.records()] == ["cancelled"]


def test_a_rule_on_tokens_is_judged_without_a_log_too(gateway, upstream):
    usage = {"prompt_tokens": 2000, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 0}}
    front = gateway(
        upstream(answering({**WHOLE, "usage": usage})), upstream(), route={"healthy": "cache_hit_rate>=90%"}
    )
    assert "b" in {front.chat().headers["x-tailgate-upstream"] for _ in range(60)}


def test_traffic_leaves_a_failing_target_and_the_operator_is_told(gateway, upstream):
    failing = upstream(refusing(500))
    front = gateway(failing, upstream(good))
    assert {front.chat().status for _ in range(60)} == {200}
    assert len(failing.requests) < 40
    wait_for(lambda: "a is unhealthy" in front.process.stderr, "the warning")
