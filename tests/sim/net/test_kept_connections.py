"""Connections that last across flows, and flows with a congestion control of their own."""

import random
from collections import Counter

import pytest

from rocekit_sim.scenario.scheme import Scheme
from rocekit_spec.errors import InputError
from tests.sim.networks import LEAF_SPINE, fct_ps, listed, run, star

RECOVERIES = ["sack", "gbn", "irn"]


class Connections(Scheme):
    def attach(self, network):
        self.opened, self.network = [], network
        network.on_connect.append(self.opened.append)


@pytest.mark.parametrize("recovery", RECOVERIES)
@pytest.mark.parametrize(("cc", "flow_control"), [("dcqcn", "pfc"), ("lcc", "none"), ("hpcc", "enhanced")])
def test_a_pair_has_one_connection_and_its_flows_finish_in_order(recovery, cc, flow_control):
    dice, seen = random.Random(1), Connections()
    flows = [
        (
            *dice.sample(range(4), 2),
            dice.choice([1, 1024, 3000, 20_000]),
            {"start": f"{dice.randrange(60)}us"},
        )
        for _ in range(80)
    ]
    changes = {"recovery": recovery, "cc": cc, "flow_control": flow_control, "loss": 0.03, "jitter": "1us"}
    result = run(LEAF_SPINE, listed(*flows), keep_connections=True, extra=[seen], **changes)
    assert result.summary["finished"] == 80 and not seen.network.connections
    assert Counter((one.src, one.dst) for one in seen.opened) == Counter({flow[:2] for flow in flows})
    for pair in {flow[:2] for flow in flows}:
        own = sorted(
            (one.started_ps, at) for at, one in enumerate(result.flows) if (one.src, one.dst) == pair
        )
        ends = [result.flows[at].finished_ps for _, at in own]
        assert ends == sorted(ends)
    resent = result.summary["data_packets"] - sum(-(-flow[2] // 1024) for flow in flows)
    assert result.summary["retransmissions"] == resent > 0


@pytest.mark.parametrize("recovery", RECOVERIES)
def test_messages_follow_each_other_without_a_gap(recovery):
    many = run(star(2), listed(*[(0, 1, 8192)] * 50), keep_connections=True, recovery=recovery).flows
    one = run(star(2), listed((0, 1, 8192 * 50)), recovery=recovery).flows[0]
    assert many[-1].finished_ps == pytest.approx(one.finished_ps, rel=0.003)
    assert many[0].finished_ps < one.finished_ps / 10


@pytest.mark.parametrize("keep", [False, True])
def test_only_a_kept_connection_remembers_its_rate(keep):
    crowd = [(host, 4, 300_000) for host in range(4)]
    flows = listed(*crowd, (0, 4, 100_000, {"after": [0, 1, 2, 3]}))
    last = run(star(5), flows, cc="dcqcn", kmin="10KB", kmax="40KB", keep_connections=keep).flows[-1]
    assert fct_ps(last) > 1.5 * last.ideal_ps if keep else fct_ps(last) < 1.02 * last.ideal_ps


def test_a_failed_connection_fails_what_it_holds_and_the_next_flow_opens_another():
    seen = Connections()
    flows = listed((0, 1, 50_000), (0, 1, 10), (0, 1, 10, {"start": "5ms"}))
    faults = {"links": [{"link": [1, 2], "down": "3us", "up": "4ms"}]}
    changes = {"recovery": "gbn", "transport.timeout": "100us", "retry_limit": 1, "faults": faults}
    result = run(star(2), flows, keep_connections=True, extra=[seen], **changes)
    assert [(flow.failed, flow.finished_ps > 0) for flow in result.flows] == [(True, False)] * 2 + [
        (False, True)
    ]
    assert len(seen.opened) == 2 and result.summary["ending"] == "done"


def test_an_idle_connection_lasts_through_a_long_silence():
    flows = run(star(2), listed((0, 1, 9000), (0, 1, 9000, {"start": "3s"})), keep_connections=True).flows
    assert fct_ps(flows[1]) == pytest.approx(fct_ps(flows[0]), rel=0.01)


def test_two_congestion_controls_share_a_link():
    seen = Connections()
    flows = listed((0, 3, 800_000, {"cc": "HPCC"}), (1, 3, 800_000, {"cc": "lcc"}), (2, 3, 800_000))
    summary = run(star(4), flows, extra=[seen]).summary
    assert [type(one.control).__name__ for one in seen.opened] == ["Hpcc", "LccSender", "CongestionControl"]
    assert [one.agent is not None for one in seen.opened] == [False, True, False]
    times = {name: found["mean_fct_us"] for name, found in summary["by_cc"].items()}
    assert times["none"] < 0.9 * min(times["hpcc"], times["lcc"])


@pytest.mark.parametrize("cc", ["hpcc", "timely", "dcqcn", "lcc", "pacc"])
def test_a_workload_s_control_is_the_scenario_s(cc):
    workload = {"kind": "incast", "size": "200KB"}
    own, shared = run(star(4), [workload | {"cc": cc}]), run(star(4), [workload], cc=cc)
    assert [flow.finished_ps for flow in own.flows] == [flow.finished_ps for flow in shared.flows]


@pytest.mark.parametrize(
    ("cc", "message"), [("pacc", "pacc and dcqcn cannot share"), ("mine.py", "takes one of none, ")]
)
def test_controls_that_cannot_be_a_flow_s_own_are_refused(cc, message):
    with pytest.raises(InputError, match=message):
        run(star(3), listed((0, 2, 1, {"cc": cc}), (1, 2, 1)), cc="dcqcn")
