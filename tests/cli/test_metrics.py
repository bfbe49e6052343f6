"""/metrics and /status of a running gateway, against its log."""

import math
import re
from collections import Counter

import pytest

from support import REPOSITORY, wait_for
from support.alerts import RULE
from support.gateway import chat, configuration, raw_request
from support.http_client import fetch
from support.metrics import (
    CALLER,
    READER,
    recommend,
    recommender_section,
    scrape,
    send_varied_traffic,
    start_busy_gateway,
    start_monitor,
)
from support.upstream_scripts import Hanging, refusing

TOKEN_TYPES = ["input", "output", "cached", "cache_write", "reasoning"]


def check_histograms(metrics, records):
    ok = [record for record in records if record["outcome"] == "ok"]
    times_ms = {
        name: [r[f"{name}_ms"] for r in ok if r.get(f"{name}_ms") is not None] for name in ("ttft", "e2e", "tpot")
    }
    times_ms["itl"] = [gap / 1000 for record in ok for gap in record.get("gaps_us") or []]
    for name, values in times_ms.items():
        assert metrics.total(f"{name}_seconds_count") == len(values) > 0
        assert metrics.total(f"{name}_seconds_sum") == pytest.approx(sum(values) / 1000)
        for edge in {labels["le"] for each, labels, _ in metrics.samples if each == f"{name}_seconds_bucket"}:
            assert metrics.total(f"{name}_seconds_bucket", le=edge) == sum(
                ms <= float(f"{edge}e3" if edge != "+Inf" else edge) for ms in values
            )


def check_tokens(metrics, records):
    for kind in TOKEN_TYPES:
        assert metrics.total("tokens_total", type=kind) == sum(r.get(f"{kind}_tokens") or 0 for r in records)
    estimated = sum(r["output_tokens"] for r in records if r.get("token_source") == "estimated")
    assert metrics.total("tokens_total", type="output", source="estimated") == estimated > 0
    cached = [r["cached_tokens"] for r in records if r.get("cached_tokens") is not None]
    assert metrics.total("cache_reports_total") == len(cached)
    assert metrics.total("cache_hits_total") == sum(map(bool, cached)) > 0
    assert metrics.total("cost_total") == pytest.approx(sum(r.get("cost") or 0 for r in records))
    assert metrics.total("cost_total") > 0


def check_routing(metrics, records):
    for (route, upstream, outcome), n in Counter((r["route"], r["upstream"], r["outcome"]) for r in records).items():
        assert metrics.total("requests_total", route=route, upstream=upstream, outcome=outcome) == n
    attempts = Counter((a["upstream"], a["reason"], a["outcome"]) for r in records for a in r["attempts"])
    for (upstream, reason, outcome), n in attempts.items():
        assert metrics.total("attempts_total", upstream=upstream, reason=reason, outcome=outcome) == n
    assert metrics.total("attempts_total") == attempts.total()
    assert metrics.total("fallbacks_total") == attempts["good", "fallback", "ok"] > 0


def test_the_metrics_and_the_status_agree_with_the_log(tailgate):
    running = start_busy_gateway(tailgate)
    metrics = scrape(running.port, READER, requests=send_varied_traffic(running, 12))
    status = fetch(running.port, "/status", headers=READER).json
    records = running.records()
    assert metrics.total("requests_total") == len(records) == 60
    check_histograms(metrics, records)
    check_tokens(metrics, records)
    check_routing(metrics, records)
    assert metrics.total("errors_total", route="dead", kind="http") == 12
    assert metrics.total("rule_misses_total", route="dead", rule="ttft.p95<=1200ms") == 12
    assert metrics.total("upstream_healthy", route="rescued", upstream="broken") == 0
    assert metrics.total("upstream_healthy", upstream="good") == 2

    routes = {route["route"]: route for route in status["routes"]}
    times = sorted(record["e2e_ms"] for record in records if record["route"] == "chat")
    for percent in 50, 90, 99:
        wanted = times[math.ceil(len(times) * percent / 100) - 1]
        assert routes["chat"]["metrics"]["e2e_ms"][f"p{percent}"] == pytest.approx(wanted, rel=0.008)
    assert routes["dead"]["metrics"]["e2e_ms"] == {"n": 0, **dict.fromkeys(["p50", "p90", "p95", "p99", "max"])}
    broken, good = routes["rescued"]["upstreams"]
    assert (broken["healthy"], broken["share"], good["share"]) == (False, 0, 1)
    shift = next(each for each in status["decisions"] if (each["kind"], each["route"]) == ("shift", "rescued"))
    assert shift["text"] == f"broken is unhealthy: {broken['reason']}"
    fallback = next(each for each in status["decisions"] if each["kind"] == "fallback")
    assert records[fallback["request_id"]]["attempts"][1]["e2e_ms"] == fallback["attempts"][1]["e2e_ms"]
    assert status["simulated"]


def test_every_series_is_there_at_zero_and_callers_add_none(gateway, upstream):
    running = gateway(upstream())
    before = scrape(running.port)
    assert {value for name, _, value in before.samples if name.endswith(("_total", "_bucket", "_count"))} == {0}
    assert len(set(before.series)) == len(before.series)
    for model in "one", 'two"} 1\n', "x" * 300:
        assert running.chat({"x-routing": "prefer=a"}, model=model, user=model, stream=True).status == 200
    assert fetch(running.port, "/made/up").status == 404
    after = scrape(running.port, requests=3)
    assert after.series == before.series
    assert after.total("refused_total", reason="unknown_path") == 1
    assert not fetch(running.port, "/status").json["simulated"]


def test_a_reload_adds_a_rules_edge_and_keeps_the_counts(gateway, upstream):
    mock = upstream()
    running = gateway(mock, route={"healthy": "e2e.p95<=25s"})
    running.chat()
    assert scrape(running.port, requests=1).total("e2e_seconds_bucket", le="25") == 1
    assert running.reload(configuration(mock, route={"healthy": "e2e.p95<=27.5s"}, alerts={"rules": ["tps.p50>=80"]}))
    running.chat()
    metrics = scrape(running.port, requests=2)
    assert metrics.total("e2e_seconds_bucket", le="25") == metrics.total("e2e_seconds_bucket", le="27.5") == 2
    assert metrics.total("tpot_seconds_bucket", le="0.0125") == 0


def test_a_request_is_in_flight_until_its_caller_leaves(gateway, upstream):
    hanging = Hanging()
    running = gateway(upstream(hanging))
    with running.connect(raw_request(chat())):
        assert hanging.reached.wait(30)
        metrics = scrape(running.port)
        assert metrics.total("requests_in_flight") == metrics.total("attempts_in_flight", upstream="a") == 1
    metrics = scrape(running.port, requests=1)
    assert (metrics.total("requests_in_flight"), metrics.total("requests_total", outcome="cancelled")) == (0, 1)


def test_a_firing_alert_shows_on_both_pages(tailgate):
    running = start_busy_gateway(tailgate, alerts={"window": "10s", "rules": ["error_rate<=1%"]})
    for _ in range(8):
        running.chat(CALLER, model="dead")
    alerts = wait_for(lambda: fetch(running.port, "/status", headers=READER).json["alerts"], "an alert")
    assert (alerts[0]["route"], alerts[0]["rule"]) == ("dead", "error_rate<=1%")
    assert scrape(running.port, READER).total("alert_firing", rule="error_rate<=1%") == 1


def test_rankings_are_counted_as_their_replies_describe_them(tailgate):
    running = start_busy_gateway(tailgate, recommend=recommender_section(tailgate))
    replies = [
        recommend(running, query="teapot"),
        recommend(running, candidates=[1]),
        recommend(running, deadline_ms=1),
    ]
    wait_for(lambda: scrape(running.port, READER).total("recommendations_total") == 3, "three rankings")
    metrics = scrape(running.port, READER)
    by_retrieval = Counter(reply["why"] for reply in replies if reply["served_by"] == "retrieval")
    assert len(by_retrieval) >= 2
    for why, n in by_retrieval.items():
        assert metrics.total("recommendations_total", served_by="retrieval", why=why) == n
    retrieve_ms = sum(reply["timings_ms"]["retrieve"] for reply in replies)
    assert 1000 * metrics.total("recommend_stage_seconds_sum", stage="retrieve") == pytest.approx(retrieve_ms, abs=0.01)


def test_an_attempt_ends_no_later_than_its_request(tailgate):
    running = start_busy_gateway(tailgate)
    send_varied_traffic(running, 3)
    for record in running.records():
        last = record["attempts"][-1]
        assert last["start_ms"] + last["e2e_ms"] <= record["e2e_ms"] + 1e-6
        if record["ttft_ms"] is not None:
            assert last["start_ms"] + last["ttft_ms"] == pytest.approx(record["ttft_ms"])


def test_an_upstream_shows_the_failure_that_a_fallback_hid_and_is_not_blamed_for_a_callers_mistake(gateway, upstream):
    running = gateway(upstream(refusing(503)), upstream(), upstream(refusing(400)), alerts={"rules": [RULE]})

    def route_after(requests):
        scrape(running.port, requests=requests)
        return fetch(running.port, "/status").json["routes"][0]

    assert running.chat().status == 200
    route = route_after(1)
    assert route["last_failure"] is None
    assert route["upstreams"][0]["last_failure"]["text"] == "http 503"

    assert running.chat({"x-routing": "prefer=c"}).status == 400
    route = route_after(2)
    assert route["last_failure"]["text"].startswith("http 400: their_own")
    assert [each["rules"][0]["misses"] for each in (route, *route["upstreams"])] == [1, 1, 0, 0]


def test_a_key_that_a_server_quotes_stays_out_of_the_status(tailgate, upstream):
    key = "sk-a-key-that-is-quoted-back"
    port = start_monitor(tailgate, upstream(refusing(500, f"no luck with {key}")).url, env={"OPENAI_API_KEY": key})
    scrape(port, requests=1)
    status = fetch(port, "/status")
    assert "no luck with [redacted]" in status.json["routes"][0]["last_failure"]["text"]
    assert key.encode() not in status.body


def test_the_manual_names_every_metric_and_every_field(tailgate):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    running = start_busy_gateway(tailgate, recommend=recommender_section(tailgate))
    recommend(running)
    metrics = scrape(running.port, READER, requests=send_varied_traffic(running, 1))
    names = set(re.findall(r"# TYPE (\w+)", metrics.text)) | keys(fetch(running.port, "/status", headers=READER).json)
    assert names - set(re.findall(r"\w+", (REPOSITORY / "docs/monitoring.md").read_text())) == set()
