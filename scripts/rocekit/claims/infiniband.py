"""InfiniBand on the parking lot: what congestion control does, and that a tap only watches."""

import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.figures import spread
from rocekit_sim.report.summary import Summary
from rocekit_sim.scenario.loading import BUNDLED, load_scenario

_ROUND_ROBIN = [1 / 6, 1 / 6, 1 / 6, 1 / 3, 1 / 3]
_STREAMS = ["Victim", "Far 1", "Far 2", "Near 1", "Near 2"]
_MOST_SHARE_ERROR = 0.05
_MOST_VICTIM_WITHOUT, _LEAST_VICTIM, _LEAST_JAIN = 0.5, 0.9, 0.95
_OFF, _ON = "Off", "On"
_VARIANTS: dict[str, dict[str, object]] = {
    _OFF: {"congestion_control": False},
    _ON: {},
    "  threshold 1": {"infiniband.threshold": 1},
    "  marking rate 1, timer 150": {"infiniband.marking_rate": 1, "infiniband.ccti_timer": 150},
    "  marking rate 256": {"infiniband.marking_rate": 256},
    "  increase 8": {"infiniband.ccti_increase": 8},
    "  timer 5": {"infiniband.ccti_timer": 5},
    "  timer 1000": {"infiniband.ccti_timer": 1000},
}

_HOT_LINK, _TRUNK = [9, 5], [8, 9]
_OBSERVED_PHASE = "1ms"
_PACKETS_THROUGH_THE_CORE = 20_000
_NOT_OF_THE_NETWORK = ("cpu_seconds", "taps", "details", "warnings")


def _last_phase(runs: list[Summary], name: str) -> list[Any]:
    return [run["infiniband"]["phases"][-1][name] for run in runs]


def _shares(runs: list[Summary], stream: int) -> list[float]:
    return [each[stream]["gbps"] / each[stream]["offered_gbps"] for each in _last_phase(runs, "streams")]


def _congestion_control(trials: Trials) -> Measurement:
    runs = trials.run("parking", _VARIANTS)
    errors = [
        abs(share / want - 1) for at, want in enumerate(_ROUND_ROBIN) for share in _shares(runs[_OFF], at)
    ]
    measured = {
        "victim_rate_without": mean(_last_phase(runs[_OFF], "victim_rate")),
        "victim_rate_with": mean(_last_phase(runs[_ON], "victim_rate")),
        "jain_with": mean(_last_phase(runs[_ON], "fairness")),
        "round_robin_error": max(errors),
    }
    met = (
        measured["victim_rate_without"] < _MOST_VICTIM_WITHOUT
        and measured["victim_rate_with"] >= _LEAST_VICTIM
        and measured["jain_with"] >= _LEAST_JAIN
        and measured["round_robin_error"] <= _MOST_SHARE_ERROR
    )
    figures = ("victim_rate", "fairness", "throughput")
    tables = [
        Table(
            "With all four contributors sending",
            ["Congestion control", "Victim, of its rate", "Jain", "Throughput, of the fair total"],
            [[name, *(spread(_last_phase(runs[name], it), 3) for it in figures)] for name in runs],
        ),
        Table(
            "Shares of a host's link",
            ["", *_STREAMS],
            [
                ["Round-robin predicts", *(f"{share:.3f}" for share in _ROUND_ROBIN)],
                *([name, *(spread(_shares(runs[name], at), 3) for at in range(5))] for name in (_OFF, _ON)),
            ],
        ),
    ]
    return Measurement(measured, met, tables)


def _watch(seed: int) -> tuple[dict[str, int], dict[str, int], bool, list[bytes]]:
    """The simulator's counts and its capture's, whether the run was as one without taps, and the packets."""
    from rocekit.observe.analysis import observe
    from rocekit_sim.scenario.infiniband.taps import Taps
    from rocekit_sim.scenario.simulation import simulate

    changes: dict[str, object] = {"seed": seed, "traffic.phase": _OBSERVED_PHASE}
    plain = simulate(load_scenario(BUNDLED / "parking.toml", changes))
    links = [{"link": link, "records": 200_000} for link in (_HOT_LINK, _TRUNK)]
    tapped = simulate(load_scenario(BUNDLED / "parking.toml", changes | {"tap": links}))
    outcomes = [
        (
            {name: value for name, value in run.summary.items() if name not in _NOT_OF_THE_NETWORK},
            [(flow.delivered, flow.finished_ps) for flow in run.flows],
            [(sample.time, sample.queues, sample.flows) for sample in run.monitor.samples],
        )
        for run in (plain, tapped)
    ]
    taps = next(scheme for scheme in tapped.schemes if isinstance(scheme, Taps))
    name = tapped.summary["taps"][0]["file"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(taps.files()[name])
        seen = observe(Path(folder, name)).summary
    # The receiving adapter and the flows keep these counts, and know nothing of the tap.
    adapter: Any = plain.monitor.network.ports[_HOT_LINK[1]][0]
    data = sum(flow.delivered for flow in plain.flows if flow.dst == _HOT_LINK[1])
    packets = data // plain.scenario.settings.transport.mtu + int(adapter.fecns)
    own = {
        "packets": packets,
        "fecn": int(adapter.fecns),
        "becn": int(adapter.fecns),
        "bad_icrc": 0,
        "bad_vcrc": 0,
    }
    heads = [record.head for record in taps.taps[name].ring]
    return own, {count: seen[count] for count in own}, outcomes[0] == outcomes[1], heads


def _through_the_core(packets: list[bytes]) -> tuple[int, int]:
    """The cycles that the link lost, and the core's outputs to it. Its records must equal the model's."""
    from rocekit.cores import IB_TAP
    from rocekit.export import export
    from rocekit.harness.verilated import VerilatedRig
    from rocekit.verify.infiniband.bench import run_tap
    from rocekit_spec.infiniband.parameters import TapParameters

    design = export(IB_TAP, TapParameters())
    with VerilatedRig(design) as rig:
        pace = run_tap(rig, TapParameters(), packets)
    cycles = len(packets) / pace["packets_per_cycle"]
    outputs = [port for port in design.ports if "_link_" in port.name and not port.is_input]
    return round(cycles * (1 - pace["busy"])), len(outputs)


def _observation(trials: Trials) -> Measurement:
    rows, disturbed, differing, marks = [], 0, 0, 0
    for seed in trials.seeds:
        own, seen, is_same, packets = _watch(seed)
        disturbed += not is_same
        differing += sum(own[count] != seen[count] for count in own)
        marks += own["fecn"]
        rows.append([str(seed), "yes" if is_same else "NO", *(f"{own[it]:,} / {seen[it]:,}" for it in own)])
    lost_cycles, outputs = _through_the_core(packets[:_PACKETS_THROUGH_THE_CORE])
    measured = {
        "runs_disturbed": disturbed,
        "counts_that_differ": differing,
        "core_cycles_lost": lost_cycles,
        "core_outputs_to_the_link": outputs,
    }
    tables = [
        Table(
            "The hot link: the simulator's counts / the capture's",
            ["Seed", "Same run as untapped", "Packets", "FECN", "BECN", "Bad ICRC", "Bad VCRC"],
            rows,
        ),
        Table(
            "The same packets past ib_tap's Verilog, whose records equal the model's",
            ["Packets", "Cycles that the link lost", "Outputs to the link"],
            [[f"{min(len(packets), _PACKETS_THROUGH_THE_CORE):,}", str(lost_cycles), str(outputs)]],
        ),
    ]
    return Measurement({**measured, "marks": marks}, marks > 0 and not any(measured.values()), tables)


CLAIMS = [
    Claim(
        "ib-cc",
        "congestion control's effect, by parameter",
        "parking: without it the victim gets under half its rate, in the shares that round-robin predicts; "
        "with it 90%, and Jain 0.95 among the contributors",
        _congestion_control,
    ),
    Claim(
        "ib-observe",
        "observing does not disturb",
        "the tap changes no packet and no cycle of the data path; counts from the capture equal the "
        "simulator's own",
        _observation,
    ),
]
