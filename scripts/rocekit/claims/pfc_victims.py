"""The victims of pauses: decoupling them on one trunk, and sparing them with spill memory in a fabric."""

import csv
import json
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import mean

from rocekit.claims.cells import Cell
from rocekit.claims.claim import Claim, Measurement, Table, Trials, require_finished
from rocekit.claims.figures import spread
from rocekit.claims.pfc_deadlock import ring_runs, ring_table
from rocekit.network.saved_runs import Result
from rocekit.network.workers import Files, full_results
from rocekit_sim.report.summary import Summary
from rocekit_sim.scenario.loading import BUNDLED, load_scenario
from rocekit_sim.scenario.topologies import make_topology

_H0_FLOWS = range(40)
_LEAST_GAIN = 50.0
_PLAIN, _ENHANCED = "Plain PFC", "Enhanced"
_CONTROLS = {
    _PLAIN: "pfc",
    "Rate feedback alone": "rate",
    "Decoupling alone": "decouple",
    "Spill alone": "spill",
    _ENHANCED: "enhanced",
}
_GREEDY, _RANDOM = "Spill, greedy", "Spill, at random"
_BURST: dict[str, object] = {"cc": "none", "recovery": "gbn"}


@dataclass(frozen=True)
class _Outcome:
    summary: Summary
    fct_us: list[float]
    victims: list[int]

    def mean_fct(self, flows: Iterable[int]) -> float:
        return mean(self.fct_us[flow] for flow in flows)

    def is_clean(self) -> bool:
        return not any(self.summary.get(name) for name in ("drops", "reordered"))


def _outcome(bundle: Files) -> Result:
    files = full_results(bundle)
    flows, victims = (
        csv.DictReader(files[name].decode().splitlines()) for name in ("flows.csv", "victims.csv")
    )
    return {
        "summary": json.loads(files["summary.json"]),
        "fct_us": [float(row["fct_us"] or "inf") for row in flows],
        "victims": [int(row["flow"]) for row in victims],
    }


def _run(trials: Trials, scenario: str, cases: list[Mapping[str, object]]) -> list[_Outcome]:
    outcomes = [_Outcome(**it) for it in trials.results(_outcome, (Cell(scenario, case) for case in cases))]
    require_finished({f"{scenario} {case}": it.summary for case, it in zip(cases, outcomes, strict=True)})
    return outcomes


def _victim(trials: Trials) -> Measurement:
    """Nothing in this scenario is random."""
    outcomes = _run(trials, "victim", [{"flow_control": control} for control in _CONTROLS.values()])
    runs = dict(zip(_CONTROLS, outcomes, strict=True))
    times = {name: run.mean_fct(_H0_FLOWS) for name, run in runs.items()}
    gains = {name: 100 * (1 - time / times[_PLAIN]) for name, time in times.items()}
    rows = [
        [
            name,
            f"{times[name]:.1f}",
            f"{gains[name]:.1f}",
            f"{run.summary['simulated_us'] / 1000:.2f}",
            f"{run.summary['pauses']:,}",
            str(run.summary.get("reordered", "-")),
        ]
        for name, run in runs.items()
    ]
    headings = ["", "H0's mean FCT (us)", "% under plain", "All done (ms)", "Pauses", "Reordered"]
    return Measurement(
        {"percent_under_plain": gains[_ENHANCED], "reordered": runs[_ENHANCED].summary["reordered"]},
        gains[_ENHANCED] >= _LEAST_GAIN and all(run.is_clean() for run in outcomes),
        [Table("One trunk, shared by a victim and a culprit", headings, rows)],
    )


def _spill(trials: Trials) -> Measurement:
    def run(changes: Iterable[Mapping[str, object]]) -> list[_Outcome]:
        cases = zip(changes, seeds, strict=True)
        return _run(trials, "burst", [{**_BURST, **one, "seed": seed} for one, seed in cases])

    seeds = trials.seeds
    switches = sorted(make_topology(load_scenario(BUNDLED / "burst.toml")).switches)
    runs = {
        _PLAIN: run({"flow_control": "pfc"} for _ in seeds),
        _GREEDY: run({"flow_control": "spill"} for _ in seeds),
    }
    runs[_RANDOM] = run(
        {
            "flow_control": "spill",
            "spill_at": random.Random(seed).sample(switches, len(greedy.summary["spill_switches"])),
        }
        for seed, greedy in zip(seeds, runs[_GREEDY], strict=True)
    )
    paused = {name: [one.summary["paused_ports"] for one in each] for name, each in runs.items()}
    victims = {
        name: [one.mean_fct(plain.victims) for one, plain in zip(each, runs[_PLAIN], strict=True)]
        for name, each in runs.items()
    }
    rows = [
        [
            name,
            spread(paused[name], 0),
            spread(victims[name], 0),
            spread((one.summary["fct_us"]["mean"] for one in each), 0),
            spread(one.summary.get("spill_peak_bytes", 0) / 1e6 for one in each),
        ]
        for name, each in runs.items()
    ]
    measured = {
        "paused_ports_plain": mean(paused[_PLAIN]),
        "paused_ports_greedy": mean(paused[_GREEDY]),
        "paused_ports_random": mean(paused[_RANDOM]),
        "victim_fct_percent_under_plain": 100 * (1 - mean(victims[_GREEDY]) / mean(victims[_PLAIN])),
    }
    met = (
        2 * mean(paused[_GREEDY]) <= mean(paused[_PLAIN])
        and mean(paused[_GREEDY]) < mean(paused[_RANDOM])
        and measured["victim_fct_percent_under_plain"] > 0
        and all(one.is_clean() for each in runs.values() for one in each)
    )
    headings = ["", "Ports ever paused", "Victims' mean FCT (us)", "Mean FCT (us)", "Most spilled (MB)"]
    table = Table("Bursts, with no congestion control. The victims are those under plain PFC", headings, rows)
    return Measurement(measured, met, [table, ring_table(ring_runs(trials, ["Spill alone"]))])


CLAIMS = [
    Claim(
        "pfc-victim",
        "victim FCT over 40% lower",
        "victim: the mean FCT of H0 is at least 50% under plain PFC's, and nothing is reordered",
        _victim,
    ),
    Claim(
        "pfc-spill",
        "extra memory keeps pauses in a smaller area",
        "burst: with greedy placement at most half as many ports are ever paused, fewer than with the same "
        "memory placed at random, and victims' mean FCT falls",
        _spill,
    ),
]
