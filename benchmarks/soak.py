"""Sends many requests through a gateway among faults, and checks that none is lost and that nothing grows.

Everything runs on loopback and is simulated. docs/reliability.md describes the rounds and the checks.
"""

import argparse
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from statistics import median

LARGEST_ROUND = 100_000
FEWEST_ROUNDS = 10
CONCURRENCY = 64
ROUND_LIMIT_S = 600
DISTURB_EVERY_S = 0.5
MEMORY_SLACK_MB = 4
# Idle connections to the upstreams come and go.
DESCRIPTOR_SLACK = 2 * CONCURRENCY

FAULTS = "--error-rate 2% --rate-limit-rate 0.1% --retry-after 1ms --stream-error-rate 1% --cut-rate 1%"
TIMING = "--ttft 0 --itl 0 --stall-rate 0.3% --stall 400ms"
# The first stalls before its first token, the second after it.
UPSTREAMS = {"a": f"{TIMING} {FAULTS}", "b": f"{TIMING} {FAULTS} --stall-after 2"}
# Each sends a share of a round. The last gives up on stalled calls sooner than the gateway does.
CALLERS = ["--model hedged", "--model plain --no-stream", "--model plain", "--model plain --timeout 100ms"]
RECORD = re.compile(rb'^\{"id":(\d+),.*?"outcome":"(\w+)".*?"status":(\w+).*?"trace_id":"(\w+)"', re.MULTILINE)


class SoakError(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise SoakError(complaint)


class Program:
    def __init__(self, stack: ExitStack, output: Path, words: list[str], env: dict[str, str] | None = None) -> None:
        self.output = output
        with output.open("wb") as file:
            self.child = subprocess.Popen(words, cwd=output.parent, env=env or {}, stdout=file, stderr=file)
        stack.callback(self.kill)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def await_port(self) -> int:
        for _ in range(3000):
            if address := re.search(r"127\.0\.0\.1:(\d+)/v1", self.output.read_text()):
                return int(address[1])
            require(self.child.poll() is None, f"a server did not start:\n{self.output.read_text()}")
            time.sleep(0.01)
        raise SoakError(f"{self.output.name} does not listen")


class Log:
    """Follows the gateway's log across its segments."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.offsets: dict[Path, int] = {}

    def new_records(self) -> Iterator[tuple[bytes, bytes, bytes, bytes]]:
        for path in self.folder.glob("requests*.jsonl"):
            with path.open("rb") as file:
                file.seek(self.offsets.setdefault(path, 0))
                lines = file.read().rpartition(b"\n")[0]
            if lines:
                self.offsets[path] += len(lines) + 1
                yield from parse_records(lines)


def parse_records(lines: bytes) -> list[tuple[bytes, bytes, bytes, bytes]]:
    records = RECORD.findall(lines)
    require(len(records) == lines.rstrip().count(b"\n") + 1, "a line is not a whole record")
    return records


def total(page: str, series: str) -> int:
    return round(sum(float(value) for value in re.findall(rf"^tailgate_{series}.* (\S+)$", page, re.MULTILINE)))


@dataclass(frozen=True)
class Footprint:
    resident_mb: float
    descriptors: int


class Soak:
    def __init__(self, binary: Path, folder: Path, stack: ExitStack) -> None:
        self.binary, self.folder, self.stack = str(binary), folder, stack
        self.events: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.ids = bytearray()
        self.log = Log(folder / "log")
        self.upstreams = {name: self.start_upstream(name, 0) for name in UPSTREAMS}
        self.ports = {name: upstream.await_port() for name, upstream in self.upstreams.items()}
        self.write_configuration()
        # Bound but not listening: a collector that is down, on a port that nothing else can take.
        collector = stack.enter_context(socket.socket())
        collector.bind(("127.0.0.1", 0))
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.getsockname()[1]}"}
        self.gateway = Program(stack, folder / "gateway.txt", [self.binary, "serve", "--config", "gateway.yaml"], env)
        self.url = f"http://127.0.0.1:{self.gateway.await_port()}"

    def start_upstream(self, name: str, port: int) -> Program:
        flags = f"sim --port {port} --seed {self.events['restarts']} {UPSTREAMS[name]}"
        return Program(self.stack, self.folder / f"{name}.txt", [self.binary, *flags.split()])

    def write_configuration(self) -> None:
        route = {"targets": sorted(UPSTREAMS, reverse=self.events["reloads"] % 2 == 1), "deadline": "1s"}
        config = {
            "listen": "127.0.0.1:0",
            "threads": 2,
            "upstreams": {name: f"http://127.0.0.1:{port}/v1" for name, port in self.ports.items()},
            "routes": {"plain": {**route, "stall": "200ms"}, "hedged": {**route, "hedge": "5%"}},
            "log": {"path": "log", "segment": "32MiB", "keep": "256MiB"},
            "spans": "spans.jsonl",
            "alerts": {"window": "10s"},  # Its memory grows until the window is full.
        }
        (self.folder / "next.yaml").write_text(json.dumps(config))
        (self.folder / "next.yaml").replace(self.folder / "gateway.yaml")

    def fetch(self, path: str) -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path, timeout=60) as reply:
            return str(reply.read().decode())

    def disturb(self) -> None:
        self.fetch("/status")
        self.events["reloads"] += 1
        self.write_configuration()
        self.gateway.child.send_signal(signal.SIGHUP)
        if self.events["reloads"] % 4 == 0:
            self.events["restarts"] += 1
            name = sorted(UPSTREAMS)[self.events["restarts"] % 2]
            self.upstreams[name].kill()
            self.upstreams[name] = self.start_upstream(name, self.ports[name])
            self.upstreams[name].await_port()

    def send(self, requests: int) -> dict[bytes, tuple[bytes, bytes]]:
        """Gives the outcome and the status that the callers saw, by trace."""
        common = f"bench --url {self.url}/v1 --warmup 0 --input-tokens 20 --output-tokens 4"
        with ExitStack() as stack:
            callers = []
            for i, flags in enumerate(CALLERS):
                load = f"--requests {len(range(i, requests, len(CALLERS)))} --concurrency {CONCURRENCY // len(CALLERS)}"
                words = f"{common} {flags} {load} --out run{i}".split()
                callers.append(Program(stack, self.folder / f"caller{i}.txt", [self.binary, *words]))
            deadline = time.monotonic() + ROUND_LIMIT_S
            while any(caller.child.poll() is None for caller in callers):
                require(time.monotonic() < deadline, f"a round took over {ROUND_LIMIT_S} s")
                time.sleep(DISTURB_EVERY_S)
                self.disturb()
        seen: dict[bytes, tuple[bytes, bytes]] = {}
        for i, caller in enumerate(callers):
            require(caller.child.returncode == 0, f"a caller failed:\n{caller.output.read_text()}")
            for path in (self.folder / f"run{i}").glob("requests*.jsonl"):
                seen |= {trace: (outcome, status) for _, outcome, status, trace in parse_records(path.read_bytes())}
            rmtree(self.folder / f"run{i}")
        require(len(seen) == requests, f"the callers recorded {len(seen)} of {requests} requests")
        return seen

    def await_quiet(self) -> str:
        for _ in range(600):
            time.sleep(0.1)
            page = self.fetch("/metrics")
            logged = total(page, 'telemetry_(?:sent|dropped)_total{signal="log"')
            if logged == total(page, "requests_total") and not total(page, "(?:requests|attempts)_in_flight"):
                return page
        raise SoakError("requests are still in flight, or not in the log, a minute after their callers have gone")

    def account(self, seen: dict[bytes, tuple[bytes, bytes]]) -> None:
        page = self.await_quiet()
        self.ids += bytes(len(seen))
        for number, outcome, status, trace in self.log.new_records():
            require(trace in seen, f"the log has trace {trace!r} twice, or no caller sent it")
            require(not self.ids[int(number)], f"the log has id {int(number)} twice")
            self.ids[int(number)] = 1
            self.outcomes[outcome.decode()] += 1
            # A caller that gave up may have missed any ending.
            saw, saw_status = seen.pop(trace)
            agrees = (saw == b"ok") == (outcome == b"ok") and saw_status == status
            require(agrees or saw == b"timeout", f"{trace!r} was {saw!r} {saw_status!r}, logged {outcome!r} {status!r}")
        # A caller may give up before its request has left.
        missing = [trace for trace, ending in seen.items() if ending != (b"timeout", b"null")]
        require(not missing, f"{len(missing)} requests are not in the log, such as {missing[:3]}")
        self.events["given up unread"] += len(seen)
        require(self.ids.count(1) == self.ids.rfind(1) + 1, "the log's ids have a gap")
        for name in ("ok", "timeout", "error", "cancelled"):
            counted = total(page, f'requests_total{{.*outcome="{name}"')
            require(counted == self.outcomes[name], f"{name}: {counted} in /metrics, {self.outcomes[name]} in the log")
        self.events["dropped spans"] = total(page, 'telemetry_dropped_total{signal="spans"')

    def footprint(self) -> Footprint:
        process = Path("/proc", str(self.gateway.child.pid))
        resident_kb = int((process / "status").read_text().partition("VmRSS:")[2].split()[0])
        return Footprint(resident_kb / 1024, len(list((process / "fd").iterdir())))

    def finish(self) -> None:
        self.gateway.child.terminate()
        require(
            self.gateway.child.wait(60) == 0, f"the gateway ended badly:\n{self.gateway.output.read_text()[-2000:]}"
        )
        require("keeping the" not in self.gateway.output.read_text(), "a reload was refused")
        require(not list(self.log.new_records()), "the log got further records at the end")
        for name in ("ok", "timeout", "error", "cancelled"):
            require(self.outcomes[name], f"no request ended as {name}: send more")


def check_flat(footprints: list[Footprint]) -> None:
    """The first fifth fills the queues. The last fifth is held against the second."""
    fifth = len(footprints) // 5
    early, late = footprints[fifth : 2 * fifth], footprints[-fifth:]
    grown_mb = median(each.resident_mb for each in late) - median(each.resident_mb for each in early)
    opened = min(each.descriptors for each in late) - max(each.descriptors for each in early)
    print(f"From the second fifth to the last: {grown_mb:+.1f} MB, {opened:+d} descriptors")
    require(grown_mb <= MEMORY_SLACK_MB, "the gateway's memory grew")
    require(opened <= DESCRIPTOR_SLACK, "the gateway's descriptors grew")


def run(binary: Path, requests: int) -> None:
    rounds = max(FEWEST_ROUNDS, -(-requests // LARGEST_ROUND))
    began, footprints = time.monotonic(), []
    with tempfile.TemporaryDirectory(prefix="tailgate-soak-") as folder, ExitStack() as stack:
        soak = Soak(binary, Path(folder), stack)
        for number in range(rounds):
            soak.account(soak.send(len(range(number, requests, rounds))))
            footprints.append(now := soak.footprint())
            progress = f"{time.monotonic() - began:5.0f} s {len(soak.ids):>11,} requests"
            print(f"{progress} {now.resident_mb:6.1f} MB {now.descriptors:4} descriptors", flush=True)
        soak.finish()
    print("Simulated:", ", ".join(f"{count:,} {name}" for name, count in (soak.outcomes + soak.events).items()))
    check_flat(footprints)
    print("Every request is accounted for once, and memory and descriptors are flat.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/tailgate"))
    parser.add_argument("--requests", type=int, default=10_000_000)
    options = parser.parse_args()
    if options.requests < 10_000:
        parser.error("--requests must be 10000 or more, so that every kind of fault occurs")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    try:
        run(options.binary.resolve(), options.requests)
    except SoakError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
