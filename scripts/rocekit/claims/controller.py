"""The controller's RAM and packet rate, from its exported Verilog."""

import statistics

from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.figures import spread
from rocekit.cores import CONTROLLER
from rocekit_spec.sack.parameters import ControllerParameters

_MOST_BYTES = 6800
_LEAST_ENGINE_SPEEDUP = 12


def _ram(trials: Trials) -> Measurement:
    from rocekit.export import export
    from rocekit.synthesis import ram_inventory

    rams = ram_inventory(export(CONTROLLER, ControllerParameters()).verilog, CONTROLLER.top)
    total = sum(ram.bits for ram in rams) / 8
    rows = [[it.name.removeprefix("core."), str(it.depth), str(it.width), f"{it.bits / 8:g}"] for it in rams]
    table = Table("Every RAM in the default core", ["RAM", "Depth", "Width", "Bytes"], rows)
    return Measurement({"ram_bytes": total}, total <= _MOST_BYTES, [table])


def _rate(trials: Trials) -> Measurement:
    from rocekit.verify.sack.bench import TARGETS, bench, measure

    parameters, (first, *others) = ControllerParameters(), trials.seeds
    results = bench(parameters, list(TARGETS), first)
    runs = {
        case: [result, *(measure(parameters, case, seed=seed) for seed in others)]
        for case, result in results.items()
    }
    rates = {case: [run["packets_per_cycle"] for run in each] for case, each in runs.items()}
    measured = {case: statistics.mean(each) for case, each in rates.items()}
    measured["engine_speedup"] = results["cold"]["engine_speedup"]
    met = all(min(rates[case]) >= target for case, target in TARGETS.items())
    rows = [[case, spread(rates[case], 4), str(target)] for case, target in TARGETS.items()]
    table = Table("Accepted packets a cycle", ["Case", "Measured", "Target"], rows)
    return Measurement(measured, met and measured["engine_speedup"] >= _LEAST_ENGINE_SPEEDUP, [table])


CLAIMS = [
    Claim(
        "controller-ram",
        "6.8 KB on chip for 256K connections",
        f"at most {_MOST_BYTES:,} B of RAM, counted from the netlist, for 262,144 connections",
        _ram,
    ),
    Claim(
        "controller-rate",
        "40 Gb/s, 512 concurrent connections",
        "all 14 cases of `bench controller` at their targets, and 16 engines 12 times as fast as one",
        _rate,
    ),
]
