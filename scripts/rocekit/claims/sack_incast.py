"""SACK-RoCE in an incast that overflows the switch's buffer."""

import math
from statistics import mean

from rocekit.claims import baselines
from rocekit.claims.cells import LOSSY_INCAST
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.comparison import verdict
from rocekit.claims.figures import all_finished, longest_fct, mean_fct, shown
from rocekit_sim.report.summary import Summary

_SACK, _GBN = "SACK-RoCE", "Go-back-N"
_WINDOW = "SACK-RoCE has its path window, and IRN its cap"
_RECOVERIES = {_SACK: "sack", baselines.IRN: "irn", _GBN: "gbn"}
_JUDGED = "256 x 128 KB"
_CELLS: dict[str, dict[str, object]] = {
    _JUDGED: {},
    "128 x 512 KB": {"hosts": 129, "size": "512KB"},
    "512 x 64 KB": {"hosts": 513, "size": "64KB"},
    "256 x 128 KB at 25 Gb/s": {"topology.rate": "25Gbps"},
    "256 x 128 KB at 100 Gb/s": {"topology.rate": "100Gbps"},
    "256 x 128 KB, 2 MB buffer": {"buffer": "2MB"},
    # The worst that were found against IRN, and against go-back-N.
    "256 x 256 KB at 25 Gb/s, 2 MB buffer": {"size": "256KB", "topology.rate": "25Gbps", "buffer": "2MB"},
    "512 x 128 KB at 100 Gb/s": {"hosts": 513, "topology.rate": "100Gbps"},
}
# The path holds 35 packets. IRN's cap is 40, and SACK-RoCE's path window starts at 55 and shrinks to 13.
_WINDOWS: dict[str, dict[str, object]] = {
    "SACK-RoCE with no path window": {"path_window": 0},
    "IRN with a cap of 13": {"recovery": "irn", "irn.cap": 13},
    "Go-back-N with a window of 55": {"recovery": "gbn", "peer_window": 55},
    "Go-back-N with a window of 13": {"recovery": "gbn", "peer_window": 13},
}


def _resends(run: Summary) -> float:
    return float(run["retransmissions"])


def _row(name: str, runs: list[Summary]) -> list[str]:
    return [name, *(shown(runs, figure, 0) for figure in (mean_fct, longest_fct, _resends))]


def _incast(trials: Trials) -> Measurement:
    variants = {_SACK: {"recovery": "sack"}, **baselines.irns("incast"), _GBN: {"recovery": "gbn"}}
    cases = {(cell, it): LOSSY_INCAST | _CELLS[cell] | variants[it] for cell in _CELLS for it in variants}
    windows = {(_JUDGED, name): LOSSY_INCAST | changes for name, changes in _WINDOWS.items()}
    runs = trials.summaries(cases | windows)
    figures = {}
    for name, recovery in _RECOVERIES.items():
        each = runs[_JUDGED, name]
        for key, figure in {"mean_fct_us": mean_fct, "resends": _resends}.items():
            figures[f"{recovery}_{key}"] = mean(map(figure, each)) if all_finished(each) else math.inf
    met = (
        figures["sack_mean_fct_us"] <= min(figures["irn_mean_fct_us"], figures["gbn_mean_fct_us"])
        and figures["sack_resends"] < figures["irn_resends"]
    )
    headings = ["", "Mean FCT (us)", "Longest FCT (us)", "Resends"]
    judged = [_row(name, runs[_JUDGED, name]) for name in [*variants, *_WINDOWS]]
    others = [_row(f"{cell}: {name}", runs[cell, name]) for cell, name in cases if cell != _JUDGED]
    tables = [
        Table(f"{_JUDGED}, DCQCN, no PFC; {_WINDOW}", headings, judged),
        Table(f"Other incasts; {_WINDOW}", headings, others),
    ]
    return verdict(figures, met, tables, sum(bool(run["unfinished"]) for run in runs[_JUDGED, _SACK]))


CLAIMS = [
    Claim(
        "sack-incast",
        "none",
        "256 senders of 128 KB, no PFC, DCQCN: mean FCT no worse than IRN's or go-back-N's, "
        "and fewer resends than IRN's",
        _incast,
    )
]
