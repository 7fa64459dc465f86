"""PACC and LCC with long flows: utilisation, fairness, queues and settling."""

from collections.abc import Sequence
from statistics import mean

import numpy as np

from rocekit.claims import baselines
from rocekit.claims.cells import Changes
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.figures import spread, steady
from rocekit_sim.report.summary import Summary
from rocekit_spec.congestion.markers import PaccSettings

_SENDERS = (2, 16, 64, 256)
_JOIN_US = 1000
_SMOOTHING_US = 40
_SETTLED = 0.1
_PATH_WINDOW, _OWN_WINDOW = "path window on", "its own window"

_Incasts = dict[int, list[Summary]]


def _incasts(trials: Trials, changes: Changes) -> _Incasts:
    cases = {count: {"hosts": count + 1, "bottleneck": [count + 1, count], **changes} for count in _SENDERS}
    return trials.run("incast", cases, must_finish=False)


def _worst(runs: _Incasts, senders: Sequence[int], suffix: str = "") -> dict[str, float]:
    def each(name: str) -> list[float]:
        return [mean(steady(runs[count], name)) for count in senders]

    return {
        f"least_utilisation{suffix}": min(each("utilisation")),
        f"least_jain{suffix}": min(each("jain")),
        f"most_queueing_us{suffix}": max(each("queueing_us")),
        f"most_queue_bytes{suffix}": max(each("queue_bytes")),
    }


def _table(name: str, runs: _Incasts, window: str = _PATH_WINDOW) -> Table:
    rows = [
        [
            str(senders),
            spread(steady(summaries, "utilisation", 100)),
            spread(steady(summaries, "jain"), 3),
            spread(steady(summaries, "queue_bytes", 0.001)),
            f"{mean(steady(summaries, 'queueing_us')):.2f}",
        ]
        for senders, summaries in runs.items()
    ]
    headings = ["Senders", "Utilisation, %", "Jain", "Mean queue, KB", "Queueing, us"]
    return Table(f"{name}: the last third of 12 ms; {window}", headings, rows)


def _pacc(trials: Trials) -> Measurement:
    runs = _incasts(trials, {"cc": "pacc"})
    worst = _worst(runs, _SENDERS[:3])
    met = (
        worst["least_utilisation"] >= 0.95
        and worst["least_jain"] >= 0.98
        and worst["most_queue_bytes"] < 2 * PaccSettings.target
    )
    tables = [
        _table("PACC", runs),
        _table("PACC, told the sender's QP", _incasts(trials, {"cc": "pacc", "pacc.sender_qp": "told"})),
        *(_table(name, _incasts(trials, it)) for name, it in baselines.controls(baselines.DCQCN).items()),
    ]
    return Measurement(worst | {"target_bytes": PaccSettings.target}, met, tables)


def settling_us(run: Summary, flows: int, start_us: float, end_us: float) -> float:
    """How long after the start the first flows' rates, over the last 40 us, stay within 10% of their share.

    That share is what they have on average in the last third of the time.
    """
    series = run["series"]
    step = series["step_us"]
    rates = np.array(series["goodput_gbps"])[:flows, int(start_us / step) : int(end_us / step) - 4]
    share = rates[:, -rates.shape[1] // 3 :].mean()
    smooth = np.lib.stride_tricks.sliding_window_view(rates, round(_SMOOTHING_US / step), axis=1).mean(axis=2)
    unsettled = np.flatnonzero((abs(smooth / share - 1) > _SETTLED).any(axis=0))
    return float(_SMOOTHING_US + step * (unsettled[-1] + 1 if len(unsettled) else 0))


def _settling(trials: Trials) -> dict[str, list[float]]:
    cases = {
        others: {
            "hosts": others + 2,
            "senders": others,
            "workload.1.flows": [
                {"src": others, "dst": others + 1, "size": 4_000_000 // (others + 1), "start": "1ms"}
            ],
            "bottleneck": [others + 2, others + 1],
            "series": True,
        }
        for others in (1, 3, 7)
    }
    found = {}
    for others, runs in trials.run("joining", cases, must_finish=False).items():
        ends = [(run, run["series"]["finished_us"][-1]) for run in runs]
        found[f"one joins {others}"] = [settling_us(run, others + 1, _JOIN_US, end) for run, end in ends]
        found[f"one leaves {others}"] = [
            settling_us(run, others, end, run["simulated_us"]) for run, end in ends
        ]
    return found


def _lcc(trials: Trials) -> Measurement:
    runs, settling = _incasts(trials, {"cc": "lcc"}), _settling(trials)
    trunk = trials.run("trunk", {2: {}}, must_finish=False)
    measured = _worst(runs, _SENDERS[:3]) | _worst(runs, _SENDERS[3:], "_at_256")
    measured["slowest_settling_us"] = max(map(mean, settling.values()))
    measured["mid_fabric_jain"] = mean(steady(trunk[2], "jain"))
    least = {"least_utilisation": 0.94, "least_jain": 0.99, "mid_fabric_jain": 0.9}
    least |= {"least_utilisation_at_256": 0.94, "least_jain_at_256": 0.98}
    most = {"most_queueing_us": 2, "most_queueing_us_at_256": 6, "slowest_settling_us": 300}
    met = all(measured[name] >= least[name] for name in least) and all(
        measured[name] < most[name] for name in most
    )
    rows = [[event, spread(times, 0)] for event, times in settling.items()]
    tables = [
        _table("LCC", runs, _OWN_WINDOW),
        Table("Until every rate stays within 10% of its share", ["Flows", "us"], rows),
        _table("Two flows that share a mid-fabric link", trunk, _OWN_WINDOW),
    ]
    return Measurement(measured, met, tables)


CLAIMS = [
    Claim(
        "pacc-stability",
        "fast, accurate, fair, a wide stable range",
        "incast to 64 senders, QP learnt: utilisation 95%, Jain 0.98, mean queue under twice the target",
        _pacc,
    ),
    Claim(
        "lcc-incast",
        "ultra-low latency, fair, near line rate, fast convergence",
        "incast to 64 senders: utilisation 94%, Jain 0.99, queueing under 2 us; 256: 94%, 0.98, 6 us; "
        "rates settle within 300 us of a join or a leave; Jain 0.9 on a mid-fabric link",
        _lcc,
    ),
]
