"""Reads /metrics, and sets up a gateway whose traffic touches every metric."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .gateway import Gateway, start_gateway
from .http_client import fetch
from .ports import reserve_port
from .tailgate import Tailgate
from .waiting import wait_for

SAMPLE = re.compile(r"tailgate_(\w+)\{(.*)\} (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

READ_KEY = "the-key-that-only-reads"
READER = {"authorization": f"Bearer {READ_KEY}"}
CALLER = {"authorization": "Bearer the-key-of-the-shop"}
KEYS = {"KEYS": "shop=the-key-of-the-shop", "READ_KEY": READ_KEY}


@dataclass(frozen=True)
class Metrics:
    text: str
    samples: list[tuple[str, dict[str, str], float]]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series with these labels, of which there must be one. The name is without tailgate_."""
        values = [value for each, has, value in self.samples if each == name and labels.items() <= has.items()]
        assert values, f"no series {name} with {labels}"
        return sum(values)

    @property
    def series(self) -> list[str]:
        return sorted(f"{name}{labels}" for name, labels, _ in self.samples)


def scrape(port: int, headers: Mapping[str, str] | None = None, requests: int = 0) -> Metrics:
    """Waits until that many requests have been counted."""

    def read() -> Metrics | None:
        reply = fetch(port, "/metrics", headers=headers)
        assert reply.status == 200, reply
        text, samples = reply.body.decode(), []
        for line in text.split("\n")[:-1]:
            match = SAMPLE.fullmatch(line)
            assert match or line.startswith("# "), line
            if match:
                labels = {name: json.loads(f'"{value}"', strict=False) for name, value in LABEL.findall(match[2])}
                samples.append((match[1], labels, float(match[3])))
        metrics = Metrics(text, samples)
        return metrics if metrics.total("requests_total") >= requests else None

    return wait_for(read, f"{requests} requests in the metrics")


def start_busy_gateway(tailgate: Tailgate, **top: Any) -> Gateway:
    """It has keys and a log. Route `chat` works, `rescued` falls back, and on `dead` nothing succeeds."""
    good = tailgate.sim(
        "--ttft", "2ms", "--itl", "1ms", "--output-tokens", 6, "--reasoning-tokens", 2, "--prefix-cache", 4096
    )
    broken = tailgate.sim("--error-rate", "100%", "--error-status", 503)
    routes = {
        "chat": {"targets": [{"upstream": "good", "price": {"in": 3, "out": 15}}], "healthy": "e2e.p99<=20.5s"},
        "rescued": {"targets": ["broken", "good"]},
        "dead": {"targets": ["broken"]},
    }
    upstreams = {"good": good.url, "broken": broken.url}
    config = {"listen": "127.0.0.1:0", "upstreams": upstreams, "routes": routes, "log": "log"}
    return start_gateway(tailgate, {**config, "keys_env": "KEYS", "read_key_env": "READ_KEY", **top}, KEYS)


def send_varied_traffic(running: Gateway, rounds: int) -> int:
    """To a busy gateway. Gives the number of requests."""
    messages = [{"role": "user", "content": "the same words again " * 20}]
    kinds: list[tuple[int, dict[str, object]]] = [
        (200, {"model": "chat"}),
        (200, {"model": "chat", "stream": True}),
        (200, {"model": "chat", "stream": True, "stream_options": {"include_usage": True}}),
        (200, {"model": "rescued", "stream": True}),
        (503, {"model": "dead", "stream": True}),
    ]
    for status, members in kinds * rounds:
        assert running.chat(CALLER, messages=messages, **members).status == status
    return len(kinds) * rounds


def recommender_section(tailgate: Tailgate) -> dict[str, object]:
    """Builds an index, and gives the `recommend` of a busy gateway. Its model is on the route `chat`."""
    (tailgate.cwd / "items.csv").write_text("item_id,title\n" + "".join(f"{n},Teapot {n}\n" for n in range(30)))
    tailgate("index", "--items", "items.csv", "--out", "shop.idx", expect=0)
    return {"index": "shop.idx", "route": "chat", "deadline": "20s", "cache": "off"}


def recommend(running: Gateway, **members: object) -> Any:
    reply = fetch(running.port, "/v1/recommend", members, CALLER)
    assert reply.status == 200, reply
    return reply.json


def start_monitor(tailgate: Tailgate, *urls: str, env: Mapping[str, str] | None = None) -> int:
    """It probes every second. Gives the port of its pages."""
    port = reserve_port()
    flags = [word for url in urls for word in ("--url", url)]
    process = tailgate.start(
        "monitor", *flags, "--model", "m", "--every", "1s", "--listen", f"127.0.0.1:{port}", env=env
    )
    wait_for(lambda: f"127.0.0.1:{port}" in process.stdout + process.stderr, "the monitor to listen")
    return port
