"""PACC, NetCC and LCC at their defaults, over link rates, round trips and numbers of senders."""

from itertools import product
from statistics import mean

from rocekit.claims.cells import Cell
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.figures import spread, steady

_NAMES = {"pacc": "PACC", "netcc": "NetCC", "lcc": "LCC"}
_POINTS = list(product([10, 100, 400], [4, 20, 200], [2, 8, 64]))
_LEAST = {"utilisation": 0.9, "jain": 0.95}


def range_cell(gbps: int, rtt_us: int, senders: int) -> Cell:
    """It lasts 300 round trips or more, and the buffer grows by the headroom that PFC needs at each port."""
    hosts, bytes_in_flight = senders + 1, gbps * rtt_us * 125
    changes = {
        "hosts": hosts,
        "bottleneck": [hosts, senders],
        "topology.rate": f"{gbps}Gbps",
        "topology.delay": f"{rtt_us * 250}ns",
        "stop": f"{max(12_000, 300 * rtt_us)}us",
        "size": "4GB",
        "buffer": (9 << 20) + 2 * hosts * bytes_in_flight,
    }
    return Cell("incast", changes)


def _range(trials: Trials) -> Measurement:
    runs = trials.summaries({(cc, it): range_cell(*it) | {"cc": cc} for cc in _NAMES for it in _POINTS})
    measured: dict[str, float] = {"cells_missed": 0}
    tables = []
    for cc, name in _NAMES.items():
        rows = []
        for point in _POINTS:
            each = runs[cc, point]
            holds = all(mean(steady(each, figure)) >= least for figure, least in _LEAST.items())
            measured["cells_missed"] += not holds
            shown = [spread(steady(each, "utilisation", 100)), spread(steady(each, "jain"), 3)]
            queue = f"{mean(steady(each, 'queueing_us')):,.1f}"
            rows.append([*map(str, point), *shown, queue, "" if holds else "missed"])
        for figure in _LEAST:
            measured[f"{cc}_least_{figure}"] = min(mean(steady(runs[cc, it], figure)) for it in _POINTS)
        window = "its own window" if cc == "lcc" else "path window on"
        headings = ["Gb/s", "RTT, us", "Senders", "Utilisation, %", "Jain", "Queueing, us", ""]
        tables.append(Table(f"{name}: the last third of the run; {window}", headings, rows))
    return Measurement(measured, not measured["cells_missed"], tables)


CLAIMS = [
    Claim(
        "cc-range",
        "none",
        "PACC, NetCC and LCC with no setting given, at 10, 100 and 400 Gb/s, RTTs of 4, 20 and 200 us, and "
        "2, 8 and 64 senders: utilisation 90% and Jain 0.95 in every cell",
        _range,
    )
]
