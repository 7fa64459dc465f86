"""Paths chosen by the sender, against what Ultra Ethernet's reference simulator made of the same traffic."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

from rocekit.claims.cells import LASTING, RECOMMENDED, Cell, Changes
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.comparison import seeds_named, verdict
from rocekit.claims.figures import all_finished, longest_fct, mean_fct, shown

_CASES_FILE = Path(__file__).parent / "bundled" / "htsim.toml"
_FIGURES = {"mean": mean_fct, "longest": longest_fct}
_MOST_IN_A_CASE, _MOST_OVERALL = 1.05, 1.02


@dataclass(frozen=True)
class Case:
    """``nscc_us`` has htsim's mean and longest FCT."""

    cell: Cell
    nscc_us: dict[str, float]


def htsim_cases() -> dict[str, Case]:
    data = tomllib.loads(_CASES_FILE.read_text())
    cases = {}
    for name, case in data["case"].items():
        traffic = {"kind": "file", "file": str(_CASES_FILE.with_name(f"htsim-{name}.cm"))}
        changes = {
            "name": name,
            "topology": case["topology"],
            "switch": data["switch"][case["topology"]["kind"]],
            "workload": [traffic],
            **data["all"],
        }
        cases[name] = Case(Cell(None, changes), case["nscc_us"])
    return cases


def _ratios(trials: Trials, changes: Changes, title: str) -> tuple[dict[str, list[float]], Table, int]:
    """Each figure's ratio to NSCC's in each case, their table, and how many runs are unfinished."""
    cases = htsim_cases()
    runs = trials.summaries({name: case.cell | RECOMMENDED | changes for name, case in cases.items()})
    ratios: dict[str, list[float]] = {key: [] for key in _FIGURES}
    rows = []
    for name, each in runs.items():
        rows.append([name])
        for key, figure in _FIGURES.items():
            theirs = cases[name].nscc_us[key]
            ratios[key].append(mean(map(figure, each)) / theirs if all_finished(each) else math.inf)
            rows[-1] += [shown(each, figure), f"{theirs:.1f}", f"{ratios[key][-1]:.3f}"]
    rows.append(["Geometric mean"])
    for each_ratio in ratios.values():
        rows[-1] += ["", "", f"{geometric_mean(each_ratio):.3f}"]
    headings = ["", "Mean FCT, us", "NSCC", "Ratio", "Longest FCT, us", "NSCC", "Ratio"]
    table = Table(f"{title}; LCC's own window; no trimming; {seeds_named(trials.seeds)}", headings, rows)
    return ratios, table, sum(bool(run["unfinished"]) for each in runs.values() for run in each)


def _multipath(trials: Trials) -> Measurement:
    ratios, table, unfinished = _ratios(trials, {}, "Against htsim's NSCC with trimming; new connections")
    _, lasting, _ = _ratios(trials.first_seed(), LASTING, "With lasting connections, which htsim's lack")
    _, framed, _ = _ratios(trials.first_seed(), {"framing": "htsim"}, "With htsim's shorter headers and ACKs")
    worst = {f"worst_{key}_fct_ratio": max(each) for key, each in ratios.items()}
    overall = {f"geometric_mean_{key}_fct_ratio": geometric_mean(each) for key, each in ratios.items()}
    met = max(worst.values()) <= _MOST_IN_A_CASE and max(overall.values()) <= _MOST_OVERALL
    return verdict(worst | overall, met, [table, lasting, framed], unfinished)


CLAIMS = [
    Claim(
        "multipath",
        "none",
        "LCC with paths chosen by the sender, and no trimming: mean and longest FCT within 1.05 of "
        "Ultra Ethernet's NSCC in each case, and 1.02 as a geometric mean",
        _multipath,
    )
]
