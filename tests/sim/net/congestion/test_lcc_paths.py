"""LCC on paths that differ, change, lose packets, and have more than one bottleneck."""

from itertools import pairwise
from statistics import mean

import pytest

from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.parameters import LinkParameters
from tests.sim.networks import incast, listed, run, star

full = pytest.mark.full


def wired(folder, switches, links):
    """Each link is two nodes, Gb/s and microseconds."""
    nodes = 1 + max(max(a, b) for a, b, *_ in links)
    lines = [f"{nodes} {len(switches)} {len(links)}", " ".join(map(str, switches))]
    lines += [f"{a} {b} {rate}Gbps {delay}us 0" for a, b, rate, delay in links]
    (folder / "topology.txt").write_text("\n".join(lines))
    return {"kind": "file", "file": str(folder / "topology.txt")}


def long_flows(topology, flows, bottleneck, stop, **changes):
    """The steady state, with each flow's goodput. A flow is a source, a destination and a start in us."""
    workload = listed(*((src, dst, "4GB", {"start": f"{start}us"}) for src, dst, start in flows))
    changes = {"cc": "lcc", "bottleneck": bottleneck, "stop": stop, "series": True} | changes
    summary = run(topology, workload, **changes).summary
    return summary["steady"] | {"gbps": [mean(each[400:]) for each in summary["series"]["goodput_gbps"]]}


def trunk(count, apart_us, stop, **changes):
    flows = [(host, count + host, apart_us * host) for host in range(count)]
    shape = {"kind": "dumbbell", "hosts_per_switch": count}
    return long_flows(shape, flows, [2 * count, 2 * count + 1], stop, **changes)


@pytest.mark.parametrize(
    ("longer_us", "most_us"), [(3, 2300), (10, 2400), pytest.param(40, 3500, marks=full)]
)
def test_a_longer_path_is_not_a_queue(tmp_path, longer_us, most_us):
    ends = [(0, 2, 100, 1), (1, 3, 100, 1), (2, 4, 100, 1), (4, 3, 100, 1), (5, 3, 100, 1)]
    topology = wired(tmp_path, [2, 3, 4, 5], [*ends, (2, 5, 100, 1 + longer_us)])
    faults = [{"link": [2, 4], "down": "200us"}, {"link": [2, 5], "down": "0us", "up": "50us"}]
    summary = run(topology, listed((0, 1, "20MB")), cc="lcc", **{"faults.links": faults}).summary
    assert summary["fct_us"]["max"] < most_us


@pytest.mark.parametrize(
    ("hops", "rate", "least"),
    [(5, 10, 0.1), pytest.param(3, 40, 0.15, marks=full), pytest.param(2, 100, 0.2, marks=full)],
)
def test_a_flow_over_several_bottlenecks_gets_its_share(tmp_path, hops, rate, least):
    switches = list(range(2 + 2 * hops, 3 + 3 * hops))
    pairs = [(0, switches[0]), (1, switches[-1])]
    for hop, (near, far) in enumerate(pairwise(switches)):
        pairs += [(2 + 2 * hop, near), (3 + 2 * hop, far), (near, far)]
    topology = wired(tmp_path, switches, [(a, b, rate, 1) for a, b in pairs])
    steady = long_flows(topology, [(2 * at, 2 * at + 1, 0) for at in range(hops + 1)], switches[:2], "3ms")
    assert steady["gbps"][0] > least * rate and steady["utilisation"] > 0.95


@pytest.mark.parametrize(("cc", "stop"), [("lcc", "1ms"), pytest.param("dcqcn", "8ms", marks=full)])
def test_a_queue_on_the_way_back_does_not_slow_the_way_out(cc, stop):
    flows = [(0, 9, 0), *((9 + host, host, 0) for host in range(1, 9))]
    shape = {"kind": "dumbbell", "hosts_per_switch": 9}
    assert long_flows(shape, flows, [18, 19], stop, cc=cc, acks_first=False)["utilisation"] > 0.9


def test_loss_is_not_congestion():
    steady = trunk(2, 100, "2ms", loss=0.05, flow_control="none")
    assert steady["utilisation"] > 0.95 and steady["jain"] > 0.95


@full
def test_flows_with_different_rtts_share_a_last_hop_evenly_and_a_trunk_roughly(tmp_path):
    senders = [(0, 4, 40, 1), (1, 4, 40, 25)]
    topology = wired(tmp_path, [4, 5], [*senders, (4, 5, 100, 1), (5, 2, 40, 1), (5, 3, 40, 1)])
    assert long_flows(topology, [(0, 2, 0), (1, 2, 300)], [5, 2], "3ms")["jain"] > 0.99
    topology = wired(tmp_path, [4, 5], [*senders, (4, 5, 40, 1), (5, 2, 40, 1), (5, 3, 40, 1)])
    assert long_flows(topology, [(0, 2, 0), (1, 3, 300)], [4, 5], "8ms")["jain"] > 0.8


def test_flows_that_began_behind_a_queue_find_the_paths_own_delay():
    steady = trunk(16, 50, "5ms")
    assert steady["jain"] > 0.9 and steady["queueing_us"] < 12


@full
def test_a_standing_queue_does_not_grow_as_the_clocks_drift():
    """ACKs that share the last hop, which the receiver does not count, keep a queue there."""
    flows = [*((host, 8, 0) for host in range(8)), (8, 0, 0)]
    assert long_flows(star(9), flows, [9, 8], "100ms", mtu=4096)["queueing_us"] < 8


@pytest.mark.parametrize(("rtt_us", "senders"), [(20, 1), (50, 8), pytest.param(200, 2, marks=full)])
def test_the_cores_reset_values_suit_any_rtt(rtt_us, senders):
    link = LinkParameters(link_mbps=100_000)
    reset = LccSettings.suited(link)
    fitted = LccSettings.suited(link, 1000 * rtt_us, first_window=reset.first_window)
    assert fitted == reset
    shape = star(senders + 1, rate="100Gbps", delay=f"{rtt_us / 4}us")
    changes = {"lcc.first_window": reset.first_window, "buffer": "64MB", "stop": f"{30 * rtt_us}us"}
    steady = run(shape, incast("4GB"), cc="lcc", bottleneck=[senders + 1, senders], **changes).summary[
        "steady"
    ]
    assert steady["utilisation"] > 0.97 and steady["jain"] > 0.99


def test_an_incast_that_overflows_a_small_buffer_ends_on_time():
    changes = {"flow_control": "none", "buffer": "400KB", "mtu": 4096}
    summary = run(star(33, rate="100Gbps", delay="3us"), incast("500KB"), cc="lcc", **changes).summary
    assert summary["drops"] > 500 and summary["fct_us"]["max"] < 1.15 * 32 * 500_000 * 8 / 97_500
