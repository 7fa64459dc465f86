"""PACC, NetCC and LCC in the network simulator."""

import pytest

from rocekit_sim.report.run import REPORT_FILE, result_files
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.errors import InputError


def incast(cc, senders, stop, **changes):
    shape = {"hosts": senders + 1, "bottleneck": [senders + 1, senders]}
    return simulate(load_scenario("incast", {"cc": cc, "stop": stop, **shape, **changes}))


def test_a_marker_keeps_the_link_busy_with_a_shorter_queue_than_none():
    without = incast("none", 4, "300us", path_window=0).summary["steady"]
    for cc in ("pacc", "netcc"):
        summary = incast(cc, 4, "4ms", path_window=0, **{f"{cc}.sender_qp": "told"}).summary
        assert summary["steady"]["utilisation"] > 0.8 and summary["cnps"] > 0 == summary["ecn_marks"]
        assert summary["steady"]["queue_bytes"] < without["queue_bytes"] / 10


@pytest.mark.parametrize("cc", ["pacc", "netcc"])
def test_by_default_a_switch_is_not_told_the_senders_qp(cc):
    assert getattr(load_scenario("incast", {"cc": cc}).settings, cc).sender_qp == "learnt"


def test_marks_come_only_until_the_senders_qp_is_learnt():
    def run(sender_qp):
        changes = {"pacc.sender_qp": sender_qp, "pacc.rdma_cm": False}
        return incast("pacc", 8, "1ms", path_window=0, **changes).summary

    learnt, unknown = run("learnt"), run("unknown")
    assert 0 < learnt["ecn_marks"] < learnt["cnps"] / 2
    assert 0 < unknown["cnps"] <= unknown["ecn_marks"]


@pytest.mark.parametrize("changes", [{}, {"loss": 0.02, "flow_control": "none"}], ids=["clean", "lossy"])
def test_lcc_is_fair_with_no_queue_even_if_feedback_is_lost(changes):
    steady = incast("lcc", 8, "1200us", **changes).summary["steady"]
    assert steady["utilisation"] > 0.9 and steady["jain"] > 0.98 and steady["queueing_us"] < 1


def test_the_report_plots_the_bottleneck():
    assert b"The bottleneck" in result_files(incast("lcc", 2, "100us", series=True))[REPORT_FILE]


@pytest.mark.parametrize(
    ("cc", "changes", "message"),
    [
        ("pacc", {"pacc.entries": 100}, "power of two"),
        ("pacc", {"pacc.target": "1GB"}, "target = 1,000,000,000 is out of range"),
        ("netcc", {"netcc.period": "1ns"}, "period = 1 is out of range"),
        ("dcqcn", {"dcqcn.increase_period": "1us"}, "at least cut_period"),
        ("lcc", {"lcc.span": "1s"}, "span = 1,000,000,000 is out of range"),
        ("lcc", {"bottleneck": [0, 1]}, "no link leads from node 0 to node 1"),
    ],
)
def test_bad_settings_are_refused_before_the_run(cc, changes, message):
    with pytest.raises(InputError, match=message):
        incast(cc, 2, "1ms", **changes)


@pytest.mark.full
@pytest.mark.parametrize("cc", ["pacc", "netcc"])
@pytest.mark.parametrize(("stop", "changes"), [("12ms", {}), ("60ms", {"path_window": 0})])
def test_twice_the_flows_that_the_table_holds_if_their_qps_are_told(cc, stop, changes):
    summary = incast(cc, 128, stop, **changes, **{f"{cc}.entries": 64, f"{cc}.sender_qp": "told"}).summary
    assert summary["untracked_packets"] > 0 and summary["steady"]["queue_bytes"] < 400_000


@pytest.mark.full
@pytest.mark.parametrize("cc", ["pacc", "netcc"])
def test_4096_flows_finish_without_a_drop(cc):
    workload = [{"kind": "incast", "size": "64KB"}] * 64
    changes = {"cc": cc, "hosts": 65, "workload": workload, "stop": "1s", f"{cc}.entries": 64}
    summary = simulate(load_scenario("incast", changes)).summary
    assert (summary["finished"], summary["drops"], summary["ending"]) == (4096, 0, "done")
    assert summary["pauses"] > 0
