"""SACK-RoCE against IRN on the fabric, and what its parts earn there."""

from collections.abc import Mapping
from dataclasses import replace

from rocekit.claims import baselines
from rocekit.claims.cells import (
    CONDITIONS,
    FABRIC,
    FIRST_TUNING_SEED,
    LASTING,
    NO_PATH_WINDOW,
    RECOMMENDED,
    SHORTENED,
    Changes,
    only_hadoop,
    under,
)
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.comparison import Comparison, averaged, seeds_named, shown_percents, verdict
from rocekit.claims.figures import FIGURES, cost

_TITLES = {
    "a": "(a) sprayed, 0.1% loss",
    "b": "(b) ECMP, 1% loss",
    "c": "(c) ECMP, no random loss",
    "d": "(d) each at its best, 0.1% loss, a slow spine",
}
_LEAST_GAIN = {"a": 12.05, "b": 12.05, "c": -3.0, "d": 22.4}
_LEAST_GAIN_OVER_TUNED = -2.0
_HEADINGS = ["", *(heading for heading, _ in FIGURES.values())]
_WINDOW = "SACK-RoCE has its path window, or LCC's in (d), and IRN its cap"

_SACK = "SACK-RoCE"
_ABLATIONS: dict[str, Changes] = {
    "  with no hole timer": {"reorder_min": 0, "reorder_max": 0},
    "  with IRN's window": {"peer_window": 44},
    "  with no tail probe": {"tail_probe": False},
    "  with no path window": NO_PATH_WINDOW,
}


def _best_control(trials: Trials, recovery: Changes) -> tuple[str, Changes]:
    """IRN's for (d), on a tuning seed. It may take our controls too, but it cannot choose its paths."""
    controls = baselines.controls() | {cc: {"cc": cc} for cc in ("pacc", "netcc", "lcc", "nscc", "none")}
    choices = {
        f"{name}, {routing}": {**changes, "routing": routing}
        for name, changes in controls.items()
        for routing in ("ecmp", "spray")
    }
    cells = [SHORTENED[name] | CONDITIONS["d"] | recovery for name in ("websearch 0.5", "hadoop 0.7")]
    runs = replace(trials, seeds=[FIRST_TUNING_SEED]).summaries(
        {(name, at): cell | choices[name] for name in choices for at, cell in enumerate(cells)}
    )
    figures = [figure for _, figure in FIGURES.values()]
    best = min(choices, key=lambda name: cost([runs[name, at][0] for at in range(len(cells))], figures))
    return best, choices[best]


def _gains(comparison: Comparison, other: str, cells: list[str]) -> list[str]:
    return [shown_percents(comparison.under(other, cells, figure)) for _, figure in FIGURES.values()]


def _by_cell(comparisons: Mapping[str, Comparison], other: str) -> list[list[str]]:
    rows = []
    for condition, it in comparisons.items():
        rows.append([_TITLES[condition], *_gains(it, other, it.cells)])
        rows += [[f"  {cell}", *_gains(it, other, [cell])] for cell in it.cells]
    return rows


def _ablations(trials: Trials) -> Table:
    rows = []
    for condition in "abc":
        cells = under(CONDITIONS[condition], only_hadoop(FABRIC))
        for name, changes in {_TITLES[condition]: {}, **_ABLATIONS}.items():
            it = Comparison(trials, {_SACK: changes, baselines.IRN: {"recovery": "irn"}}, cells)
            rows.append([name, *_gains(it, baselines.IRN, it.cells)])
    title = "SACK-RoCE without each of its parts, % lower than IRN; hadoop only; new connections"
    return Table(f"{title}; {seeds_named(trials.seeds)}", _HEADINGS, rows)


def _fct(trials: Trials) -> Measurement:
    irns = baselines.irns()
    published, tuned = irns
    best = {name: _best_control(trials, changes) for name, changes in irns.items()}
    schemes: dict[str, dict[str, Changes]] = {condition: {_SACK: {}, **irns} for condition in "abc"}
    schemes["d"] = {_SACK: RECOMMENDED, **{name: {**irns[name], **best[name][1]} for name in irns}}
    judged, lasting = (
        {it: Comparison(trials, schemes[it], under(CONDITIONS[it], cells)) for it in schemes}
        for cells in (FABRIC, under(LASTING, only_hadoop(FABRIC)))
    )

    figures, met = {}, True
    for condition, it in judged.items():
        for name, (_, figure) in FIGURES.items():
            gain, over_tuned = (averaged(it.under(irn, it.cells, figure)) for irn in (published, tuned))
            figures[f"{condition}_{name}_percent_better"] = gain
            figures[f"{condition}_{name}_percent_better_than_tuned"] = over_tuned
            met = met and gain >= _LEAST_GAIN[condition] and over_tuned >= _LEAST_GAIN_OVER_TUNED

    shared = f"{_WINDOW}; {seeds_named(trials.seeds)}"
    tables = [
        Table(f"SACK-RoCE, % lower than {irn}; {kind}; {shared}", _HEADINGS, _by_cell(comparisons, irn))
        for kind, comparisons in {
            "new connections": judged,
            "lasting connections, hadoop only": lasting,
        }.items()
        for irn in irns
    ]
    choices = [[_SACK, ", ".join(map(str, RECOMMENDED.values()))], *([name, best[name][0]] for name in best)]
    title = f"What runs in (d). IRN's choice is its best on seed {FIRST_TUNING_SEED}"
    tables += [Table(title, ["", "Congestion control and routing"], choices), _ablations(trials)]
    return verdict(figures, met, tables, sum(it.unfinished() for it in judged.values()))


CLAIMS = [
    Claim(
        "sack-fct",
        "mean FCT, tail FCT and mean slowdown 12.05-22.32% better than IRN",
        "all three 12.05% better than IRN when (a) sprayed with 0.1% loss and (b) under ECMP with 1% loss; "
        "(c) at most 3% worse with no random loss; (d) 22.4% better with a slow spine, each with its best "
        "congestion control and routing. Against tuned IRN, none over 2% worse",
        _fct,
    )
]
