"""Measures Tailgate's accuracy and cost against its goals. docs/performance.md gives the method."""

import argparse
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import gateway_cost
import gateway_tail
import machine
import recommend_deadline
import scenarios
import table
from accuracy import BenchmarkError
from rig import Rig

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"


@dataclass(frozen=True)
class Effort:
    trials: int
    waves: int  # requests on each stream
    open_loop_s: int


FULL = Effort(trials=5, waves=3, open_loop_s=5)
QUICK = Effort(trials=1, waves=1, open_loop_s=3)


def measure(build: Path, effort: Effort) -> str:
    machine.raise_open_file_limit()
    cores = machine.separate_cores()
    rig = Rig(build, *cores)
    setting = machine.describe(rig.program("tailgate"))
    trials, busy_shares = [], []
    for number in range(1, effort.trials + 1):
        print(f"trial {number} of {effort.trials}", file=sys.stderr)
        busy_shares.append(machine.busy_share(cores))
        figures = []
        for streams in scenarios.TTFT_ERROR_GOALS_MS:
            figures += scenarios.closed_loop(rig, streams, effort.waves, bare_reader_first=number % 2 == 0)
        figures += scenarios.open_loop(rig, effort.open_loop_s)
        figures += gateway_tail.hedging(rig, seed=number)
        figures += recommend_deadline.figures(rig, seed=number)
        trials.append(figures + gateway_cost.figures(rig, effort.waves, nginx_first=number % 2 == 0))
    return (
        f"{table.render(trials)}\n\n{setting}\n"
        f"Trials: {effort.trials}. Before each, other work took {statistics.fmean(busy_shares):.0%} of the two cores."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release", help="the CMake build folder")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one short trial, in about 50 s")
    mode.add_argument("--write", action="store_true", help="rewrite the table in docs/performance.md")
    options = parser.parse_args()
    try:
        results = measure(options.build, QUICK if options.quick else FULL)
        print(results)
        if options.write:
            PAGE.write_text(table.replace_in(PAGE.read_text(encoding="utf-8"), results), encoding="utf-8")
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
