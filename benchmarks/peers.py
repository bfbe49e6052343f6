"""Tailgate beside the LLM load testers and LiteLLM, which come from PyPI and take minutes where it takes seconds."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from subprocess import CalledProcessError

import gateway_cost
import peer_testers
import scenarios
from peer_testers import Result, Tester
from rig import Rig, in_turn
from table import Figure

TTFT_RATIO_GOAL = 50


@dataclass(frozen=True)
class Peers:
    testers: list[Tester]
    litellm: peer_testers.Package | None

    def versions(self) -> list[str]:
        packages = [tester.package for tester in self.testers] + ([self.litellm] if self.litellm else [])
        return list(dict.fromkeys(f"{package.name} {package.version}" for package in packages))


def installed() -> Peers:
    try:
        litellm = peer_testers.install_package("litellm")
    except (OSError, CalledProcessError) as error:
        litellm = None
        print(f"LiteLLM is left out: {error}", file=sys.stderr)
    return Peers(peer_testers.installed(), litellm)


def tailgate(rig: Rig, streams: int) -> Result:
    run = rig.run_tailgate(["--concurrency", str(streams)], streams)
    return Result.of(run.served, scenarios.ttft_error_ms(run.calls()), run.cpu_per_event_us(), run.peak_bytes)


def beside_testers(testers: list[Tester], rig: Rig, streams: int, trial: int) -> list[Figure]:
    runs = [partial(tailgate, rig, streams), *(partial(peer_testers.measure, one, rig, streams) for one in testers)]
    ours, *theirs = in_turn(trial, runs)
    load = f"{streams:,} streams"

    def rows(name: str, unit: str, value_of: Callable[[Result], float]) -> list[Figure]:
        names = [name, *(f"{name}, {tester.name}" for tester in testers)]
        return [Figure(load, each, value_of(result), unit) for each, result in zip(names, [ours, *theirs], strict=True)]

    best_ms = min(result.ttft_error_ms for result in theirs)
    return [
        *rows("TTFT error", " ms", lambda result: result.ttft_error_ms),
        Figure(load, "The best of them over Tailgate", best_ms / ours.ttft_error_ms, "×", floor=TTFT_RATIO_GOAL),
        *rows("Requests arrive within", " ms", lambda result: result.arrivals_within_ms),
        *rows("CPU per event", " µs", lambda result: result.cpu_per_event_us),
        *rows("Peak memory", " MB", lambda result: result.peak_bytes / 1e6),
    ]


def figures(peers: Peers, rig: Rig, trial: int) -> list[Figure]:
    found = []
    for streams in scenarios.TTFT_ERROR_GOALS_MS if peers.testers else ():
        found += beside_testers(peers.testers, rig, streams, trial)
    if peers.litellm:
        found += gateway_cost.beside_litellm(rig, str(peers.litellm.program), trial)
    return found
