"""Alerts from the real gateway to a webhook. The unit tests hold the windows to exact times."""

from support import wait_for
from support.alerts import RULE, SECRET_PATH, Switch, Webhook
from support.gateway import configuration
from support.mock_routes import answering
from support.upstream_scripts import good, refusing

QUICK = {"window": "1500ms", "rules": [RULE]}


def changes(alerts):
    return [(alert["status"], alert["rule"], alert["upstream"]) for alert in alerts]


def test_an_alert_fires_and_resolves_once_and_in_order_through_a_webhook_that_fails(gateway, upstream, serve):
    model, webhook = Switch(refusing(503, "<!channel>")), serve(Webhook(status=500))
    front = gateway(upstream(model), alerts={**QUICK, "webhook_env": "HOOK"}, env={"HOOK": webhook.url}, log="log")
    wait_for(lambda: front.chat() and "Firing" in front.process.stderr, "the alert")
    model.script = good
    wait_for(lambda: front.chat() and "Resolved" in front.process.stderr and webhook.requests, "the recovery")
    webhook.status = 200
    fired, resolved = webhook.wait_for(2)
    stderr = front.process.stop().stderr

    assert changes(webhook.alerts) == [("firing", RULE, None), ("resolved", RULE, None)]
    assert (fired["route"], fired["severity"], fired["finding"], fired["value"]) == ("*", "critical", "errors", 1)
    assert fired["n"] == fired["misses"] >= 5
    assert "the first being 503" in fired["text"]
    assert "channel" not in fired["text"]
    assert fired["resolved_at"] is None
    assert fired["fired_at"] == resolved["fired_at"] < resolved["resolved_at"]
    assert "the webhook" in stderr
    stored = "".join(file.read_text() for file in (front.file.parent / "log").iterdir())
    assert SECRET_PATH not in stderr + stored


def test_an_outage_of_calls_that_are_not_streamed_fires_under_the_usual_rules(gateway, upstream, serve):
    webhook = serve(Webhook())
    front = gateway(upstream(refusing(500)), alerts={"window": "3s", "webhook": webhook.url})
    assert changes(webhook.wait_for(1, front.chat)) == [("firing", "outage", None)]


def test_a_dead_primary_is_noticed_behind_its_fallback_and_a_reload_keeps_or_ends_its_alert(gateway, upstream, serve):
    dead, backup, webhook, second = upstream(refusing(503)), upstream(), serve(Webhook()), serve(Webhook())
    alerts = {"window": "30s", "rules": [RULE], "webhook": webhook.url}
    front = gateway(dead, backup, alerts=alerts)

    def ask():
        assert front.chat().status == 200

    assert changes(webhook.wait_for(1, ask)) == [("firing", RULE, "a")]
    assert front.reload(configuration(dead, backup, alerts=alerts))
    assert front.reload(configuration(dead, backup, alerts={**alerts, "webhook": second.url}))
    second.wait_for(1)
    assert front.reload(configuration(backup, alerts={**alerts, "webhook": second.url}))
    assert changes(second.wait_for(2)) == [("firing", RULE, "a"), ("resolved", RULE, "a")]
    assert len(webhook.alerts) == 1


def test_a_reload_that_turns_alerts_off_resolves_them(gateway, upstream, serve):
    dead, webhook = upstream(refusing(503)), serve(Webhook())
    front = gateway(dead, alerts={**QUICK, "webhook": webhook.url})
    webhook.wait_for(1, front.chat)
    assert front.reload(configuration(dead, alerts=False))
    assert webhook.wait_for(2)[1]["status"] == "resolved"


def test_alertmanager_is_reminded_of_what_still_fires(gateway, upstream):
    manager = upstream(answering({}))
    alerts = {"window": "1s", "rules": [], "alertmanager": f"{manager.origin}/below/?tenant=1"}
    front = gateway(upstream(refusing(500)), alerts=alerts)
    for _ in range(5):
        front.chat()
    wait_for(lambda: len(manager.requests) >= 2, "a reminder")
    first, again = manager.bodies("/below/api/v2/alerts?tenant=1")[:2]
    assert first == again
    assert [(alert["labels"]["alertname"], "endsAt" in alert) for alert in first] == [("TailgateOutage", False)]
