"""`tailgate monitor`: its schedule, its findings, its file and its cost cap."""

import json
import signal
import time

import pytest

from support import reserve_port, wait_for
from support.chat_mock import all_together, answer_with_usage, body_of, hang, prompts, refuse
from support.collector import CLIENT, Collector
from support.files import read_records
from support.http_client import fetch
from support.mock_servers import Http1Server

QUICK = ("--ttft", "1ms", "--itl", "0")
MONITOR = ("monitor", "--listen", "127.0.0.1:0")


def of(server, every="20ms"):
    return *MONITOR, "--url", server.url, "--model", "m", "--every", every


def port_of(process):
    return int(process.wait_for_output(r"live page: http://127\.0\.0\.1:(\d+)", "stderr")[1])


def alerts_at(webhook):
    return [(alert["status"], alert["rule"]) for alert in map(body_of, list(webhook.requests))]


@pytest.fixture
def one_day():
    """A test of the day's cost must not run over midnight."""
    wait_for(lambda: time.time() % 86400 < 86400 - 60, "the next day", 70)


def test_each_probe_reaches_the_metrics_the_log_and_the_collector(tailgate, sim, serve, tmp_path):
    collector, model = serve(Collector()), sim(*QUICK)
    name = f"127.0.0.1:{model.port}"
    process = tailgate.start(*MONITOR, "--url", model.url, "--every", "50ms", "--log", "log", env=collector.env())
    port = port_of(process)
    process.wait_for_output(rf"(?s)({name}  ok  ttft .*){{3}}")
    assert f'tailgate_ttft_seconds_count{{route="{name}",upstream="{name}"}}' in fetch(port, "/metrics").body.decode()
    assert [route["route"] for route in fetch(port, "/status").json["routes"]] == [name]
    result = process.stop()
    records = read_records(tmp_path / "log")
    assert result.code == 0
    assert f"{name}: {sum(record['outcome'] == 'ok' for record in records)} of" in result.stdout
    assert [span.proto.trace_id.hex() for span in collector.spans] == [record["trace_id"] for record in records]
    first = collector.spans[0]
    assert (first.proto.kind, first.proto.name, first.attributes["llm.vendor"]) == (CLIENT, "chat sim", name)
    assert first.attributes["llm.latency.ttft_ms"] == records[0]["ttft_ms"]
    assert tailgate("report", "log", "--json", expect=0).json["requests"]["total"] == len(records)


def test_a_slow_reply_does_not_hold_up_the_next_probe(tailgate, serve):
    result = tailgate(*of(serve(Http1Server(all_together(2))), "20ms"), "--requests", 2, "--json", expect=0)
    assert result.json["endpoints"][0]["requests"]["ok"] == 2


@pytest.mark.parametrize("flags", [(), ("--prompt", "Say hello")])
def test_no_two_probes_begin_alike_even_across_restarts(tailgate, serve, flags):
    server = serve(Http1Server())
    for _ in range(2):
        tailgate(*of(server), "--requests", 3, *flags, expect=0)
    assert len({prompt[:9] for prompt in prompts(server)}) == len(server.requests) == 6
    assert all(prompt.endswith("Say hello") == bool(flags) for prompt in prompts(server))


def test_a_prefix_is_the_same_each_time_so_that_the_cache_can_be_watched(tailgate, sim, tmp_path):
    tailgate(
        *of(sim(*QUICK, "--prefix-cache", 10000), "50ms"),
        "--prefix-tokens",
        500,
        "--requests",
        3,
        "--log",
        "log",
        expect=0,
    )
    assert max(record["cached_tokens"] for record in read_records(tmp_path / "log")) > 400


def test_an_endpoint_that_is_down_at_the_start_is_an_alert_that_resolves(tailgate, serve):
    webhook, port = serve(Collector()), reserve_port()
    flags = "--every", "20ms", "--alert", "error_rate<=1%", "--alert-window", "1s", "--webhook", f"{webhook.base}/hush"
    process = tailgate.start(*MONITOR, "--url", f"127.0.0.1:{port}", *flags, "--json")
    wait_for(lambda: alerts_at(webhook), "the alert")
    assert "cannot connect" in fetch(port_of(process), "/status").body.decode()
    tailgate.start("sim", "--port", port, "--model", "late", *QUICK)
    wait_for(lambda: alerts_at(webhook)[-1][0] == "resolved", "its end")
    result = process.stop()
    assert [(alert["status"], alert["rule"]) for alert in result.json["alerts"]][:2] == alerts_at(webhook)[:2]
    assert result.json["endpoints"][0]["model"] == "late"
    assert result.stderr.count(f"warning: 127.0.0.1:{port}: cannot connect") == 1
    assert "answers again" in result.stderr
    assert "hush" not in str(result)


@pytest.mark.parametrize("model", [(), ("--model", "m")])
def test_a_wrong_key_is_said_plainly_and_once(tailgate, model):
    server = tailgate.start("sim", "--port", 0, "--api-key-env", "KEY", env={"KEY": "the-right-key"})
    url = server.wait_for_output(r"http://\S+/v1")[0]
    flags = "--url", url, "--every", "20ms", "--requests", 3, "--api-key-env", "MINE", *model
    result = tailgate(*MONITOR, *flags, env={"MINE": "the-wrong-key"}, expect=1)
    assert result.stderr.count("HTTP 401") == 1
    assert "check the key in MINE" in result.stderr
    assert "wrong-key" not in str(result)


def test_a_signal_cancels_the_probe_under_way_and_keeps_its_record(tailgate, serve, tmp_path):
    server = serve(Http1Server(hang))
    process = tailgate.start(*of(server, "1s"), "--requests", 1, "--log", "log")
    wait_for(lambda: server.requests, "the probe")
    assert process.stop().code == 130
    assert [record["outcome"] for record in read_records(tmp_path / "log")] == ["cancelled"]


def test_a_file_names_endpoints_whose_own_keys_win(tailgate, serve, tmp_path):
    first, second = serve(Http1Server()), serve(Http1Server(refuse))
    (tmp_path / "monitor.yaml").write_text(f"""
every: 20ms
model: shared
no_stream: true
header: {{X-Team: search}}
endpoints:
  plain: {first.url}
  special: {{url: "{second.url}", model: own, no-stream: false, output_tokens: 5, header: {{X-Own: "1"}}}}
alerts: {{window: 1m, rules: [e2e.p50<=1s]}}
""")
    result = tailgate(*MONITOR, "--config", "monitor.yaml", "--requests", 1, "--output-tokens", 7, "--json", expect=0)
    assert [(each["name"], each["requests"]["ok"]) for each in result.json["endpoints"]] == [
        ("plain", 1),
        ("special", 0),
    ]
    asked = [body_of(server.requests[0]) for server in (first, second)]
    assert [(body["model"], body.get("stream", False), body["max_tokens"]) for body in asked] == [
        ("shared", False, 7),
        ("own", True, 5),
    ]
    assert [{"x-team", "x-own"} & server.requests[0].headers.keys() for server in (first, second)] == [
        {"x-team"},
        {"x-own"},
    ]


def test_two_urls_on_one_host_get_two_names(tailgate, serve):
    server = serve(Http1Server())
    result = tailgate(*of(server), "--url", f"{server.url}/other/v1", "--requests", 1, "--json", expect=0)
    assert [each["name"] for each in result.json["endpoints"]] == [
        f"127.0.0.1:{server.port}",
        f"127.0.0.1:{server.port}-2",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("every: 1s", "--url is missing"),
        ("endpoint: {a: 127.0.0.1:1}", "did you mean endpoints?"),
        ("endpoints: [127.0.0.1:1]", "monitor.yaml:1: endpoints must be a mapping"),
        ("url: 127.0.0.1:1\nendpoints: {a: 127.0.0.1:1}", "do not go together"),
        ("endpoints:\n  a b: 127.0.0.1:1", "monitor.yaml:2: this cannot be an endpoint's name"),
        ("endpoints:\n  a: {url: 127.0.0.1:1, evry: 1s}", "did you mean every?"),
        ("endpoints:\n  a: {model: m}", "monitor.yaml:2: a: --url is missing"),
        ("url: 127.0.0.1:1\nevery: 1ms", "must be 10ms or more"),
        ("url: 127.0.0.1:1\nalerts: {rules: [ttft.p95<=12]}", "monitor.yaml:2"),
        ("url: 127.0.0.1:1\nmax_daily_cost: 1", "needs a --price"),
        ("url: 127.0.0.1:1\nmax_daily_cost: 1\nprice: request=2", "more than the whole day's 1"),
        ("url: 127.0.0.1:1\nmax_daily_cost: 1\nprice: in=1,out=1\nextra_body: {max_tokens: null}", "cannot be capped"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tailgate, tmp_path, text, message):
    (tmp_path / "monitor.yaml").write_text(text)
    assert message in tailgate("monitor", "--config", "monitor.yaml", "--check", expect=2).stderr


@pytest.mark.usefixtures("one_day")
def test_the_cap_holds_for_probes_under_way_and_across_a_kill_and_raises_the_alert(tailgate, serve, tmp_path):
    server = serve(Http1Server(lambda request: hang(request) if request.number < 3 else answer_with_usage(request)))
    flags = *of(server), "--price", "request=0.1", "--log", "log", "--json"
    killed = tailgate.start(*flags, "--max-daily-cost", 0.3)
    killed.wait_for_output("leaves no room", "stderr")
    wait_for(lambda: len(server.requests) == 3, "the probes that fit")
    killed.stop(signal.SIGKILL)

    webhook = serve(Collector())
    process = tailgate.start(*flags, "--max-daily-cost", 0.5, "--alert-window", "1s", "--webhook", webhook.base)
    wait_for(lambda: ("firing", "no_probes") in alerts_at(webhook), "the alert")
    result = process.stop()
    assert len(server.requests) == 5
    assert result.json["cost_today"] == pytest.approx(0.5)
    assert result.json["endpoints"][0]["skipped"]["cost_cap"] > 0
    assert result.stderr.count("leaves no room") == 1

    ledger = tmp_path / "log" / "spend.json"
    ledger.write_text(json.dumps({"unix_day": int(time.time() // 86400) - 1, "cost": 0.5}))
    assert tailgate(*flags, "--max-daily-cost", 0.5, "--requests", 1, expect=0).json["cost_today"] == pytest.approx(0.1)
    ledger.write_text("{")
    assert "spend.json is damaged" in tailgate(*flags, "--requests", 1, expect=2).stderr


@pytest.mark.usefixtures("one_day")
def test_the_cap_holds_where_the_server_counts_far_more_tokens_than_expected(tailgate, serve):
    server = serve(Http1Server(lambda request: answer_with_usage(request, prompt_tokens=200, completion_tokens=32)))
    process = tailgate.start(*of(server, "50ms"), "--price", "in=1000,out=1000", "--max-daily-cost", 1, "--json")
    wait_for(lambda: len(server.requests) == 4, "the probes that fit")
    process.wait_for_output("leaves no room", "stderr")
    assert process.stop().json["cost_today"] <= 1
    assert len(server.requests) == 4


def test_a_duration_holds_the_probes_that_are_due_within_it(tailgate, serve):
    [probed] = tailgate(*of(serve(Http1Server())), "--duration", "100ms", "--json", expect=0).json["endpoints"]
    assert probed["requests"]["total"] + probed["skipped"]["busy"] == 5


def test_a_server_that_hangs_is_not_asked_for_its_model_between_probes(tailgate, serve):
    server = serve(Collector(lambda request: hang(request) if request.number else request.answer(status=503)))
    tailgate(*MONITOR, "--url", server.url, "--every", "200ms", "--timeout", "20ms", "--requests", 3, expect=1)
    assert sum(request.line.startswith("GET") for request in server.requests) == 1


def test_a_server_that_lists_no_models_is_probed_with_one_warning(tailgate, serve):
    result = tailgate(*MONITOR, "--url", serve(Http1Server()).url, "--every", "20ms", "--requests", 3, expect=0)
    assert result.stderr.count("its probes name no model") == 1
