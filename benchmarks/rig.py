"""Runs one client against a fresh truth server, each pinned to its own core."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from accuracy import BenchmarkError, Call, Served, join

TTFT_MS = 50
GAP_MS = 20
CLIENT_DEADLINE_S = 120

# A client's command line, given the server's port and a scratch folder.
Command = Callable[[int, Path], list[str]]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    cpu_us: int
    peak_bytes: int
    served: list[Served]
    record_lines: list[str]

    def cpu_per_event_us(self) -> float:
        return self.cpu_us / sum(len(request.sent_at_ns) for request in self.served)

    def calls(self) -> list[Call]:
        return join(self.record_lines, self.served)


def pinned(core: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


def in_turn(trial: int, runs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Another goes first in each trial. The results are in the order given."""
    order = [(trial + step) % len(runs) for step in range(len(runs))]
    results = {place: runs[place]() for place in order}
    return [results[place] for place in range(len(runs))]


def run_to_end(command: list[str], name: str) -> str:
    """Gives its output."""
    # In its own process group, so that giving up on the meter also ends the client under it.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as client:
        try:
            output, errors = client.communicate(timeout=CLIENT_DEADLINE_S)
        except subprocess.TimeoutExpired:
            raise BenchmarkError(f"{name} did not finish in {CLIENT_DEADLINE_S} s") from None
        finally:
            if client.poll() is None:
                os.killpg(client.pid, signal.SIGKILL)
    if client.returncode != 0:
        raise BenchmarkError(f"{name} exited with code {client.returncode}:\n{errors.strip()}")
    return output


@dataclass(frozen=True)
class Rig:
    build: Path
    server_core: int
    client_core: int
    tokens: int = 100  # in each reply
    gap_ms: int = GAP_MS

    def program(self, name: str) -> str:
        path = self.build / name
        if not path.is_file():
            raise BenchmarkError(f"{path} is not built; run `make benchmark`")
        return str(path)

    def run_tailgate(self, load: list[str], requests: int) -> Run:
        def command(port: int, scratch: Path) -> list[str]:
            return [
                *(self.program("tailgate"), "bench", "--url", f"http://127.0.0.1:{port}/v1", "--model", "truth"),
                *("--input-tokens", "100", "--output-tokens", str(self.tokens), "--warmup", "0", "--threads", "1"),
                *("--requests", str(requests), "--out", str(scratch / "run"), *load),
            ]

        return self.run("tailgate", command, requests)

    def run_bare_reader(self, streams: int, requests: int) -> Run:
        def command(port: int, _scratch: Path) -> list[str]:
            return [self.program("benchmarks/bare_reader"), str(port), str(streams), str(requests)]

        return self.run("the bare reader", command, requests)

    def run(self, name: str, command: Command, requests: int) -> Run:
        serve = pinned(self.server_core, self.program("benchmarks/truth_server"), TTFT_MS, self.tokens, self.gap_ms)
        with (
            tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder,
            subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
        ):
            assert server.stdout
            port = server.stdout.readline()
            if not port:
                raise BenchmarkError("the truth server did not start")
            scratch = Path(folder)
            meter = [self.program("benchmarks/meter"), scratch / "usage"]
            run_to_end(pinned(self.client_core, *meter, *command(int(port), scratch)), name)
            served = [Served.parse(line) for line in server.communicate()[0].splitlines()]
            if len(served) != requests:
                raise BenchmarkError(f"the server finished {len(served)} replies for {name}, not {requests}")
            cpu_us, peak_kib = map(int, (scratch / "usage").read_text().split())
            records = [line for file in scratch.glob("run/requests*.jsonl") for line in file.read_text().splitlines()]
        return Run(cpu_us, peak_kib * 1024, served, records)
