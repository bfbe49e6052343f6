"""Runs the binary under test the way a user would."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .ports import reserve_port
from .process import TIME_LIMIT_S, Process, Result


def clean_environment(home: Path) -> dict[str, str]:
    """Built from nothing, so that no API key, proxy or colour setting of the developer's reaches a test."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "LANG": "C.UTF-8",
        # A sanitizer's own exit code is 1, which is also one of ours; an abort cannot be mistaken.
        "ASAN_OPTIONS": "abort_on_error=1",
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    }


@dataclass(frozen=True)
class Sim:
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"


class Tailgate:
    """`tailgate("bench", "--requests", 5)` runs to the end in `cwd`; `start` leaves it in the background."""

    def __init__(self, binary: Path, cwd: Path) -> None:
        self.binary = binary
        self.cwd = cwd
        self._started = ExitStack()

    def __call__(
        self,
        *args: object,
        expect: int | None = None,
        env: Mapping[str, str] | None = None,
        timeout_s: float = TIME_LIMIT_S,
        **popen: Any,
    ) -> Result:
        """`expect` asserts the exit code, and shows the output if it is another."""
        process = self.start(*args, env=env, **popen)
        result = process.wait(timeout_s)
        assert expect in (None, result.code), f"expected exit code {expect} from {process.command}\n{result}"
        return result

    def start(self, *args: object, env: Mapping[str, str] | None = None, **popen: Any) -> Process:
        """`env` adds to the clean environment."""
        environment = {**clean_environment(self.cwd), **(env or {})}
        process = Process([self.binary, *args], cwd=self.cwd, env=environment, **popen)
        self._started.callback(process.close)
        return process

    def sim(self, *args: object) -> Sim:
        """Starts the simulator on a port that stays the test's when it stops, and waits until it listens."""
        process = self.start("sim", "--port", reserve_port(), *args)
        return Sim(process, int(process.wait_for_output(r"http://127\.0\.0\.1:(\d+)/v1")[1]))

    def close(self) -> None:
        self._started.close()
