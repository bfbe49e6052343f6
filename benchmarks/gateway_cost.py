"""What the gateway costs beside other proxies. Each has one core to itself; the client and the server share the other.

The gateway keeps its metrics and alerts as it does by default, and none writes a log.
"""

import dataclasses
import json
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import proxies
from accuracy import BenchmarkError, Served, check_all_were_open_at_once
from proxies import Proxy
from rig import Rig, in_turn, pinned, run_to_end
from servers import Server, announcing
from table import Figure

NGINX_RATIO_GOAL = 1.0
LITELLM_RATIO_GOAL = 50
MEMORY_STREAMS = 5000


@dataclass(frozen=True)
class Cost:
    cpu_us: float
    peak_bytes: int


@dataclass(frozen=True)
class Load:
    name: str
    streams: int
    requests: int
    tokens: int  # in each reply
    ttft_ms: int = 1
    gap_ms: int = 1
    streamed: bool = True
    input_tokens: int = 100
    warmup: int = 0  # requests

    @property
    def title(self) -> str:
        return f"Gateway, {self.name}"

    @property
    def events(self) -> int:
        return self.requests * (self.tokens if self.streamed else 1)

    @property
    def cpu_name(self) -> str:
        return "CPU per event" if self.events > self.requests else "CPU per request"

    def cpu_each_us(self, cost: Cost) -> float:
        return cost.cpu_us / self.events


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


def cost_of(proxy: Proxy, rig: Rig, load: Load, afterwards: Callable[[Server], None] | None = None) -> Cost:
    with (
        tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder,
        model_server(rig, load) as server,
        proxy(rig, server.port, load.streams, Path(folder)) as front,
    ):
        if load.warmup:
            send(rig, front.port, dataclasses.replace(load, requests=load.warmup), Path(folder, "warmup"))
        before_us = front.cpu_us()
        send(rig, front.port, load, Path(folder, "run"))
        if afterwards:
            afterwards(front)
        cost = Cost(front.cpu_us() - before_us, front.peak_bytes())
        if load.streams == MEMORY_STREAMS:
            check_all_were_open_at_once([Served.parse(line) for line in server.process.communicate()[0].splitlines()])
    return cost


def whole_replies(waves: int) -> Load:
    return Load("whole replies", streams=64, requests=10000 * waves, tokens=100, streamed=False)


def long_streams(streams: int, waves: int) -> Load:
    return Load(f"{streams} streams", streams, requests=streams * waves, tokens=100, ttft_ms=50, gap_ms=20)


def beside_nginx_and_haproxy(rig: Rig, waves: int, trial: int) -> list[Figure]:
    def compare(load: Load, name: str, unit: str, value_of: Callable[[Cost], float]) -> list[Figure]:
        runs = [partial(cost_of, proxy, rig, load) for proxy in (proxies.gateway, proxies.nginx, proxies.haproxy)]
        ours, nginx, haproxy = map(value_of, in_turn(trial, runs))
        return [
            Figure(load.title, name, ours, unit),
            Figure(load.title, f"{name}, nginx", nginx, unit),
            Figure(load.title, f"{name}, HAProxy", haproxy, unit),
            Figure(load.title, "Ratio to nginx", ours / nginx, "×", NGINX_RATIO_GOAL),
            Figure(load.title, "Ratio to HAProxy", ours / haproxy, "×"),
        ]

    def cpu(load: Load) -> list[Figure]:
        return compare(load, load.cpu_name, " µs", load.cpu_each_us)

    wordy = Load("2,000-token prompts", 64, 3000 * waves, tokens=100, streamed=False, input_tokens=2000)
    many = Load(f"{MEMORY_STREAMS:,} streams", MEMORY_STREAMS, MEMORY_STREAMS, tokens=8, ttft_ms=50, gap_ms=500)
    return [
        *cpu(whole_replies(waves)),
        *cpu(wordy),
        *cpu(Load("one-token streams", streams=64, requests=10000 * waves, tokens=1)),
        *cpu(long_streams(500, waves)),
        *compare(many, "Peak memory", " MB", lambda cost: cost.peak_bytes / 1e6),
    ]


def beside_litellm(rig: Rig, program: str, trial: int) -> list[Figure]:
    """On loads that are small enough for it, and after a warm-up, since it loads much of its code at the first call."""
    figures = []
    for usual in (dataclasses.replace(whole_replies(1), requests=1000), long_streams(100, 2)):
        load = dataclasses.replace(usual, warmup=usual.streams)
        runs = [partial(cost_of, proxy, rig, load) for proxy in (proxies.gateway, partial(proxies.litellm, program))]
        ours, theirs = in_turn(trial, runs)
        figures += [
            Figure(load.title, load.cpu_name, load.cpu_each_us(ours), " µs"),
            Figure(load.title, f"{load.cpu_name}, LiteLLM", load.cpu_each_us(theirs), " µs"),
            Figure(load.title, "LiteLLM over Tailgate", theirs.cpu_us / ours.cpu_us, "×", floor=LITELLM_RATIO_GOAL),
            Figure(load.title, "Peak memory", ours.peak_bytes / 1e6, " MB"),
            Figure(load.title, "Peak memory, LiteLLM", theirs.peak_bytes / 1e6, " MB"),
        ]
    return figures
