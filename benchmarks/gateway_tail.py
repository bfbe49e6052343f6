"""What hedging does to the tail: two simulated upstreams that stall, called directly and through the gateway."""

import json
import tempfile
from pathlib import Path
from typing import Any

from accuracy import BenchmarkError
from rig import Rig, pinned, run_to_end
from servers import Server, announcing
from table import Figure

LOAD = "5% stall 2 s (simulated)"
UPSTREAM = ("--ttft", "50ms", "--output-tokens", 1, "--stall-rate", "5%", "--stall", "2s")
REQUESTS = 1000
RATE = 250
P99_GOAL_MS = 150
EXTRA_CALLS_GOAL_PERCENT = 10


def url_of(server: Server) -> str:
    return f"http://127.0.0.1:{server.port}/v1"


def p99_ms(rig: Rig, url: str, out: Path) -> float:
    load = ("--rate", RATE, "--requests", REQUESTS, "--warmup", 0, "--output-tokens", 1, "--threads", 1)
    bench = (rig.program("tailgate"), "bench", "--url", url, "--model", "sim", *load, "--out", out)
    run_to_end(pinned(rig.server_core, *bench), "tailgate")
    summary: dict[str, Any] = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    if summary["requests"]["ok"] != REQUESTS:
        raise BenchmarkError(f"only {summary['requests']['ok']} of {REQUESTS} requests to {url} succeeded")
    return float(summary["metrics"]["e2e_ms"]["p99"])


def extra_calls_percent(log: Path) -> float:
    lines = (log / "requests.jsonl").read_text(encoding="utf-8").splitlines()
    if len(lines) < REQUESTS:
        raise BenchmarkError(f"the gateway logged {len(lines)} of {REQUESTS} requests")
    return 100 * (sum(len(json.loads(line)["attempts"]) for line in lines) / len(lines) - 1)


def hedging(rig: Rig, seed: int) -> list[Figure]:
    """The gateway starts cold, and no request is left out as warm-up."""
    tailgate = rig.program("tailgate")
    sim = pinned(rig.server_core, tailgate, "sim", "--port", 0, *UPSTREAM, "--seed")
    with (
        tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as name,
        announcing([*sim, str(2 * seed)]) as first,
        announcing([*sim, str(2 * seed + 1)]) as second,
    ):
        folder = Path(name)
        direct = p99_ms(rig, url_of(first), folder / "direct")
        upstreams = ("--upstream", url_of(first), "--upstream", url_of(second))
        flags = ("--listen", 0, *upstreams, "--hedge", "10%", "--log", folder / "log")
        with announcing(pinned(rig.client_core, tailgate, "serve", *flags)) as gateway:
            hedged = p99_ms(rig, url_of(gateway), folder / "hedged")
            gateway.process.terminate()  # It writes the rest of its log as it ends.
            gateway.process.wait()
        extra = extra_calls_percent(folder / "log")
    return [
        Figure(LOAD, "e2e p99, direct", direct, " ms"),
        Figure(LOAD, "e2e p99, through the gateway", hedged, " ms", P99_GOAL_MS),
        Figure(LOAD, "extra calls", extra, "%", EXTRA_CALLS_GOAL_PERCENT),
    ]
