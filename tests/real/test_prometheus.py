"""The metrics, the rules and the dashboard, in a real Prometheus."""

import json
import math
import shutil
import subprocess
from collections import Counter
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import pytest

from support import REPOSITORY, Process, read_json, reserve_port, wait_for
from support.http_client import fetch
from support.metrics import (
    READ_KEY,
    READER,
    recommend,
    recommender_section,
    scrape,
    send_varied_traffic,
    start_busy_gateway,
    start_monitor,
)

from .servers import environment

DEPLOY = REPOSITORY / "deploy"
GRAFANA_VARIABLES = {"$__rate_interval": "1m", "$job": ".*", "$route": ".*"}


def promtool(*args, text=""):
    done = subprocess.run(["promtool", *args], input=text, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self, port):
        self.port = port

    def api(self, path, **parameters):
        reply = fetch(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert reply.status == 200, (parameters, reply.body)
        return reply.json["data"]

    def query(self, expression):
        """The labels and value of each series that is a number."""
        series = [(each["metric"], float(each["value"][1])) for each in self.api("query", query=expression)["result"]]
        return [(labels, value) for labels, value in series if math.isfinite(value)]

    def await_data(self, expression):
        return wait_for(lambda: self.query(expression), expression, 60)


@contextmanager
def prometheus(folder, jobs):
    """`jobs` gives each one's port and key."""
    shutil.copy(DEPLOY / "prometheus-rules.yml", folder)
    scrapes = [
        {
            "job_name": name,
            "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
            **({"authorization": {"credentials": key}} if key else {}),
        }
        for name, (port, key) in jobs.items()
    ]
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["prometheus-rules.yml"]}
    (folder / "prometheus.yml").write_text(json.dumps({**config, "scrape_configs": scrapes}))
    port = reserve_port()
    argv = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with closing(Process(argv, cwd=folder, env=environment(folder))) as process:
        process.wait_for_output("Server is ready", "stderr", 60)
        yield Prometheus(port)


def dashboard_queries():
    panels = read_json(DEPLOY / "grafana-dashboard.json")["panels"]
    for query in (target["expr"] for panel in panels for target in panel.get("targets", [])):
        filled = query
        for variable, value in GRAFANA_VARIABLES.items():
            filled = filled.replace(variable, value)
        yield filled


def test_promtool_accepts_the_rules_and_their_cases_hold():
    promtool("check", "config", DEPLOY / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", DEPLOY / "prometheus-rules.yml")
    promtool("test", "rules", DEPLOY / "prometheus-rules-test.yml")


def test_prometheus_scrapes_the_gateway_and_every_query_has_data(tailgate, gateway, upstream, tmp_path):
    running = start_busy_gateway(tailgate, recommend=recommender_section(tailgate))
    odd_name = 'an "odd" \\ naïve name'
    keyless = gateway(upstream(), routes={odd_name: {"targets": ["a"]}})
    monitor_port = start_monitor(tailgate, upstream().url)
    jobs = {
        "tailgate-monitor": (monitor_port, None),
        "tailgate": (running.port, READ_KEY),
        "tailgate-open": (keyless.port, None),
        "tailgate-locked-out": (running.port, None),
    }
    with prometheus(tmp_path, jobs) as server:
        server.await_data("count(up) == 4 and sum(up) == 3")
        assert server.query('up{job="tailgate-locked-out"} == 0')
        assert server.query('tailgate_requests_in_flight{job="tailgate-open"}')[0][0]["route"] == odd_name

        recommend(running, query="teapot")
        sent = send_varied_traffic(running, 8) + 2  # The ranking, and its model call.
        for page in scrape(running.port, READER, requests=sent), scrape(keyless.port), scrape(monitor_port, requests=1):
            promtool("check", "metrics", text=page.text)
        server.await_data(f'sum(tailgate_requests_total{{job="tailgate"}}) == {sent}')
        server.await_data("abs(time() - tailgate_last_probe_timestamp_seconds) < 60 * tailgate_probe_interval_seconds")
        queries = list(dashboard_queries())
        assert len(queries) > 30
        assert [query for query in queries if not server.query(query)] == []

        rules = server.api("rules")["groups"][0]["rules"]
        for rule in rules:
            assert rule["health"] == "ok", rule
            if rule["type"] == "recording":
                server.await_data(rule["name"])
        for alert in "TailgateBudgetBroken", "TailgateRequestsFailing":
            server.await_data(f'ALERTS{{alertname="{alert}", route="dead"}}')
        assert not server.query('ALERTS{alertname="TailgateRequestsFailing", route="rescued"}')

        counted = server.query('tailgate_requests_total{job="tailgate"} > 0')
        ((_, seconds),) = server.query('sum(tailgate_e2e_seconds_sum{job="tailgate"})')
        ((_, tokens),) = server.query('sum(tailgate_tokens_total{job="tailgate", type="output"})')
    records = running.records()
    logged = Counter((record["route"], record.get("upstream"), record["outcome"]) for record in records)
    assert {(each["route"], each.get("upstream"), each["outcome"]): n for each, n in counted} == logged
    assert seconds == pytest.approx(sum(record["e2e_ms"] for record in records if record["outcome"] == "ok") / 1000)
    assert tokens == sum(record.get("output_tokens") or 0 for record in records)
