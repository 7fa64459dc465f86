"""Paths chosen by the sender, over switches that only hash."""

import pytest

from tests.sim.networks import listed, run

WIRE_SHARE = 1024 / 1126
"""The payload in a stamped packet."""


def across(spines, flows, stop, **changes):
    """The summary of long flows from one leaf to the other, at 40 Gb/s."""
    shape = {"kind": "leaf-spine", "leaves": 2, "spines": spines, "hosts_per_switch": flows}
    workload = listed(*((host, flows + host, "4GB") for host in range(flows)))
    gauge = {"stop": stop, "series": True, "bottleneck": [0, 2 * flows], "flow_control": "none"}
    return run(shape, workload, **{"cc": "lcc", "routing": "sender"} | gauge | changes).summary


def carried(summary, start_us, end_us):
    """In links' worth."""
    series = summary["series"]
    first, last = round(start_us / series["step_us"]), round(end_us / series["step_us"])
    return sum(sum(flow[first:last]) for flow in series["goodput_gbps"]) / (last - first) / 40 / WIRE_SHARE


@pytest.mark.parametrize("cc", ["lcc", pytest.param("dcqcn", marks=pytest.mark.full)])
@pytest.mark.parametrize(("spines", "flows"), [(2, 1), (4, 4), pytest.param(8, 8, marks=pytest.mark.full)])
def test_a_dead_spine_is_left_within_20_round_trips_with_no_reroute(cc, spines, flows):
    dead = [{"link": [2 * flows + leaf, 2 * flows + 2], "down": "200us"} for leaf in range(2)]
    summary = across(spines, flows, "600us", cc=cc, faults={"reroute": "1s", "links": dead})
    rtt = summary["base_rtt_us"]
    assert carried(summary, 200 + 10 * rtt, 200 + 20 * rtt) > 0.9 * min(flows, spines - 1)
    assert carried(summary, 200 + 20 * rtt, 590) > 0.9 * min(flows, spines - 1)


def test_a_slow_spine_gets_only_what_it_can_carry():
    summary = across(4, 4, "600us", slow_spines=1)
    assert carried(summary, 200, 590) > 0.9 * 3.25
    assert summary["retransmissions"] < 0.02 * summary["data_packets"]
