"""Turns the figures of several trials into a Markdown table, and puts it into a page."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from accuracy import BenchmarkError

END = "<!-- end -->"
HEADINGS = ["Load", "Figure", "Median", "Range", "Goal", "Verdict"]


@dataclass(frozen=True)
class Figure:
    load: str
    name: str
    value: float
    unit: str
    goal: float | None = None  # an upper bound
    floor: float | None = None  # a goal that is a lower bound


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def row(repeats: Sequence[Figure]) -> list[str]:
    figure = repeats[0]
    values = [repeat.value for repeat in repeats]
    median = statistics.median(values)
    spread = f"{three_digits(min(values))} to {three_digits(max(values))}" if len(values) > 1 else ""
    cells = [figure.load, figure.name, three_digits(median) + figure.unit, spread]
    if figure.floor is not None:
        return [*cells, f"≥ {figure.floor:g}{figure.unit}", "met" if median >= figure.floor else "missed"]
    if figure.goal is None:
        return [*cells, "", ""]
    return [*cells, f"≤ {figure.goal:g}{figure.unit}", "met" if median <= figure.goal else "missed"]


def render(trials: Sequence[Sequence[Figure]]) -> str:
    """Every trial has the same figures in the same order."""
    rows = [HEADINGS, *map(row, zip(*trials, strict=True))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in rows)


def replace_in(page: str, results: str, begin: str) -> str:
    before, _, rest = page.partition(begin)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchmarkError(f"the page needs the lines {begin} and {END}")
    return f"{before}{begin}\n{results}\n{END}{after}"
