"""The figures by which runs are compared. A run with unfinished flows has none, and loses."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, mean

from rocekit_sim.report.summary import Summary

Figure = Callable[[Summary], float]

UNFINISHED = "unfinished"


def mean_fct(run: Summary) -> float:
    return float(run["fct_us"]["mean"])


def longest_fct(run: Summary) -> float:
    return float(run["fct_us"]["max"])


FIGURES: dict[str, tuple[str, Figure]] = {
    "mean_fct": ("Mean FCT", mean_fct),
    "p99_fct": ("p99 FCT", lambda run: float(run["fct_us"]["p99"])),
    "mean_slowdown": ("Mean slowdown", lambda run: float(run["slowdown"]["mean"])),
}
"""Those of a loss recovery, by their key: the heading and the figure."""


def all_finished(runs: Iterable[Summary]) -> bool:
    return not any(run["unfinished"] for run in runs)


def cost(runs: Sequence[Summary], figures: Sequence[Figure]) -> float:
    """By which settings are ranked. In a geometric mean, a percent counts alike in every cell and figure."""
    if not all_finished(runs):
        return math.inf
    return geometric_mean(figure(run) for run in runs for figure in figures)


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The mean of the seeds, and their range."""
    each = list(values)
    if len(each) == 1:
        return f"{each[0]:.{digits}f}"
    return f"{mean(each):.{digits}f} ({min(each):.{digits}f} to {max(each):.{digits}f})"


def shown(runs: Sequence[Summary], figure: Figure, digits: int = 1) -> str:
    return spread(map(figure, runs), digits) if all_finished(runs) else UNFINISHED


def steady(runs: Sequence[Summary], name: str, scale: float = 1) -> list[float]:
    """A run that broke down has no steady state. With 0 for its utilisation and fairness, it misses."""
    return [run["steady"][name] * scale if "steady" in run else 0.0 for run in runs]
