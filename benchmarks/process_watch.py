"""Follows the CPU time and the memory of a client that is several processes."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from accuracy import BenchmarkError

TICK_S = 0.01
TICKS_PER_SEARCH = 10
TICKS_PER_WEIGHING = 50  # Reading a process's PSS walks its pages, which can hold it up.


@dataclass
class Usage:
    cpu_readings: list[tuple[int, int]] = field(default_factory=list)  # Unix time and CPU time so far, in ns
    peak_bytes: int = 0

    def cpu_within_ns(self, start_at_ns: int, end_at_ns: int) -> int:
        """Only from readings inside the span, so it errs low."""
        inside = [cpu_ns for at_ns, cpu_ns in self.cpu_readings if start_at_ns <= at_ns <= end_at_ns]
        if len(inside) < 2:
            raise BenchmarkError("the run was too short to read its CPU time")
        return inside[-1] - inside[0]


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return found


def descendants(pid: int) -> list[int]:
    return [member for child in children(pid) for member in (child, *descendants(child))]


def client_processes() -> list[int]:
    """What runs under the meter, which is the one child of ours that leads a session."""
    for child in children(os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(child) == child:
                return descendants(child)
    return []


def process_cpu_ns(pid: int) -> int:
    # The id that clock_getcpuclockid gives on Linux, which Python lacks. Unlike schedstat it covers all threads.
    return time.clock_gettime_ns(~pid << 3 | 2)


def proportional_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024
    return 0


def follow(usage: Usage, core: int, ended: threading.Event) -> None:
    os.sched_setaffinity(0, {core})  # This thread only.
    cpu_ns: dict[int, int] = {}  # A process that has ended keeps its last reading.
    pids: list[int] = []
    for tick in itertools.count():
        if not pids or tick % TICKS_PER_SEARCH == 0:
            pids = client_processes()
        for pid in pids:
            with contextlib.suppress(OSError):
                cpu_ns[pid] = process_cpu_ns(pid)
        usage.cpu_readings.append((time.time_ns(), sum(cpu_ns.values())))
        if tick % TICKS_PER_WEIGHING == 0:
            usage.peak_bytes = max(usage.peak_bytes, sum(map(proportional_bytes, pids)))
        if ended.wait(TICK_S):
            return


@contextlib.contextmanager
def watching(core: int) -> Iterator[Usage]:
    """Watches, from the given core, the client that Rig.run starts meanwhile."""
    usage, ended = Usage(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        follower = pool.submit(follow, usage, core, ended)
        try:
            yield usage
        finally:
            ended.set()
        follower.result()
