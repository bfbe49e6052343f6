"""Measures Tailgate's accuracy and cost against its goals. docs/performance.md gives the method."""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gateway_cost
import gateway_tail
import gateway_watching
import machine
import peers
import recommend_deadline
import scenarios
import table
import throughput
from accuracy import BenchmarkError
from rig import Rig
from table import Figure

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
PEER_TRIALS = 3


@dataclass(frozen=True)
class Effort:
    trials: int
    waves: int  # requests on each stream
    seconds: int  # of a load that runs by the clock


FULL = Effort(trials=5, waves=3, seconds=4)
QUICK = Effort(trials=1, waves=1, seconds=2)


@dataclass(frozen=True)
class Part:
    """One table of the page."""

    trials: int
    figures: Callable[[Rig, int], list[Figure]]  # of the trial with that number
    versions: list[str]


def testing(effort: Effort) -> Part:
    def figures(rig: Rig, trial: int) -> list[Figure]:
        found = []
        for streams in scenarios.TTFT_ERROR_GOALS_MS:
            found += scenarios.closed_loop(rig, streams, effort.waves, trial)
        found += scenarios.crowd(rig, trial) + scenarios.open_loop(rig, effort.seconds)
        return found + throughput.figures(rig, effort.seconds, trial)

    return Part(effort.trials, figures, [machine.version_of("wrk")])


def serving(effort: Effort) -> Part:
    def figures(rig: Rig, trial: int) -> list[Figure]:
        return [
            *gateway_cost.beside_nginx_and_haproxy(rig, effort.waves, trial),
            *gateway_watching.figures(rig, effort.waves),
            *gateway_tail.hedging(rig, seed=trial),
            *recommend_deadline.figures(rig, seed=trial),
        ]

    return Part(effort.trials, figures, [machine.version_of("nginx"), machine.version_of("haproxy")])


def python_peers(effort: Effort) -> Part:
    found = peers.installed()
    if not found.versions():
        raise BenchmarkError("none of the peers could be installed from PyPI")
    return Part(min(effort.trials, PEER_TRIALS), partial(peers.figures, found), found.versions())


PARTS = {"testing": testing, "serving": serving, "peers": python_peers}


def measure(build: Path, part: Part) -> str:
    machine.raise_open_file_limit()
    cores = machine.separate_cores()
    rig = Rig(build, *cores)
    setting = machine.describe(rig.program("tailgate"), part.versions)
    trials, busy_shares = [], []
    for number in range(1, part.trials + 1):
        print(f"trial {number} of {part.trials}", file=sys.stderr)
        busy_shares.append(machine.busy_share(cores))
        trials.append(part.figures(rig, number))
    return (
        f"{table.render(trials)}\n\n{setting}\n"
        f"Trials: {part.trials}. Before each, other work took {statistics.fmean(busy_shares):.0%} of the two cores."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release", help="the CMake build folder")
    parser.add_argument("--only", choices=PARTS, action="append", help="one of the tables; may be repeated")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one short trial, without the peers from PyPI")
    mode.add_argument("--write", action="store_true", help="rewrite the tables in docs/performance.md")
    options = parser.parse_args()
    try:
        for name in options.only or [name for name in PARTS if name != "peers" or not options.quick]:
            results = measure(options.build.resolve(), PARTS[name](QUICK if options.quick else FULL))
            print(results, end="\n\n", flush=True)
            if options.write:
                page = table.replace_in(PAGE.read_text(encoding="utf-8"), results, f"<!-- {name} -->")
                PAGE.write_text(page, encoding="utf-8")
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
