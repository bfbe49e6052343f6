"""A real Alertmanager hears of an alert from `serve`, and of its end, and passes both on."""

import json
import shutil
from contextlib import closing, suppress

import pytest

from support import Process, reserve_port, wait_for
from support.alerts import RULE, Switch, Webhook
from support.http_client import fetch
from support.upstream_scripts import good, refusing


@pytest.fixture
def receiver(serve):
    return serve(Webhook())


@pytest.fixture
def alertmanager(tmp_path, receiver):
    """Its port."""
    config = {
        "route": {"receiver": "test", "group_wait": "10ms", "group_interval": "100ms"},
        "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url, "send_resolved": True}]}],
    }
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config))
    port = reserve_port()
    program = shutil.which("prometheus-alertmanager") or "alertmanager"
    flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
    with closing(Process([program, *flags, f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path, env={})) as process:

        def is_ready():
            assert process.running, f"Alertmanager ended\n{process.wait()}"
            with suppress(ConnectionError):
                return fetch(port, "/-/ready").status == 200

        wait_for(is_ready, "Alertmanager to listen")
        yield port


def test_alertmanager_gets_a_firing_and_a_resolved_alert(gateway, upstream, alertmanager, receiver):
    model = Switch(refusing(503))
    alerts = {"window": "2s", "rules": [{"rule": RULE, "severity": "page"}]}
    front = gateway(upstream(model), alerts={**alerts, "alertmanager": f"http://127.0.0.1:{alertmanager}/"})
    (fired,) = receiver.wait_for(1, front.chat)[0]["alerts"]
    assert fired["status"] == "firing"
    labels = {"alertname": "TailgateRuleBroken", "rule": RULE, "route": "*", "severity": "page"}
    assert fired["labels"] == {**labels, "instance": fired["labels"]["instance"]}
    assert (fired["annotations"]["finding"], fired["annotations"]["value"]) == ("errors", "1")
    assert [alert["status"]["state"] for alert in fetch(alertmanager, "/api/v2/alerts").json] == ["active"]

    model.script = good
    (resolved,) = receiver.wait_for(2, front.chat)[1]["alerts"]
    assert (resolved["status"], resolved["fingerprint"]) == ("resolved", fired["fingerprint"])
    assert resolved["annotations"]["summary"].startswith("Resolved")
    assert fetch(alertmanager, "/api/v2/alerts").json == []
