"""What metrics, alerts, the log and spans add to the gateway's CPU time."""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from accuracy import BenchmarkError
from gateway_cost import Load, cost_of, long_streams, whole_replies
from proxies import Proxy, gateway
from rig import Rig
from servers import Server
from table import Figure

WATCHING_GOAL_PERCENT = 10


def await_delivery(kind: str, count: int, server: Server) -> None:
    """What is dropped or still queued has cost nothing yet."""
    deadline_s = time.monotonic() + 10
    while time.monotonic() < deadline_s:
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=10)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        if re.search(rf'^tailgate_telemetry_sent_total{{\w+="{kind}"}} {count}$', page, re.MULTILINE):
            return
        time.sleep(0.1)
    raise BenchmarkError(f"the gateway did not deliver {count} of the kind {kind}")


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


def side_by_side(rig: Rig, load: Load, plain: Proxy, richer: Proxy, kind: str, count: int) -> tuple[float, float]:
    """The CPU of two gateways that share their core at the same time. One after the other, the machine's changes of
    pace would be larger than their difference."""
    delivered = partial(await_delivery, kind, count)
    with ThreadPoolExecutor(2) as pool:
        costs = pool.submit(cost_of, plain, rig, load), pool.submit(cost_of, richer, rig, load, delivered)
    return costs[0].result().cpu_us, costs[1].result().cpu_us


def watching(rig: Rig, load: Load) -> list[Figure]:
    """The share of the gateway's CPU that goes when metrics, alerts and the log are turned off."""
    bare, watched = partial(gateway, metrics=False), partial(gateway, log="log")
    bare_us, watched_us = side_by_side(rig, load, bare, watched, "log", load.requests)
    added_us = watched_us - bare_us
    return [
        Figure(load.title, "Metrics, alerts and log per request", added_us / load.requests, " µs"),
        Figure(
            load.title, "Metrics, alerts and log, CPU share", 100 * added_us / watched_us, "%", WATCHING_GOAL_PERCENT
        ),
    ]


def span_cost(rig: Rig, load: Load) -> Figure:
    spans = 2 * load.requests  # the request's and its attempt's
    with collector() as variables:
        usual_us, traced_us = side_by_side(rig, load, gateway, partial(gateway, variables=variables), "spans", spans)
    return Figure(load.title, "CPU per span, sent as protobuf", (traced_us - usual_us) / spans, " µs")


def figures(rig: Rig, waves: int) -> list[Figure]:
    whole = whole_replies(waves)
    return [*watching(rig, whole), span_cost(rig, whole), *watching(rig, long_streams(500, waves))]
