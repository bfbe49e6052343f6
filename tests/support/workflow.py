"""Runs the shell steps of a GitHub Actions job the way a runner does."""

import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .process import TIME_LIMIT_S, Process, Result
from .tailgate import clean_environment


class Runner:
    def __init__(self, workflow: Mapping[str, Any], folder: Path, **variables: object) -> None:
        """`variables` win over the workflow's own."""
        (job,) = workflow["jobs"].values()
        self.steps = {step["name"]: step["run"] for step in job["steps"] if "run" in step}
        self.folder = folder
        own = {"RUNNER_TEMP": folder, "GITHUB_SHA": "0" * 40}
        own |= {name: folder / name for name in ("GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
        merged = {**clean_environment(folder), **own, **workflow["env"], **variables}
        self._environment = {name: str(value) for name, value in merged.items()}
        self._started: list[Process] = []

    def run(self, step: str, timeout_s: float = TIME_LIMIT_S) -> Result:
        shell = ["bash", "-e", "-c", self.steps[step]]
        self._started.append(Process(shell, cwd=self.folder, env=self._environment, start_new_session=True))
        return self._started[-1].wait(timeout_s)

    def close(self) -> None:
        """Also ends what a step left in the background."""
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.close()
