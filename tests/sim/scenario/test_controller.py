"""The controller's size follows the network, and a window that binds is named."""

import pytest

from rocekit_sim.scenario.controller import fit_controller
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.planning import make_plan
from rocekit_sim.scenario.simulation import check
from rocekit_spec.errors import InputError
from tests.sim.networks import listed, run, star


def lone_flow(rate="400Gbps", delay="10us", size="50MB", **changes):
    return run(star(2, rate=rate, delay=delay), listed((0, 1, size)), flow_control="none", **changes).summary


@pytest.mark.parametrize("recovery", ["sack", "gbn"])
@pytest.mark.parametrize(("rate", "delay"), [("25Gbps", "150us"), ("800Gbps", "5us")])
def test_no_window_holds_back_a_lone_flow(rate, delay, recovery):
    summary = lone_flow(rate, delay, "5MB", recovery=recovery)
    assert summary["slowdown"]["max"] < 1.001
    assert not summary["warnings"]


@pytest.mark.parametrize(
    ("changes", "path_window", "ack_interval"),
    [
        ({}, 87, 16),
        ({"delay": "1879ns"}, 55, 8),
        ({"path_window": 0}, 0, 16),
        ({"cc": "hpcc"}, None, 1),
        ({"recovery": "gbn"}, 0, 8),
        ({"acks_first": False}, 0, 8),
    ],
)
def test_acks_are_rarer_only_where_a_quarter_of_the_path_window_holds_one(changes, path_window, ack_interval):
    scenario = load_scenario("line", changes)
    rtt = 8000 if "delay" in changes else 12_000
    _, settings = fit_controller(scenario, make_plan(scenario, []), rtt)
    assert settings.ack_interval == ack_interval
    assert path_window in (None, settings.path_window)


@pytest.mark.parametrize("name", ["window", "peer_window"])
def test_a_window_that_the_user_gives_stands_and_its_cap_is_named(name):
    summary = lone_flow(size="10MB", **{name: 1024})
    assert 180 < summary["goodput_gbps"] < 209.5
    (warning,) = summary["warnings"]
    assert "window is 1,024 packets" in warning and "209.5 Gb/s" in warning and "Leave window" in warning


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"delay": "100us"}, "can pass 335.5 Gb/s. The hardware has no larger window"),
        ({"delay": "50us", "loss": 0.01}, "Under loss a flow needs 4 times that"),
    ],
)
def test_it_warns_where_the_largest_window_binds(changes, words):
    (warning,) = lone_flow(stop="1us", **changes)["warnings"]
    assert "16,384 packets" in warning and words in warning


@pytest.mark.parametrize(
    "changes", [{"delay": "50us"}, {"delay": "100us", "size": "1MB"}, {"delay": "100us", "recovery": "irn"}]
)
def test_it_does_not_warn_of_a_window_that_cannot_bind(changes):
    assert not lone_flow(stop="1us", **changes)["warnings"]


@pytest.mark.parametrize(
    ("name", "value"), [("topology.delay", "10ms"), ("topology.rate", "1Mbps"), ("host_latency", "9ms")]
)
def test_a_round_trip_that_is_too_long_is_blamed_on_what_was_given(name, value):
    with pytest.raises(InputError, match=rf"^{name}={value}: with .* timers allow 11.8 ms"):
        check(load_scenario("line", {name: value}))


@pytest.mark.parametrize("cc", ["dcqcn", "pacc", "netcc", "lcc"])
@pytest.mark.parametrize("rate", ["10Mbps", "10Gbps", "1600Gbps"])
@pytest.mark.parametrize("delay", ["0", "250us", "2ms"])
def test_no_default_of_a_congestion_control_is_refused(cc, rate, delay):
    check(load_scenario("incast", {"cc": cc, "topology.rate": rate, "delay": delay, "flow_control": "none"}))
