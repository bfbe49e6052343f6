"""Sharded runs: started for real, or written by hand."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .files import read_records
from .process import Result
from .runs import FIRST_START_US, write_run
from .tailgate import Tailgate

PAST = 1_700_000_000  # A start that has passed, so that a test need not wait.


def soon(seconds: float = 2) -> str:
    return f"{time.time() + seconds:.3f}"


def run_shards(tailgate: Tailgate, count: int, *flags: object, out: str = "run", start: object = PAST) -> list[Result]:
    started = [
        tailgate.start("bench", *flags, "--shard", f"{index}/{count}", "--start-at", start, "--out", out)
        for index in range(count)
    ]
    results = [process.wait() for process in started]
    assert all(result.code == 0 for result in results), "\n".join(map(str, results))
    return results


def records_of_shards(parent: Path) -> list[dict[str, Any]]:
    """The measured ones, by id."""
    return sorted((each for shard in parent.glob("shard-*") for each in read_records(shard)), key=lambda r: r["id"])


def write_shard(
    folder: Path, index: int, count: int, records: Iterable[Mapping[str, Any]], late_ms: float = 0, **manifest: Any
) -> Path:
    """Its requests are every count-th of a plan of ten a second."""
    numbered = [{"id": index + place * count, **record} for place, record in enumerate(records)]
    place = {
        "shard": {"index": index, "count": count, "records": len(numbered)},
        "start": {"at_us": FIRST_START_US, "late_ms": late_ms},
        "config": {"rate": 10},
    }
    return write_run(folder, numbered, index / 10 + late_ms / 1000, count / 10, **{**place, **manifest})


def warnings_of(summary: Mapping[str, Any]) -> dict[str, str]:
    return {warning["code"]: warning["message"] for warning in summary["warnings"]}
