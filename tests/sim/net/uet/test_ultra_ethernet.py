"""UET, NSCC and trimming in a network."""

import pytest

from rocekit_sim.report.run import result_files
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.errors import InputError
from tests.sim.networks import LEAF_SPINE, fct_ps, incast, listed, outcome, run, star

FAST = {"rate": "100Gbps"}


def htsim(topology, workload, **changes):
    return run(topology, workload, **{"preset": "htsim", "cc": "nscc", **changes})


def switch_ports(result):
    return [port for switch in result.monitor.network.switches.values() for port in switch.ports]


@pytest.mark.parametrize(
    ("topology", "queue", "marking"),
    [
        ({"kind": "fat-tree", "k": 4, **FAST}, 43, [9, 35]),
        (LEAF_SPINE | FAST, 29, [6, 24]),
        (LEAF_SPINE | {"rate": "400Gbps"}, 101, [21, 81]),
    ],
)
def test_queues_follow_the_longest_path_though_no_flow_takes_it(topology, queue, marking):
    """The first two are what htsim reports, in packets."""
    summary = htsim(topology, listed((0, 1, 1))).summary
    assert summary["queue_bytes"] == queue * 4150
    assert summary["ecn_bytes"] == [packets * 4150 for packets in marking]


@pytest.mark.parametrize("size", [1, 4086, 4087, 1_000_000])
def test_a_lone_flow_runs_at_line_rate(size):
    (flow,) = htsim(star(2, **FAST), listed((0, 1, size))).flows
    assert flow.ideal_ps <= fct_ps(flow) <= flow.ideal_ps + 64 * 80


@pytest.mark.parametrize("changes", [{}, {"from_bdp": False, "buffer": "200KB"}], ids=["fixed", "shared"])
def test_each_trimmed_packet_is_sent_once_more_and_none_is_lost(changes):
    result = htsim(star(17, **FAST), incast(200_000), **changes)
    summary, ports = result.summary, switch_ports(result)
    assert summary["retransmissions"] == summary["trimmed"] > 100
    assert (summary["finished"], summary["drops"], summary["timeouts"]) == (16, 0, 0)
    assert summary["fct_us"]["max"] < 1.3 * 16 * 200_000 * 8 / 100e3
    assert sum(port.marks for port in ports) == summary["ecn_marks"]
    assert max(port.peak_bytes for port in ports) <= summary.get("queue_bytes", 200_000)
    assert ports[0].switch.buffer.free == ports[0].switch.plan.buffer


def test_a_flood_of_headers_is_dropped_in_part_and_leaves_data_a_turn():
    result = htsim(star(101, **FAST), incast(400_000), cc="none", depth=0.2, stop="30us")
    assert sum(port.drops for port in switch_ports(result)) == result.summary["drops"] > 0
    assert result.summary["bytes"]["payload_delivered"] > 5 * 4086


def test_the_sender_uses_every_path_where_ecmp_has_one():
    thin, flow = LEAF_SPINE | FAST | {"trunk_rate": "25Gbps"}, listed((0, 2, 1_000_000))
    goodput = {
        routing: htsim(thin, flow, routing=routing).summary["goodput_gbps"] for routing in ("ecmp", "sender")
    }
    assert goodput["ecmp"] < 25 < 60 < goodput["sender"]


@pytest.fixture
def slow_spine(tmp_path):
    """Hosts 0 and 1 on leaves 2 and 3. Of the spines 4 to 7, the first runs at a twentieth of the rate."""
    trunks = [f"{leaf} {spine} {5 if spine == 4 else 100}Gbps" for leaf in (2, 3) for spine in range(4, 8)]
    links = [f"{link} 1us 0" for link in ["0 2 100Gbps", "1 3 100Gbps", *trunks]]
    (tmp_path / "topology.txt").write_text("\n".join(["8 6 10", "2 3 4 5 6 7", *links]))
    return {"kind": "file", "file": str(tmp_path / "topology.txt")}


def test_a_slow_port_has_a_shorter_queue_and_marks_sooner(slow_spine):
    ports = switch_ports(htsim(slow_spine, listed((0, 1, 1)), depth=4))
    assert {(port.rate // 10**9, port.limit + 4150, port.marker.kmax) for port in ports} == {
        (100, 4 * 120_350, 99_600),
        (5, 4 * 120_350 // 20, 99_600 // 20),
    }


@pytest.mark.parametrize(
    ("news", "changes"), [("trimmed", {"mark_from": 9, "mark_to": 9}), ("ecn_marks", {"depth": 32})]
)
def test_the_sender_leaves_a_path_that_trims_or_marks(slow_spine, news, changes):
    chosen, blind = (
        htsim(slow_spine, listed((0, 1, 4_000_000)), routing=routing, cc="none", **changes).summary[news]
        for routing in ("sender", "spray")
    )
    assert 0 < chosen < blind / 20


def test_the_timeout_grows_with_a_deep_queue():
    summary = run(star(17), incast(300_000), recovery="uet", flow_control="none", timeout="60us").summary
    assert summary["retransmissions"] < summary["data_packets"] / 20


@pytest.mark.parametrize("trimming", [True, False])
@pytest.mark.parametrize(
    "faults",
    [{"loss": 0.05, "jitter": "2us"}, {"reroute": "1s", "links": [{"link": [4, 6], "down": "10us"}]}],
    ids=["loss", "dead-link"],
)
def test_losses_are_repaired(faults, trimming):
    summary = htsim(LEAF_SPINE, listed((0, 2, 500_000)), faults=faults, trimming=trimming).summary
    assert summary["finished"] == 1
    assert 0 < summary["retransmissions"] <= 2 * summary["drops"]


def test_without_trimming_a_probe_finds_a_lost_tail_before_the_timeout():
    faults = {"reroute": "1s", "links": [{"link": [1, 2], "down": "1us", "up": "5us"}]}
    probed, waited = (
        htsim(star(2), listed((0, 1, 100)), faults=faults, trimming=False, tail_probe=probe).summary
        for probe in (True, False)
    )
    assert (probed["probes"], probed["timeouts"], waited["timeouts"]) == (1, 0, 1)
    assert probed["fct_us"]["max"] < waited["fct_us"]["max"] / 4


@pytest.mark.parametrize("trimming", [True, False])
def test_a_connection_that_is_kept_carries_each_message_through_loss(trimming):
    sizes = [1, 50_000, 4086, 300, 200_000]
    flows = [(src, 2, size, {"start": f"{at * 20}us"}) for at, size in enumerate(sizes) for src in (0, 1)]
    result = htsim(LEAF_SPINE, listed(*flows), keep_connections=True, loss=0.05, trimming=trimming)
    assert result.summary["finished"] == 10
    assert result.summary["retransmissions"] > 0


def test_a_flow_fails_when_its_retries_are_spent():
    summary = htsim(star(2), listed((0, 1, 100)), loss=1, retry_limit=2).summary
    assert (summary["failed"], summary["retransmissions"]) == (1, 2)


def test_flows_that_wait_long_for_their_turn_do_not_time_out():
    summary = htsim(star(2, **FAST), listed(*[(0, 1, 20_000)] * 60)).summary
    assert (summary["finished"], summary["timeouts"]) == (60, 0)


@pytest.mark.parametrize(
    ("recovery", "flow_control"), [("sack", "none"), ("irn", "pfc"), ("gbn", "pfc"), ("uet", "enhanced")]
)
def test_nscc_drains_the_queue_of_an_incast_under_each_recovery(recovery, flow_control):
    changes = {"recovery": recovery, "flow_control": flow_control, "from_bdp": True, "stop": "500us"}
    result = run(star(9), incast(10_000_000), cc="nscc", **changes)
    first_windows = 8 * 1.5 * result.summary["base_rtt_us"] * 5000
    assert result.summary["goodput_gbps"] > 34
    assert switch_ports(result)[-1].queued_bytes() < first_windows / 3


@pytest.mark.parametrize("cc", ["dcqcn", "lcc", "hpcc"])
def test_other_controls_are_trimmed_less_than_none(cc):
    ours, none = (htsim(star(5), incast(400_000), cc=name).summary for name in (cc, "none"))
    assert ours["finished"] == 4
    assert 0 < ours["trimmed"] < none["trimmed"] / 3


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        ({"preset": "htsim", "recovery": "sack"}, "with sack set trimming=false"),
        ({"routing": "sender", "recovery": "irn"}, "only the recoveries sack and uet"),
        ({"preset": "htsim", "flow_control": "pfc"}, "flow_control=none, or trimming=false"),
        ({"from_bdp": True, "depth": 2}, "leave queues.depth out"),
        ({"mark_to": 0.5}, "needs queues.from_bdp"),
        ({"mark_from": 0.9}, "mark_from must not be over mark_to"),
        ({"paths": 48}, "power of two"),
        ({"link_layer": "infiniband", "from_bdp": True}, "leave queues out"),
    ],
)
def test_what_makes_no_sense_is_refused(changes, cure):
    with pytest.raises(InputError, match=cure):
        run(star(2), listed((0, 1, 1)), **changes)


def test_a_setting_that_is_not_used_draws_a_warning():
    (warning,) = htsim(star(2), listed((0, 1, 1)), kmin="1KB").summary["warnings"]
    assert "not used: kmin." in warning


def test_the_report_names_the_ports_that_trim_and_its_scenario_runs_again(tmp_path):
    result = htsim(star(5), incast(100_000))
    files = result_files(result)
    assert f"<td>5</td><td>4</td><td>{result.summary['trimmed']}</td>" in files["report.html"].decode()
    (tmp_path / "again.toml").write_bytes(files["scenario.toml"])
    assert outcome(simulate(load_scenario(tmp_path / "again.toml")).summary) == outcome(result.summary)
