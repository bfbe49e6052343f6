"""Starts the servers that a benchmark needs, reads what they have used, and ends them."""

import os
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from accuracy import BenchmarkError

START_DEADLINE_S = 120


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
def running(
    command: list[str], variables: Mapping[str, str] | None = None, output: int = subprocess.PIPE
) -> Iterator[subprocess.Popen[str]]:
    # A proxy variable would send the gateway's calls elsewhere.
    environment = {"PATH": os.environ.get("PATH", os.defpath), "PROVIDER_KEY": "sk-" + secrets.token_hex(24)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=output, text=True, env={**environment, **(variables or {})}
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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(command: list[str], port: int, variables: Mapping[str, str] | None = None) -> Iterator[Server]:
    """A server that was told its port."""
    with running(command, variables, subprocess.DEVNULL) as process:
        deadline_s = time.monotonic() + START_DEADLINE_S
        while not is_open(port):
            if process.poll() is not None or time.monotonic() > deadline_s:
                raise BenchmarkError(f"{' '.join(command)} did not start")
            time.sleep(0.01)
        yield Server(process, port)
