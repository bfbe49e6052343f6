"""The machine that the figures belong to."""

import os
import platform
import re
import resource
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from accuracy import BenchmarkError

OPEN_FILES_NEEDED = 13000  # For 10,000 streams, and for the gateway's default cap on requests in flight.


def separate_cores() -> tuple[int, int]:
    """Two of our CPUs, if possible not threads of one core."""
    first, *others = sorted(os.sched_getaffinity(0), reverse=True)
    if not others:
        raise BenchmarkError("the client and the server need a core each, and only one is available")

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.read_text() if path.exists() else str(cpu)

    return next((cpu for cpu in others if siblings(cpu) != siblings(first)), others[0]), first


def raise_open_file_limit() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < OPEN_FILES_NEEDED:
        raise BenchmarkError(f"the open-file limit is {most}; raise `ulimit -Hn` to {OPEN_FILES_NEEDED}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def busy_share(cores: tuple[int, int]) -> float:
    """How busy the cores are over the next half second, in which the benchmark itself rests."""

    def idle_s() -> float:
        lines = {name: ticks for name, *ticks in map(str.split, Path("/proc/stat").read_text().splitlines())}
        return sum(int(ticks) for core in cores for ticks in lines[f"cpu{core}"][3:5]) / os.sysconf("SC_CLK_TCK")

    started_s, idle_before_s = time.monotonic(), idle_s()
    time.sleep(0.5)
    return max(0, 1 - (idle_s() - idle_before_s) / (time.monotonic() - started_s) / len(cores))


def system_program(name: str) -> str:
    program = shutil.which(name) or shutil.which(f"/usr/sbin/{name}")
    if not program:
        raise BenchmarkError(f"{name} is not installed; `make benchmark` installs it")
    return program


def version_of(name: str) -> str:
    """Of a system program, by its `-v`, for which some use the error stream and an exit code of 1."""
    said = subprocess.run([system_program(name), "-v"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    version = re.search(r"\d+\.\d+\.\d+", said.stdout.decode())
    return f"{name} {version[0] if version else 'of an unknown version'}"


def first_line_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0]


def describe(tailgate: str, peers: Sequence[str] = ()) -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpu_info, re.MULTILINE)
    hardware = f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()}"
    hardware += ", virtual)" if " hypervisor" in cpu_info else ")"
    system = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release().split('-')[0]}"
    compiler = first_line_of(os.environ.get("CC", "cc"), "--version")
    libuv = first_line_of("pkg-config", "--modversion", "libuv")
    programs = [first_line_of(tailgate, "--version"), compiler, f"libuv {libuv}", *peers]
    return f"{hardware}, {system}.\n{', '.join(programs)}."
