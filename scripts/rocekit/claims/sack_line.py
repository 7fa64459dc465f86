"""SACK-RoCE on one line: its goodput under loss and under reordering, and what its parts earn."""

from statistics import mean

from rocekit.claims import baselines
from rocekit.claims.cells import Changes
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.figures import UNFINISHED, all_finished, shown, spread
from rocekit_sim.report.summary import Summary

_LINK_GBPS = 40
_LEAST_OF_LINK = 89.0
_LEAST_OF_LOSSLESS = {0.01: 98.0, 0.05: 93.0, 0.1: 85.0}
_LEAST_UNDER_JITTER = 99.0
_MOST_NEEDLESS = 0.2

_SACK = "SACK-RoCE"
_WINDOW = "SACK-RoCE has its path window, and IRN its cap"
# The line's bandwidth-delay product is 59 packets, which is IRN's cap there.
_SMALL_WINDOW: dict[str, object] = {"peer_window": 59}
_NO_HOLE_TIMER: dict[str, object] = {"reorder_min": 0, "reorder_max": 0}


def _baselines() -> dict[str, Changes]:
    return baselines.irns("line") | {"Go-back-N": {"recovery": "gbn"}}


def _percent_of(runs: list[Summary], gbps: float) -> list[float]:
    return [100 * run["goodput_gbps"] / gbps for run in runs]


def _percent_of_link(run: Summary) -> float:
    return float(100 * run["goodput_gbps"] / _LINK_GBPS)


def _goodput(trials: Trials) -> Measurement:
    variants = {_SACK: {}, "  with IRN's window": _SMALL_WINDOW, **_baselines()}
    losses = [0.0, *_LEAST_OF_LOSSLESS]
    cases = {(name, loss): {**variants[name], "loss": loss} for name in variants for loss in losses}
    runs = trials.run("line", cases, must_finish=False)
    trials.require_finished({f"{_SACK} at {loss:.0%} loss": runs[_SACK, loss] for loss in losses})
    lossless = mean(run["goodput_gbps"] for run in runs[_SACK, 0.0])
    kept = {loss: _percent_of(runs[_SACK, loss], lossless) for loss in _LEAST_OF_LOSSLESS}
    of_link = mean(map(_percent_of_link, runs[_SACK, 0.01]))
    measured = {f"percent_of_lossless_at_{100 * loss:g}": mean(kept[loss]) for loss in kept}
    met = of_link >= _LEAST_OF_LINK and all(mean(kept[loss]) >= _LEAST_OF_LOSSLESS[loss] for loss in kept)
    headings = ["Loss", *(f"{loss:.0%}" for loss in losses)]
    rows = [[name, *(shown(runs[name, loss], _percent_of_link) for loss in losses)] for name in variants]
    tables = [
        Table(f"Goodput, % of the link rate; {_WINDOW}", headings, rows),
        Table(
            "Goodput, % of its own without loss",
            ["Loss", *headings[2:]],
            [[_SACK, *map(spread, kept.values())]],
        ),
    ]
    return Measurement({"percent_of_link_at_1": of_link, **measured}, met, tables)


def _reorder(trials: Trials) -> Measurement:
    variants = {
        _SACK: {},
        "  with no hole timer": _NO_HOLE_TIMER,
        "  with IRN's window": _SMALL_WINDOW,
        **_baselines(),
    }
    cases = {(name, it): {**variants[name], "jitter": it} for name in variants for it in ("0", "4us")}
    runs = trials.run("line", cases, must_finish=False)
    trials.require_finished({f"{_SACK} with a jitter of {it}": runs[_SACK, it] for it in ("0", "4us")})
    kept, needless = {}, {}
    rows = {name: [UNFINISHED, UNFINISHED] for name in variants}
    for name in variants:
        if not all_finished(runs[name, "0"] + runs[name, "4us"]):
            continue
        calm = runs[name, "0"][0]
        kept[name] = _percent_of(runs[name, "4us"], calm["goodput_gbps"])
        needless[name] = [100 * run["retransmissions"] / calm["data_packets"] for run in runs[name, "4us"]]
        rows[name] = [spread(kept[name]), spread(needless[name], 2)]
    measured = {"percent_of_lossless": mean(kept[_SACK]), "needless_resends_percent": mean(needless[_SACK])}
    met = mean(kept[_SACK]) >= _LEAST_UNDER_JITTER and mean(needless[_SACK]) < _MOST_NEEDLESS
    table = Table(
        f"With 0-4 us of random delay a packet, and no loss; {_WINDOW}",
        ["", "Goodput, % of its own in order", "Resends, % of the packets"],
        [[name, *row] for name, row in rows.items()],
    )
    return Measurement(measured, met, [table])


CLAIMS = [
    Claim(
        "sack-goodput",
        "87.5% effective throughput at 1% loss",
        "89% of the link rate at 1% loss; of its own lossless goodput, "
        "98% at 1% loss, 93% at 5% and 85% at 10%",
        _goodput,
    ),
    Claim(
        "sack-reorder",
        "tells reordering from loss",
        "with 0-4 us of random delay a packet, 99% of lossless goodput and under 0.2% needless resends",
        _reorder,
    ),
]
