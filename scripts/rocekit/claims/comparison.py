"""One scheme against others, seed by seed, since a seed fixes the flows.

A run with unfinished flows loses: the percentage is then ``LOST`` if it is ours, and else ``WON``.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

from rocekit.claims.cells import Cell, Changes
from rocekit.claims.claim import Measurement, Table, Trials
from rocekit.claims.figures import UNFINISHED, Figure, all_finished, mean_fct, spread
from rocekit_sim.report.summary import Summary

WON, LOST = math.inf, -math.inf


def percent_under(ours: Summary, theirs: Summary, figure: Figure) -> float:
    if ours["unfinished"] or theirs["unfinished"]:
        return LOST if ours["unfinished"] else WON
    return 100 * (figure(theirs) - figure(ours)) / (figure(theirs) or 1)  # A count may be 0.


def averaged(percents: Iterable[float]) -> float:
    """One loss loses all. A win has no size, and must not hide the other cells, so it is left out."""
    sized = [it for it in percents if it != WON]
    return LOST if LOST in sized else mean(sized) if sized else WON


def shown_percents(percents: Sequence[float]) -> str:
    sized = [it for it in percents if it != WON]
    if LOST in sized or not sized:
        return f"{'ours' if sized else 'theirs'} {UNFINISHED}"
    return spread(sized) + (f", theirs {UNFINISHED} in part" if len(sized) < len(percents) else "")


class Comparison:
    """The first of the ``schemes`` is ours."""

    def __init__(self, trials: Trials, schemes: Mapping[str, Changes], cells: Mapping[str, Cell]) -> None:
        self.ours, *self.others = schemes
        self.cells, self._seeds = list(cells), trials.seeds
        self.runs = trials.summaries(
            {(it, cell): cells[cell] | schemes[it] for it in schemes for cell in cells}
        )

    def under(self, other: str, cells: Iterable[str], figure: Figure = mean_fct) -> list[float]:
        """For each seed, the percentage by which ours is lower, averaged over these cells."""
        pairs = [zip(self.runs[self.ours, cell], self.runs[other, cell], strict=True) for cell in cells]
        seeds = zip(*pairs, strict=True)
        return [averaged(percent_under(ours, theirs, figure) for ours, theirs in seed) for seed in seeds]

    def least_under(self, other: str, figure: Figure = mean_fct, cells: Iterable[str] = ()) -> float:
        """In the worst of these cells, or of all."""
        return min(averaged(self.under(other, [cell], figure)) for cell in cells or self.cells)

    def unfinished(self) -> int:
        """How many of our runs."""
        return sum(bool(run["unfinished"]) for cell in self.cells for run in self.runs[self.ours, cell])

    def table(self, title: str, figure: Figure = mean_fct, others: Sequence[str] = ()) -> Table:
        def value(runs: list[Summary]) -> str:
            return f"{mean(map(figure, runs)):,.1f}" if all_finished(runs) else UNFINISHED

        others = others or self.others
        rows = [[it, *(value(self.runs[it, cell]) for cell in self.cells)] for it in [self.ours, *others]]
        rows += [
            [f"% under {it}", *(shown_percents(self.under(it, [cell], figure)) for cell in self.cells)]
            for it in others
        ]
        return Table(f"{title}; {seeds_named(self._seeds)}", ["", *self.cells], rows)


def seeds_named(seeds: Sequence[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"


def verdict(figures: Mapping[str, float], met: bool, tables: list[Table], unfinished: int) -> Measurement:
    """Missed if any of our judged runs is ``unfinished``. A figure that is only won or lost is left out."""
    measured = {name: value for name, value in figures.items() if math.isfinite(value)}
    return Measurement(measured | {"unfinished_runs": unfinished}, met and not unfinished, tables)
