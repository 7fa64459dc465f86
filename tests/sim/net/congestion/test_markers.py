"""PACC and NetCC with no setting given and the sender's QP learnt, over rates, RTTs and paths."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from rocekit_sim.net.congestion.markers import MarkerAgent
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.scheme import Scheme
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.congestion.markers import PaccSettings

full = pytest.mark.full
both = pytest.mark.parametrize("cc", ["pacc", "netcc"])
CELLS = [*itertools.product((10, 100, 400), (4, 20, 200), (2, 8, 64)), (25, 50, 20), (200, 8, 5)]
_IN_A_CHILD = """
import json, sys
from rocekit.native import use_compiled_simulator
use_compiled_simulator()
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate
json.dump(simulate(load_scenario(*json.load(sys.stdin))).summary, sys.stdout)
"""


def plain(scenario, changes):
    return simulate(load_scenario(scenario, changes)).summary


def compiled(scenario, changes):
    """For long runs. The simulator is plain Python in this process."""
    command, job = [sys.executable, "-c", _IN_A_CHILD], json.dumps([scenario, changes])
    return json.loads(subprocess.run(command, input=job, capture_output=True, text=True, check=True).stdout)


def incast(run, cc, senders, **changes):
    shape = {"hosts": senders + 1, "bottleneck": [senders + 1, senders], "size": "4GB"}
    return run("incast", {"cc": cc, **shape, **changes})


def on_path(run, cc, gbps, rtt_us, senders, **changes):
    path = {"topology.rate": f"{gbps}Gbps", "topology.delay": f"{250 * rtt_us}ns"}
    sizes = {
        "stop": f"{max(12_000, 300 * rtt_us)}us",
        "buffer": (9 << 20) + 250 * (senders + 1) * gbps * rtt_us,
    }
    return incast(run, cc, senders, **path | sizes | changes)["steady"]


@both
@pytest.mark.parametrize(
    ("run", "cell"),
    [(plain, (10, 20, 8)), *(pytest.param(compiled, it, marks=full, id=str(it)) for it in CELLS)],
)
def test_long_flows_fill_the_link_and_share_it(cc, run, cell):
    steady = on_path(run, cc, *cell)
    assert steady["utilisation"] >= 0.9 and steady["jain"] >= 0.95


@full
def test_netcc_is_fair_at_400g():
    assert on_path(compiled, "netcc", 400, 8, 8, stop="10ms", buffer="64MB")["jain"] >= 0.95


@full
@pytest.mark.parametrize("window", [{}, {"path_window": 0}], ids=["window", "no window"])
@pytest.mark.parametrize("senders", [2, 16, 64])
def test_pacc_is_stable(senders, window):
    steady = incast(compiled, "pacc", senders, **window)["steady"]
    assert steady["utilisation"] >= 0.95 and steady["jain"] >= 0.98
    assert steady["queue_bytes"] < 2 * PaccSettings.target


@full
def test_netcc_gives_a_flow_its_share_of_three_bottlenecks(tmp_path):
    links = [(0, 8), (1, 11), (2, 8), (3, 9), (4, 9), (5, 10), (6, 10), (7, 11), (8, 9), (9, 10), (10, 11)]
    topology = tmp_path / "parking.txt"
    topology.write_text("12 4 11\n8 9 10 11\n" + "".join(f"{a} {b} 40Gbps 1us 0\n" for a, b in links))
    flows = [{"src": src, "dst": src + 1, "size": "1GB", "start": "0us"} for src in range(0, 8, 2)]
    changes = {
        "topology": {"kind": "file", "file": str(topology)},
        "workload": [{"kind": "list", "flows": flows}],
    }
    summary = compiled(
        "incast", changes | {"cc": "netcc", "stop": "8ms", "bottleneck": [9, 10], "series": True}
    )
    assert np.mean(summary["series"]["goodput_gbps"][0]) >= 6 and summary["steady"]["utilisation"] > 0.9


@both
def test_rdma_cm_leaves_nothing_to_mark_at_the_last_hop(cc):
    summary = incast(plain, cc, 8, stop="200us", path_window=0)
    assert summary["cnps"] > 0 == summary["ecn_marks"]


def test_a_port_in_the_fabric_learns_only_from_what_passes_it():
    class Lessons(Scheme):
        def summarise(self, network, summary):
            self.shares = {True: [], False: []}
            for port in (port for switch in network.switches.values() for port in switch.ports):
                if isinstance(port.agent, MarkerAgent) and (marker := port.agent.marker):
                    flows = [entry.signature for entry in marker.table.entries if entry.signature >= 0]
                    known = [marker.senders.on_packet(flow, 0, 0) >= 0 for flow in flows]
                    self.shares[port.peer in network.switches] += known

    lessons = Lessons()
    simulate(
        load_scenario(
            "fabric",
            {"cc": "pacc", "sizes": "hadoop", "flows": 300, "seed": 100, "stop": "100us", "load": 0.7},
        ),
        extra=[lessons],
    )
    assert np.mean(lessons.shares[False]) > 0.95 and 0 < np.mean(lessons.shares[True]) < 0.25


@full
@pytest.mark.parametrize("keep", [False, True])
def test_pacc_gains_on_dcqcn_in_bursts(keep):
    def mean_fct(**changes):
        times = {"workload.0.duration": "3ms", "workload.1.duration": "3ms"}
        shared = {"sizes": "hadoop", "path_window": 0, "keep_connections": keep, **times}
        # One seed says little: the gain on the faster DCQCN runs from 7% to 45%.
        runs = [compiled("burst", shared | changes | {"seed": seed}) for seed in range(100, 105)]
        return np.mean([it["fct_us"]["mean"] for it in runs])

    ours = mean_fct(cc="pacc")
    assert ours < 0.9 * mean_fct() and ours < 0.85 * mean_fct(**{"dcqcn.increase_period": "55us"})
