"""The live page in a real browser."""

import signal

import pytest

from support import wait_for
from support.metrics import (
    CALLER,
    READ_KEY,
    READER,
    recommend,
    recommender_section,
    scrape,
    send_varied_traffic,
    start_busy_gateway,
    start_monitor,
)
from support.upstream_scripts import refusing

from .browser import chromium

BACKGROUND = "getComputedStyle(document.body).backgroundColor"
SPILLS = """document.documentElement.scrollWidth > innerWidth ||
  [...document.querySelectorAll("table, td, th")].some((node) => node.scrollWidth > node.clientWidth + 1 ||
    node.getBoundingClientRect().right > node.closest(".route").getBoundingClientRect().right)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


def texts(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll({selector!r})].map((node) => node.innerText)")


def await_text(browser, selector, part):
    wait_for(lambda: any(part in text for text in texts(browser, selector)), f"{part!r} in {selector}")


def test_with_the_read_only_key_it_shows_routes_health_alerts_and_decisions(browser, tailgate):
    running = start_busy_gateway(tailgate, alerts={"window": "1m"})
    scrape(running.port, READER, requests=send_varied_traffic(running, 12))
    address = f"http://anyone:{READ_KEY}@127.0.0.1:{running.port}/"
    browser.open(address)
    await_text(browser, ".alert", "ttft.p95<=1200ms")
    assert "firing" in texts(browser, "h1")[0]
    assert browser.evaluate("document.title").startswith("SIMULATED")
    assert texts(browser, ".notice.simulated")
    assert texts(browser, ".route h2") == ["chat", "rescued", "dead"]
    assert texts(browser, ".route .tile:first-child dd") == ["36", "12", "12"]
    assert "e2e.p99<=20.5s" in texts(browser, ".route:first-child .rule.good code")
    broken, good = texts(browser, ".route:nth-child(2) .about")
    assert "unhealthy" in broken
    assert "100% of the traffic: 12 requests" in good
    assert any("broken failed after" in text and "the fallback" in text for text in texts(browser, ".decisions p"))

    running.chat(CALLER, model="chat")
    await_text(browser, ".route .tile:first-child dd", "37")
    assert browser.problems == []
    assert all(f"127.0.0.1:{running.port}/" in url or url.startswith("data:") for url in browser.requests)

    light = browser.evaluate(BACKGROUND)
    browser.open(address, width=360, scheme="dark")
    await_text(browser, "h2", "chat")
    assert browser.evaluate(BACKGROUND) != light
    assert not browser.evaluate(SPILLS)


def test_a_recommender_shows_who_ranked_and_its_stages(browser, tailgate):
    running = start_busy_gateway(tailgate, recommend=recommender_section(tailgate))
    recommend(running, candidates=[1])
    browser.open(f"http://anyone:{READ_KEY}@127.0.0.1:{running.port}/")
    await_text(browser, ".recommender .share", "retrieval, nothing to rank: 100% (1)")
    assert "retrieve" in texts(browser, ".recommender tbody th")


def test_text_stays_text_and_lost_contact_is_said(browser, gateway, upstream):
    name = "</script><!--<img src=x onerror=alert(1)>&lt;"
    running = gateway(upstream(refusing(500, "a private prompt")), routes={name: {"targets": ["a"]}})
    running.chat(model=name)
    browser.open(f"http://127.0.0.1:{running.port}/")
    await_text(browser, ".failure", "their_own")
    assert texts(browser, ".route h2") == [name]
    assert "private" not in texts(browser, "main")[0]
    assert not texts(browser, "img, .notice.simulated")
    assert browser.problems == []
    add_script = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    assert not browser.evaluate(f"try {{ {add_script} }} catch {{}}; window.ran")

    assert browser.evaluate("document.getElementById('contact').hidden")
    running.process.stop(signal.SIGTERM)
    await_text(browser, "#contact:not([hidden])", "Lost contact")
    assert texts(browser, ".stale .route h2")


def test_a_monitor_shows_each_endpoint_and_a_servers_error_as_text(browser, tailgate, sim, upstream):
    failing = upstream(refusing(500, "<img src=x onerror=alert(1)>"))
    port = start_monitor(tailgate, sim("--ttft", "1ms", "--itl", "1ms").url, failing.url)
    scrape(port, requests=2)
    browser.open(f"http://127.0.0.1:{port}/")
    await_text(browser, ".failure", "<img src=x onerror=alert(1)>")
    await_text(browser, ".route:first-child tbody th", "First token")
    assert "a probe every 1 s" in texts(browser, ".route .top")[0]
    assert not texts(browser, "img, .decisions")
    assert browser.problems == []
