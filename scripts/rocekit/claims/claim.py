"""What a claim is, and the simulator runs that it may ask for."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from rocekit.claims.cells import Cell, Changes
from rocekit.network.saved_runs import Result, SavedRuns, Task
from rocekit.network.workers import summary_only
from rocekit_sim.report.summary import Summary
from rocekit_spec.errors import InputError

Case = TypeVar("Case", bound=Hashable)


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Measurement:
    """``measured`` has the numbers that decide ``met``. The tables show them to people, and more."""

    measured: dict[str, float]
    met: bool
    tables: list[Table]


class UnfinishedError(Exception):
    """Runs that were to be compared have unfinished flows. Its arguments are each one's name and reason."""


@dataclass(frozen=True)
class Trials:
    """Rows that ask for the same run share it. ``title`` heads the progress bar."""

    seeds: list[int]
    runs: SavedRuns
    title: str = "Claims"

    def first_seed(self) -> "Trials":
        return replace(self, seeds=self.seeds[:1])

    def results(self, task: Task, cells: Iterable[Cell]) -> list[Result]:
        """What a worker's task gives for each cell, which names its own seed."""
        results = []
        for result in self.runs.results(task, [cell.load() for cell in cells], self.title):
            if isinstance(result, InputError):
                raise result
            results.append(result)
        return results

    def summaries(self, cells: Mapping[Case, Cell]) -> dict[Case, list[Summary]]:
        """For each cell, the summary of each seed, finished or not."""
        seeded = (cell | {"seed": seed} for cell in cells.values() for seed in self.seeds)
        results = iter(self.results(summary_only, seeded))
        return {case: [next(results) for _ in self.seeds] for case in cells}

    def run(
        self, scenario: str, cases: Mapping[Case, Changes], *, must_finish: bool = True
    ) -> dict[Case, list[Summary]]:
        """The ``summaries`` for sets of changes to one bundled scenario."""
        runs = self.summaries({case: Cell(scenario, changes) for case, changes in cases.items()})
        if must_finish:
            self.require_finished({f"{scenario} {case}": each for case, each in runs.items()})
        return runs

    def require_finished(self, runs: Mapping[str, list[Summary]]) -> None:
        seeded = ((name, *it) for name in runs for it in zip(self.seeds, runs[name], strict=True))
        require_finished({f"{name}, seed {seed}": run for name, seed, run in seeded})


@dataclass(frozen=True)
class Claim:
    name: str
    published: str
    target: str
    measure: Callable[[Trials], Measurement]

    def judge(self, trials: Trials) -> Measurement:
        """A row whose flows do not all finish has no figure, and is missed."""
        try:
            return self.measure(replace(trials, title=self.name))
        except UnfinishedError as error:
            table = Table("Runs that cannot be compared", ["Run", "Why"], [*map(list, error.args)])
            return Measurement({"unfinished_runs": len(error.args)}, False, [table])


def require_finished(runs: Mapping[str, Summary]) -> None:
    if unfinished := [(name, run["absent"]) for name, run in runs.items() if run["unfinished"]]:
        raise UnfinishedError(*unfinished)
