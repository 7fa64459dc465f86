"""The one search for a scheme's best settings, which baselines and our own schemes get alike."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rocekit.claims.cells import FIRST_TUNING_SEED, Cell, Changes
from rocekit.claims.figures import cost
from rocekit.claims.spaces import Course, Ladder, Space
from rocekit.network.saved_runs import SavedRuns
from rocekit.network.workers import summary_only
from rocekit_sim.report.summary import Summary
from rocekit_spec.errors import InputError

Point = tuple[int, ...]
"""A step of each ladder."""

BUDGET = 40
_FIRST_SHARE = 0.3
_ROUND = 4  # Fixed, so that the result does not depend on the number of workers.
_PARENTS = _FINALISTS = 3
_FINAL_SEEDS = 2
_DRAWS = 1000


@dataclass(frozen=True)
class Found:
    """``percent_better`` is than the defaults, in the final; None if they leave flows unfinished there."""

    settings: dict[str, object]
    percent_better: float | None
    tried: int


def search(
    space: Space,
    course: Course,
    runs: SavedRuns,
    *,
    title: str,
    budget: int = BUDGET,
    seed: int = FIRST_TUNING_SEED,
) -> Found:
    """Try ``budget`` settings on one seed, then the best few and the defaults on the next two.

    The defaults, the known starts and random settings come first. Each later round varies the best so far.
    """

    def costs_of(points: list[Point], seeds: Sequence[int], stage: str) -> dict[Point, float]:
        cells = [cell | space.chosen | {"seed": it} for it in seeds for cell in course.cells]
        groups = {point: [cell | _settings(space.ladders, point) for cell in cells] for point in points}
        found = _summaries(runs, groups, f"{title}, {stage}")
        return {point: cost(found[point], course.figures) if point in found else math.inf for point in points}

    draw, defaults = random.Random(seed), _point(space.ladders, {})
    costs: dict[Point, float] = {}
    candidates, count = _first(space, draw), max(round(_FIRST_SHARE * budget), 1 + len(space.starts))
    while points := _new(candidates, costs, min(count, budget - len(costs))):
        costs |= costs_of(points, [seed], f"{len(costs)} of {budget} settings done")
        candidates, count = _varied(space.ladders, _best(costs, _PARENTS), draw), _ROUND
    # On fresh seeds, since the best of many on one seed owes something to luck.
    finalists = list(dict.fromkeys([defaults, *_best(costs, _FINALISTS)]))
    final = costs_of(finalists, range(seed + 1, seed + 1 + _FINAL_SEEDS), "the final")
    (best,) = _best(final, 1)
    if final[best] == math.inf:
        raise InputError(
            f"{title}: every setting was refused, or left flows unfinished. Try a larger --budget"
        )
    gain = round(100 * (1 - final[best] / final[defaults]), 1) if final[defaults] < math.inf else None
    return Found(_settings(space.ladders, best), gain, len(costs))


def _summaries(runs: SavedRuns, groups: dict[Point, list[Cell]], title: str) -> dict[Point, list[Summary]]:
    """A setting that the simulator refuses is left out."""
    scenarios = {}
    for point, cells in groups.items():
        with suppress(InputError):
            scenarios[point] = [cell.load() for cell in cells]
    results = iter(runs.results(summary_only, [*itertools.chain(*scenarios.values())], title))
    found = {}
    for point, each in scenarios.items():
        summaries = [it for it in itertools.islice(results, len(each)) if not isinstance(it, InputError)]
        if len(summaries) == len(each):
            found[point] = summaries
    return found


def _settings(ladders: Sequence[Ladder], point: Point) -> dict[str, object]:
    return {
        name: it for ladder, step in zip(ladders, point, strict=True) for name, it in ladder[step].items()
    }


def _point(ladders: Sequence[Ladder], settings: Changes) -> Point:
    def step(ladder: Ladder) -> int:
        names = {name for choice in ladder for name in choice}
        return ladder.index({name: value for name, value in settings.items() if name in names})

    return tuple(map(step, ladders))


def _best(costs: dict[Point, float], count: int) -> list[Point]:
    """In a tie the earlier wins, so the defaults stay unless they are beaten."""
    return sorted(costs, key=costs.__getitem__)[:count]


def _new(candidates: Iterator[Point], known: dict[Point, float], count: int) -> list[Point]:
    """Fewer than ``count`` if a small space has run out."""
    points: list[Point] = []
    for point in itertools.islice(candidates, _DRAWS * count):
        if point not in known and point not in points:
            points.append(point)
        if len(points) == count:
            break
    return points


def _first(space: Space, draw: random.Random) -> Iterator[Point]:
    yield from (_point(space.ladders, settings) for settings in [{}, *space.starts])
    while True:
        yield tuple(draw.randrange(len(ladder)) for ladder in space.ladders)


def _varied(ladders: Sequence[Ladder], best: list[Point], draw: random.Random) -> Iterator[Point]:
    """The best, with some steps taken from another of them, and one or two moved along their ladders."""
    while True:
        point = [draw.choice(pair) for pair in zip(best[0], draw.choice(best), strict=True)]
        for at in draw.choices(range(len(ladders)), k=draw.choice([1, 2])):
            point[at] = min(max(point[at] + draw.choice([-2, -1, -1, 1, 1, 2]), 0), len(ladders[at]) - 1)
        yield tuple(point)
