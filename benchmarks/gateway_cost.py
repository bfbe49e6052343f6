"""What the gateway costs beside nginx. Each proxy has one core to itself; the client and the server share the other.

Beside nginx, the gateway keeps its metrics and alerts as it does by default, and neither writes a log.
"""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from accuracy import BenchmarkError, Served
from rig import Rig, pinned, run_to_end
from table import Figure

CPU_RATIO_GOAL = 1.3
MEMORY_RATIO_GOAL = 1.0
MEMORY_STREAMS = 5000
WATCHING_GOAL_PERCENT = 10

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections {connections}; }}
http {{
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    access_log off;
    client_body_buffer_size 64k;
    keepalive_requests 1000000;
    upstream model {{
        server 127.0.0.1:{upstream};
        keepalive {streams};
        keepalive_requests 1000000;
    }}
    server {{
        listen 127.0.0.1:{port} backlog=65535;
        location / {{
            proxy_pass http://model;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
        }}
    }}
}}
"""


@dataclass(frozen=True)
class Load:
    streams: int
    requests: int
    tokens: int  # in each reply
    ttft_ms: int = 1
    gap_ms: int = 1
    streamed: bool = True
    input_tokens: int = 100


@dataclass(frozen=True)
class Cost:
    cpu_us: float
    peak_bytes: int


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    port: int

    def cpu_us(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e3

    def peak_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


@contextmanager
def running(command: list[str], variables: Mapping[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    # A proxy variable would send the gateway's calls elsewhere.
    environment = {"PATH": os.environ.get("PATH", os.defpath), "PROVIDER_KEY": "sk-" + secrets.token_hex(24)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={**environment, **(variables or {})}
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def announcing(command: list[str], variables: Mapping[str, str] | None = None) -> Iterator[Server]:
    """A server whose first line is its port, or holds its URL."""
    with running(command, variables) as process:
        assert process.stdout
        port = re.search(r"(?:^|:)(\d+)(?:$|/v1)", process.stdout.readline())
        if not port:
            raise BenchmarkError(f"{' '.join(command)} did not start")
        yield Server(process, int(port[1]))


def gateway(
    rig: Rig, upstream: int, _load: Load, scratch: Path, variables: Mapping[str, str] | None = None, **settings: object
) -> AbstractContextManager[Server]:
    """It renames the model and keeps a provider's key out of the replies, which nginx does not have to do."""
    config = {
        "listen": "127.0.0.1:0",
        "threads": 1,
        "upstreams": {"model": {"url": f"http://127.0.0.1:{upstream}/v1", "api_key_env": "PROVIDER_KEY"}},
        "routes": {"asked": {"targets": [{"upstream": "model", "model": "served"}], "deadline": "60s"}},
        **settings,
    }
    file = scratch / "gateway.yaml"
    file.write_text(json.dumps(config))
    return announcing(pinned(rig.client_core, rig.program("tailgate"), "serve", "--config", file), variables)


def nginx_program() -> str:
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not program:
        raise BenchmarkError("nginx is not installed; on Debian, install nginx-light")
    return program


@contextmanager
def nginx(rig: Rig, upstream: int, load: Load, scratch: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # With under a sixteenth of its connections free, nginx closes idle ones.
    values = {"port": port, "upstream": upstream, "streams": load.streams, "connections": load.streams * 22 // 10 + 64}
    (scratch / "nginx.conf").write_text(NGINX_CONFIG.format(**values))
    with running(pinned(rig.client_core, nginx_program(), "-p", scratch, "-c", "nginx.conf")) as process:
        deadline_s = time.monotonic() + 10
        while not (scratch / "nginx.pid").exists():  # It is written once the port is open.
            if process.poll() is not None or time.monotonic() > deadline_s:
                raise BenchmarkError("nginx did not start")
            time.sleep(0.01)
        yield Server(process, port)


Proxy = Callable[[Rig, int, Load, Path], AbstractContextManager[Server]]


def model_server(rig: Rig, load: Load) -> AbstractContextManager[Server]:
    command: list[object] = [rig.program("benchmarks/truth_server"), load.ttft_ms, load.tokens, load.gap_ms]
    if not load.streamed:
        command = [rig.program("tailgate"), "sim", "--port", 0, "--ttft", f"{load.ttft_ms}ms", "--itl", 0]
    return announcing(pinned(rig.server_core, *command))


def send(rig: Rig, port: int, load: Load, folder: Path) -> None:
    """Fails unless every reply came whole."""
    command = pinned(
        rig.server_core,
        *(rig.program("tailgate"), "bench", "--url", f"http://127.0.0.1:{port}/v1", "--model", "asked"),
        *("--input-tokens", load.input_tokens, "--output-tokens", max(load.tokens, 100), "--warmup", 0, "--threads", 1),
        *("--concurrency", load.streams, "--requests", load.requests, "--out", folder),
        *([] if load.streamed else ["--no-stream"]),
    )
    run_to_end(command, "tailgate bench")
    good = json.loads((folder / "summary.json").read_text())["requests"]["ok"]
    if good != load.requests:
        raise BenchmarkError(f"{good} of {load.requests} requests came through the proxy")


def check_all_were_open_at_once(server: Server) -> None:
    served = [Served.parse(line) for line in server.process.communicate()[0].splitlines()]
    if max(each.arrived_at_ns for each in served) > min(each.sent_at_ns[-1] for each in served):
        raise BenchmarkError("a stream ended before the last one began; the machine is too busy")


def await_delivery(port: int, kind: str, count: int) -> None:
    """What is dropped or still queued has cost nothing yet."""
    deadline_s = time.monotonic() + 10
    while time.monotonic() < deadline_s:
        with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        if re.search(rf'^tailgate_telemetry_sent_total{{\w+="{kind}"}} {count}$', page, re.MULTILINE):
            return
        time.sleep(0.1)
    raise BenchmarkError(f"the gateway did not deliver {count} of the kind {kind}")


def cost_of(proxy: Proxy, rig: Rig, load: Load, delivers: tuple[str, int] | None = None) -> Cost:
    with (
        tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder,
        model_server(rig, load) as server,
        proxy(rig, server.port, load, Path(folder)) as front,
    ):
        before_us = front.cpu_us()
        send(rig, front.port, load, Path(folder, "run"))
        if delivers:
            await_delivery(front.port, *delivers)
        cost = Cost(front.cpu_us() - before_us, front.peak_bytes())
        if load.streams == MEMORY_STREAMS:
            check_all_were_open_at_once(server)
    return cost


def beside(load: str, name: str, unit: str, values: list[float], goal: float) -> list[Figure]:
    ours, theirs = values
    return [
        Figure(load, name, ours, unit),
        Figure(load, f"{name}, nginx", theirs, unit),
        Figure(load, f"{name}, ratio", ours / theirs, "×", goal),
    ]


class Collector(BaseHTTPRequestHandler):
    """Takes spans and keeps none."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


@contextmanager
def collector() -> Iterator[dict[str, str]]:
    """Gives the variables that send every span there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "OTEL_BSP_MAX_QUEUE_SIZE": "100000",
                "OTEL_BSP_SCHEDULE_DELAY": "100",
            }
        finally:
            server.shutdown()


def side_by_side(rig: Rig, load: Load, plain: Proxy, richer: Proxy, delivers: tuple[str, int]) -> tuple[float, float]:
    """The CPU of two gateways that share their core at the same time. One after the other, the machine's changes of
    pace would be larger than their difference."""
    with ThreadPoolExecutor(2) as pool:
        costs = pool.submit(cost_of, plain, rig, load), pool.submit(cost_of, richer, rig, load, delivers)
    return costs[0].result().cpu_us, costs[1].result().cpu_us


def watching(title: str, rig: Rig, load: Load) -> list[Figure]:
    """The share of the gateway's CPU that goes when metrics, alerts and the log are turned off."""
    bare, watched = partial(gateway, metrics=False), partial(gateway, log="log")
    bare_us, watched_us = side_by_side(rig, load, bare, watched, ("log", load.requests))
    added_us = watched_us - bare_us
    return [
        Figure(title, "Metrics, alerts and log per request", added_us / load.requests, " µs"),
        Figure(title, "Metrics, alerts and log, CPU share", 100 * added_us / watched_us, "%", WATCHING_GOAL_PERCENT),
    ]


def span_cost(title: str, rig: Rig, load: Load) -> Figure:
    spans = 2 * load.requests  # the request's and its attempt's
    with collector() as variables:
        usual_us, traced_us = side_by_side(rig, load, gateway, partial(gateway, variables=variables), ("spans", spans))
    return Figure(title, "CPU per span, sent as protobuf", (traced_us - usual_us) / spans, " µs")


def figures(rig: Rig, waves: int, nginx_first: bool) -> list[Figure]:
    def costs(load: Load) -> list[Cost]:
        earlier = cost_of(nginx, rig, load) if nginx_first else None
        return [cost_of(gateway, rig, load), earlier or cost_of(nginx, rig, load)]

    def cpu(title: str, unit: str, load: Load, count: int) -> list[Figure]:
        return beside(title, f"CPU per {unit}", " µs", [cost.cpu_us / count for cost in costs(load)], CPU_RATIO_GOAL)

    whole = Load(streams=64, requests=10000 * waves, tokens=100, streamed=False)
    wordy = Load(streams=64, requests=3000 * waves, tokens=100, streamed=False, input_tokens=2000)
    short = Load(streams=64, requests=10000 * waves, tokens=1)
    long = Load(streams=500, requests=500 * waves, tokens=100, ttft_ms=50, gap_ms=20)
    many = Load(streams=MEMORY_STREAMS, requests=MEMORY_STREAMS, tokens=8, ttft_ms=50, gap_ms=500)
    peaks_mb = [cost.peak_bytes / 1e6 for cost in costs(many)]
    return [
        *cpu("Gateway, whole replies", "request", whole, whole.requests),
        *watching("Gateway, whole replies", rig, whole),
        span_cost("Gateway, whole replies", rig, whole),
        *cpu("Gateway, 2,000-token prompts", "request", wordy, wordy.requests),
        *cpu("Gateway, one-token streams", "request", short, short.requests),
        *cpu(f"Gateway, {long.streams} streams", "event", long, long.requests * long.tokens),
        *watching(f"Gateway, {long.streams} streams", rig, long),
        *beside(f"Gateway, {MEMORY_STREAMS:,} streams", "Peak memory", " MB", peaks_mb, MEMORY_RATIO_GOAL),
    ]
