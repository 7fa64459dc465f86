"""PACC, NetCC and LCC against DCQCN, TIMELY and HPCC: completion times in the fabric.

A row is judged at the simulator's defaults, on every seed. The tables beside it take only the first.
"""

from collections.abc import Mapping

from rocekit.claims import baselines
from rocekit.claims.baselines import DCQCN, HPCC, TIMELY, tuned
from rocekit.claims.cells import BURSTS, FABRIC, LASTING, NO_PATH_WINDOW, Cell, Changes, only_hadoop, under
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.comparison import Comparison, averaged, shown_percents, verdict
from rocekit.claims.figures import Figure, mean_fct
from rocekit_sim.report.summary import Summary

_CELLS = under({"size_classes": True}, FABRIC | BURSTS)
_NAMES = {"pacc": "PACC", "netcc": "NetCC", "lcc": "LCC"}
_KEPT, _NEW = "lasting connections", "new connections"
_CONNECTIONS: dict[str, Changes] = {_KEPT: LASTING, _NEW: {}}
_MEAN_FCT: dict[str, Figure] = {"Mean FCT, us": mean_fct}


class _Row:
    """``judged`` is with that kind of ``connections``."""

    def __init__(self, trials: Trials, cc: str, cells: Mapping[str, Cell], connections: str) -> None:
        self._first_seed, self._cc, self._cells = trials.first_seed(), cc, cells
        self._schemes = {_NAMES[cc]: {"cc": cc}, **baselines.controls()}
        self._connections = connections
        self._on, self._off = "path window on for both sides", "path window off for both sides"
        if cc == "lcc":
            self._on, self._off = (f"LCC's own window, the others' path window {it}" for it in ("on", "off"))
        self.judged = Comparison(trials, self._schemes, under(_CONNECTIONS[connections], cells))

    def judged_table(self, title: str, figure: Figure, others: list[str] | None = None) -> Table:
        return self.judged.table(f"{title}; {self._connections}; {self._on}", figure, others or ())

    def tables(self, figures: Mapping[str, Figure]) -> list[Table]:
        """As judged, with the other kind of connections, and with no path window."""
        (other,) = _CONNECTIONS.keys() - {self._connections}
        unbounded = under({**_CONNECTIONS[self._connections], **NO_PATH_WINDOW}, only_hadoop(self._cells))
        beside = {
            f"{other}; {self._on}": under(_CONNECTIONS[other], self._cells),
            f"{self._connections}; {self._off}": unbounded,
        }
        tables = [self.judged_table(title, figure) for title, figure in figures.items()]
        for how, cells in beside.items():
            comparison = Comparison(self._first_seed, self._schemes, cells)
            tables += [comparison.table(f"{title}; {how}", figure) for title, figure in figures.items()]
        return tables

    def told_tables(self) -> list[Table]:
        told = {f"{_NAMES[self._cc]}, told": {"cc": self._cc, f"{self._cc}.sender_qp": "told"}}
        return [
            Comparison(self._first_seed, {**told, **self._schemes}, under(changes, self._cells)).table(
                f"Mean FCT, us, if the switch were told the sender's QP; {kind}; {self._on}",
                others=[_NAMES[self._cc], DCQCN, tuned(DCQCN), HPCC],
            )
            for kind, changes in _CONNECTIONS.items()
        ]


def _of_class(name: str, statistic: str) -> Figure:
    return lambda run: float(run["fct_us_by_class"][name][statistic])


def _cnps(run: Summary) -> float:
    return float(run["cnps"])


def _pacc(trials: Trials) -> Measurement:
    row = _Row(trials, "pacc", _CELLS, _KEPT)
    least_under = row.judged.least_under
    figures = {
        "least_percent_under_dcqcn": least_under(DCQCN),
        "least_percent_under_timely": least_under(TIMELY),
        "least_percent_under_tuned_dcqcn": least_under(tuned(DCQCN)),
        "least_percent_under_tuned_dcqcn_in_bursts": least_under(tuned(DCQCN), cells=BURSTS),
    }
    fewer = least_under(DCQCN, _cnps)
    met = fewer > 0 and all(it >= least for it, least in zip(figures.values(), [10, 10, 0, 15], strict=True))
    tables = [*row.tables(_MEAN_FCT), row.judged_table("CNPs", _cnps, [DCQCN, tuned(DCQCN)])]
    figures["least_percent_fewer_cnps"] = fewer
    return verdict(figures, met, tables + row.told_tables(), row.judged.unfinished())


def _best_cell(comparison: Comparison, other: str) -> tuple[float, str]:
    """Of every cell as a whole, and of each of its size classes."""
    found = []
    for cell in comparison.cells:
        runs = [*comparison.runs[comparison.ours, cell], *comparison.runs[other, cell]]
        classes = [
            it for it in runs[0]["fct_us_by_class"] if all(it in run["fct_us_by_class"] for run in runs)
        ]
        figures = {"all flows": mean_fct} | {name: _of_class(name, "mean") for name in classes}
        found += [
            (averaged(comparison.under(other, [cell], figure)), f"{cell}, {name}")
            for name, figure in figures.items()
        ]
    return max(found)


def _netcc(trials: Trials) -> Measurement:
    row = _Row(trials, "netcc", _CELLS, _KEPT)
    best = {it: _best_cell(row.judged, it) for it in baselines.controls(DCQCN, TIMELY)}
    over = -row.judged.least_under(HPCC)
    figures = {
        "most_percent_over_hpcc": over,
        "most_percent_over_tuned_hpcc": -row.judged.least_under(tuned(HPCC)),
        **{f"best_percent_under_{it.lower().replace(' ', '_')}": best[it][0] for it in best},
    }
    rows = [[other, where, shown_percents([percent])] for other, (percent, where) in best.items()]
    tables = [
        *row.tables(_MEAN_FCT),
        row.judged_table("Mean FCT under 10 KB, us", _of_class("under 10 KB", "mean")),
        Table(
            "NetCC's best cell or size class, as judged. The first table has every cell",
            ["Against", "Best cell and size class", "% under"],
            rows,
        ),
        *row.told_tables(),
    ]
    met = over <= 10 and best[DCQCN][0] >= 50 and best[TIMELY][0] >= 70
    return verdict(figures, met, tables, row.judged.unfinished())


def _lcc(trials: Trials) -> Measurement:
    row = _Row(trials, "lcc", {name: _CELLS[name] for name in BURSTS}, _NEW)
    short, long = _of_class("under 100 KB", "p99"), _of_class("over 1 MB", "mean")
    figures = {}
    for key, other in {"dcqcn": DCQCN, "tuned_dcqcn": tuned(DCQCN)}.items():
        figures[f"short_p99_percent_under_{key}"] = row.judged.least_under(other, short)
        figures[f"long_mean_percent_over_{key}"] = -row.judged.least_under(other, long)
    met = figures["short_p99_percent_under_dcqcn"] >= 50 and figures["long_mean_percent_over_dcqcn"] <= 15
    tables = row.tables({"p99 FCT under 100 KB, us": short, "Mean FCT over 1 MB, us": long})
    return verdict(figures, met, tables, row.judged.unfinished())


CLAIMS = [
    Claim(
        "pacc-fct",
        "mean FCT 6-69% better than existing schemes, with less feedback",
        "fabric and burst, QP learnt, lasting connections: mean FCT at least 10% under published DCQCN and "
        "TIMELY in every cell; against tuned DCQCN no worse in any, and 15% better in the bursts; "
        "fewer CNPs than DCQCN",
        _pacc,
    ),
    Claim(
        "netcc-fct",
        "comparable to HPCC; up to 50% under DCQCN and 70% under TIMELY",
        "fabric and burst, QP learnt, lasting connections: mean FCT within 10% of HPCC in every cell; "
        "the best cell or size class 50% under DCQCN and 70% under TIMELY",
        _netcc,
    ),
    Claim(
        "lcc-fct",
        "short flows better, long flows somewhat worse",
        "burst: p99 FCT under 100 KB at least 50% under DCQCN; mean FCT over 1 MB at most 15% over",
        _lcc,
    ),
]
