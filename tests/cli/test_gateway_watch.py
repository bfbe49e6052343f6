"""How the gateway feeds its telemetry, and who may read it."""

import base64
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support import reserve_port, wait_for
from support.chat_mock import stream
from support.gateway import CHAT, chat, configuration, raw_request
from support.http_client import fetch
from support.metrics import scrape
from support.mock_routes import Routes
from support.upstream_scripts import Gated, Hanging, good, refusing

PAGES = ("/", "/status", "/metrics")
KEYS = {"KEYS": "shop=key-of-the-shop", "READ": "key:for-reading"}
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def total(running, name, **labels):
    return scrape(running.port).total(name, **labels)


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def basic(key):
    return {"authorization": "Basic " + base64.b64encode(f"anyone:{key}".encode()).decode()}


def test_a_scrape_counts_every_request_that_has_ended_on_any_thread(gateway, upstream):
    running = gateway(upstream(), threads=3)
    for number in range(1, 21):
        assert running.chat(stream=number % 2 == 0).status == 200
        assert total(running, "requests_total", route="*", upstream="a", outcome="ok") == number


def test_health_and_requests_in_flight_reach_the_pages_and_outlast_a_reload(gateway, upstream):
    held, servers = Gated(), (upstream(refusing(500)), upstream())
    routes = {"m": {"targets": ["a", "b"]}, "slow": {"targets": ["c"]}}
    config = configuration(*servers, upstream(held), routes=routes)
    running = gateway(**config)
    with running.connect(raw_request(chat(model="slow", stream=True))):
        assert held.reached.wait(30)
        wait_for(lambda: running.chat() and "a is unhealthy" in running.process.stderr, "the shift")
        served = total(running, "requests_total", route="m")
        assert running.reload({**config, "routes": {**routes, "new": {"targets": ["b"]}}})
        assert running.chat(model="new").status == 200
        assert total(running, "requests_total", route="m") == served > 0
        assert total(running, "requests_total", route="new") == 1
        assert [total(running, "upstream_healthy", route="m", upstream=name) for name in "ab"] == [0, 1]
        assert total(running, "requests_in_flight", route="slow") == 1
        assert total(running, "attempts_in_flight", route="slow", upstream="c") == 1
    wait_for(lambda: total(running, "requests_total", outcome="cancelled") == 1, "the caller to be missed")
    assert total(running, "requests_in_flight") == 0
    held.go.set()


def test_refusals_are_counted_and_callers_make_no_label(gateway, upstream):
    running = gateway(upstream(), routes={"m": {"targets": ["a"]}}, limits={"body": "1KiB"})
    assert running.chat(model="invented").status == 404
    assert fetch(running.port, "/invented").status == 404
    assert fetch(running.port, CHAT, b"invented").status == 400
    assert running.chat(user="invented" * 200).status == 413
    assert running.chat({"origin": "http://invented.example"}).status == 403
    for reason in "unknown_model", "unknown_path", "invalid", "too_large", "unauthorized":
        assert total(running, "refused_total", reason=reason) == 1
    assert total(running, "requests_total") == 0
    assert not any(b"invented" in fetch(running.port, page).body for page in PAGES)


def test_with_callers_keys_the_pages_open_only_to_a_key_that_calls_no_model(gateway, upstream):
    config = configuration(upstream(), keys_env="KEYS")
    running = gateway(**config, env=KEYS)
    for page in PAGES:
        closed = fetch(running.port, page, headers=bearer("key-of-the-shop"))
        assert (closed.status, b"read_key_env" in closed.body) == (403, True)
    assert running.reload({**config, "read_key_env": "READ"})
    wrong = ({}, bearer("key-of-the-shop"), basic("key-of-the-shop"), basic(""), {"authorization": "Basic !"})
    for page in PAGES:
        for headers in wrong:
            refused = fetch(running.port, page, headers=headers)
            assert (refused.status, refused.headers["www-authenticate"].split()[0]) == (401, "Basic")
        for headers in bearer(KEYS["READ"]), {**basic(KEYS["READ"]), "origin": running.url.removesuffix("/v1")}:
            opened = fetch(running.port, page, headers=headers)
            assert (opened.status, opened.headers["access-control-allow-origin"]) == (200, None)
    assert running.chat(bearer(KEYS["READ"])).status == 401


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"read_key_env": "UNSET"}, "UNSET is not set"),
        ({"read_key_env": "sk-the-key-itself"}, "names no variable"),
        ({"keys_env": "KEYS", "read_key_env": "SAME"}, "a caller's too"),
        ({"metrics": False, "alerts": {"window": "5m"}}, "without metrics"),
    ],
)
def test_settings_that_cannot_work_are_refused(tailgate, tmp_path, settings, complaint):
    (tmp_path / "g.yaml").write_text(json.dumps(configuration({"url": "http://127.0.0.1:9/v1"}, **settings)))
    result = tailgate("serve", "--config", "g.yaml", "--check", env={**KEYS, "SAME": "key-of-the-shop"}, expect=2)
    assert complaint in result.stderr
    assert "sk-the" not in result.stderr


def test_without_metrics_there_are_no_pages_but_still_a_log(gateway, upstream):
    config = configuration(upstream(), metrics=False, log="log")
    running = gateway(**config)
    assert running.chat().status == 200
    assert [fetch(running.port, page).status for page in PAGES] == [404] * 3
    assert not running.reload({**config, "metrics": True})
    assert [len(record["attempts"]) for record in running.records()] == [1]


def test_each_attempt_names_its_own_span_upstream(gateway, upstream, tmp_path):
    servers = upstream(refusing(500)), upstream()
    running = gateway(*servers, spans="spans.jsonl")
    assert running.chat({"traceparent": TRACEPARENT, "tracestate": "shop=1"}).status == 200
    assert running.process.stop().code == 0
    sent = [server.requests[0].headers for server in servers]
    parents = [headers["traceparent"].split("-") for headers in sent]
    assert {parent[1] for parent in parents} == {TRACEPARENT.split("-")[1]}
    assert [headers["tracestate"] for headers in sent] == ["shop=1"] * 2
    assert parents[0][2] != parents[1][2]
    stored = (tmp_path / "spans.jsonl").read_text()
    assert all(f'"spanId":"{parent[2]}"' in stored for parent in parents)


@pytest.mark.parametrize("hangs", [True, False])
def test_receivers_that_hang_or_are_dead_hold_up_no_request_and_no_exit(gateway, upstream, serve, hangs):
    url = serve(Routes({"*": Hanging()})).origin if hangs else f"http://127.0.0.1:{reserve_port()}"
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_TIMEOUT": "600000"}
    variables |= {"OTEL_BSP_MAX_QUEUE_SIZE": "16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4"}
    alerts = {"window": "10s", "rules": ["error_rate<=1%"], "webhook": url}
    running = gateway(upstream(refusing(500)), alerts=alerts, env=variables)
    wait_for(lambda: running.chat() and "Firing" in running.process.stderr, "the alert on stderr")
    assert [running.chat().status for _ in range(40)] == [500] * 40
    made = 2 * total(running, "requests_total")
    assert total(running, "telemetry_dropped_total", signal="spans") >= made - 32
    result = running.process.stop()
    assert (result.code, "not delivered" in result.stderr) == (0, True)


def test_a_disk_that_hangs_stops_no_metric(gateway, upstream, tmp_path):
    running = gateway(upstream(), log={"path": "log", "segment": "1KiB"})
    os.mkfifo(tmp_path / "log" / "requests.1.jsonl")  # Opening it waits for a reader.
    for number in range(1, 6):
        assert running.chat().status == 200
        assert total(running, "requests_total") == number
    assert total(running, "telemetry_sent_total", signal="log") < 5
    with (tmp_path / "log" / "requests.1.jsonl").open():
        wait_for(lambda: total(running, "telemetry_sent_total", signal="log") == 5, "the log to catch up")


def test_scrapes_reloads_and_callers_who_leave_lose_no_count(gateway, upstream):
    config = configuration(upstream(), threads=2, log="log", spans="spans.jsonl")
    running, done = gateway(**config), threading.Event()

    def call():
        count = 0
        while not done.is_set():
            count += running.chat(stream=count % 2 == 0).status == 200
            running.connect(b"GET /status HTTP/1.1\r\nhost: gateway\r\n\r\n").close()
            assert total(running, "requests_total") >= count
        return count

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        reloaded = [running.reload({**config, "alerts": {"window": f"{number + 1}m"}}) for number in range(10)]
        done.set()
    served = sum(caller.result() for caller in callers)
    assert all(reloaded)
    assert total(running, "requests_total") == len(running.records()) == served


def reporting_when_asked(request):
    if not (json.loads(request.body).get("stream_options") or {}).get("include_usage"):
        return good(request)
    choice = {"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 321, "completion_tokens": 45, "total_tokens": 366}
    events = stream({"choices": [choice], "usage": None}, {"choices": [], "usage": usage}) + b"data: [DONE]\n\n"
    request.begin()
    return request.chunk(*(events[at : at + 7] for at in range(0, len(events), 7)), b"")


@pytest.mark.parametrize("options", [None, {"include_usage": False, "own": 1}, {"include_usage": True}])
def test_usage_is_asked_for_on_the_callers_behalf_and_shown_only_to_one_who_asked(gateway, upstream, options):
    server = upstream(reporting_when_asked)
    running = gateway({"url": server.url, "stream_usage": True}, log="log")
    reply = running.chat(stream=True, **({"stream_options": options} if options else {}))
    asked = options == {"include_usage": True}
    assert [len(event["choices"]) for event in reply.events[:-1]] == ([1, 0] if asked else [1])
    assert reply.events[-1] == "[DONE]"
    assert running.chat().status == 200
    streamed, whole = server.bodies(CHAT)
    assert streamed == chat(stream=True, stream_options={**(options or {}), "include_usage": True})
    assert whole == chat()
    record = running.records()[0]
    assert (record["token_source"], record["input_tokens"], record["output_tokens"]) == ("usage", 321, 45)


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # The SDK, of Completions.
def test_the_sdk_sees_no_trace_of_usage_that_it_did_not_ask_for(gateway, sim, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = sim("--ttft", "1ms", "--itl", "0", "--output-tokens", 4)
    running = gateway({"url": server.url, "stream_usage": True}, log="log")
    with openai.OpenAI(base_url=running.url, api_key="none", max_retries=0) as client:
        chunks = [
            *client.chat.completions.create(**chat(stream=True)),
            *client.completions.create(model="m", prompt="Hi", max_tokens=4, stream=True),
        ]
    assert {(len(chunk.choices), chunk.usage) for chunk in chunks} == {(1, None)}
    assert [(record["token_source"], record["output_tokens"]) for record in running.records()] == [("usage", 4)] * 2
