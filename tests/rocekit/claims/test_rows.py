"""How the rows judge, on made summaries."""

import json
from dataclasses import asdict

import pytest

from rocekit.claims import baselines
from rocekit.claims.claim import Trials
from rocekit.claims.comparison import LOST, WON, averaged, percent_under, shown_percents
from rocekit.claims.multipath import htsim_cases
from rocekit.claims.registry import select_claims
from tests.rocekit.claims.made import DEFAULTS, MadeRuns, summary, traits

TUNED = {
    "dcqcn": {"dcqcn.increase_period": "55us"},
    "timely": {"timely.beta": 0.4},
    "hpcc": {"hpcc.eta": 0.98},
    "irn": {"irn.cap": 1024},
}


@pytest.fixture(autouse=True)
def known_tuning(monkeypatch):
    monkeypatch.setattr(baselines, "tuned_settings", lambda scheme, course="": TUNED[scheme])


def judge(name, make, seeds=(1,)):
    """The result has what was ``asked`` for, and its tables as ``text``."""
    runs = MadeRuns(make)
    (claim,) = select_claims([name])
    result = asdict(claim.judge(Trials(list(seeds), runs)))
    return result | {"asked": runs.asked, "text": json.dumps(result, allow_nan=False)}


def test_a_run_with_unfinished_flows_loses_and_a_win_by_that_hides_nothing():
    def figure(run):
        return run["cnps"]

    assert percent_under(summary(80), summary(100), figure) == 20
    assert percent_under(summary(0), summary(0), figure) == 0
    assert percent_under(summary(80), summary(None), figure) == WON
    assert percent_under(summary(None), summary(None), figure) == LOST
    assert (averaged([WON, -4, 2]), averaged([WON]), averaged([WON, LOST, 50])) == (-1, WON, LOST)
    assert shown_percents([WON, 2, 4]) == "3.0 (2.0 to 4.0), theirs unfinished in part"


def condition(settings):
    if settings.topology.slow_spines:
        return "d"
    return {0.001: "a", 0.01: "b", 0: "c"}[settings.faults.loss]


def recoveries(tuned=100, irn=100, **ours):
    ours = {"a": 87.9, "b": 87.9, "c": 102.9, "d": 77.5} | ours

    def make(settings):
        it = traits(settings)
        if it.recovery == "sack":
            return summary(500 if it.lasting else ours[condition(settings)])
        if it.tuned:
            return summary(101 if condition(settings) == "c" else tuned)
        return summary(irn)

    return make


@pytest.mark.parametrize(
    ("changes", "met"),
    [
        ({}, True),
        ({"a": 88}, False),
        ({"b": 88}, False),
        ({"c": 103.01}, False),
        ({"d": 77.7}, False),
        ({"tuned": 86.3}, True),
        ({"tuned": 86.1}, False),
        ({"irn": None, "tuned": None}, True),
        ({"irn": None, "tuned": None, "b": None}, False),
    ],
)
def test_sack_fct_holds_each_condition_to_its_bound(changes, met):
    result = judge("sack-fct", recoveries(**changes))
    assert result["met"] == met
    assert "tuned IRN (660 B)" in result["text"]
    assert ("ours unfinished" in result["text"]) == (changes.get("b", 0) is None)


def test_irn_gets_its_best_control_and_routing_from_a_tuning_seed():
    def make(settings):
        best = ("hpcc", "spray") if settings.seed >= 100 else ("timely", "ecmp")
        is_best = (settings.cc, settings.routing) == best and settings.hpcc == DEFAULTS.hpcc
        return summary(None if settings.cc == "dcqcn" else 50 if is_best else 100)

    asked = judge("sack-fct", make)["asked"]
    ran = {(it.recovery, it.cc, it.routing) for it in asked if condition(it) == "d" and it.seed == 1}
    assert ran == {("irn", "hpcc", "spray"), ("sack", "lcc", "sender")}
    assert all(it.recovery == "irn" for it in asked if it.seed == 100)


def controls(ours, *, lasting=True, **others):
    """``ours`` takes the traits of a judged run. Our runs beside those are unfinished, or very good."""

    def make(settings):
        it = traits(settings)
        if it.cc not in ("pacc", "netcc", "lcc"):
            return summary(others.get(f"tuned_{it.cc}" if it.tuned else it.cc, 100))
        if it.tuned:
            return summary(1)
        return ours(it) if it.lasting == lasting and it.windowed else summary(None)

    return make


def in_one_cell(fct, usual=84):
    return lambda it: summary(fct if it.hadoop and it.load == 0.7 else usual)


@pytest.mark.parametrize(
    ("make", "met"),
    [
        (controls(in_one_cell(89.9), hpcc=10), True),
        (controls(in_one_cell(90.1)), False),
        (controls(in_one_cell(None)), False),
        (controls(in_one_cell(84), timely=93), False),
        (controls(in_one_cell(84), timely=None, tuned_dcqcn=None), True),
        (controls(in_one_cell(84), tuned_dcqcn=98), False),
        (controls(in_one_cell(79.9, 60), tuned_dcqcn=80), True),
        (controls(in_one_cell(80.1, 60), tuned_dcqcn=80), False),
        (controls(lambda it: summary(50, cnps=100)), False),
    ],
)
def test_pacc_fct_is_judged_learnt_and_lasting_in_its_worst_cell(make, met):
    assert judge("pacc-fct", make)["met"] == met


@pytest.mark.parametrize(
    ("fct", "short", "others", "met"),
    [
        (109, 29, {"tuned_hpcc": 10}, True),
        (111, 29, {}, False),
        (100, 31, {}, False),
        (100, 29, {"dcqcn": 57}, False),
        (100, 45, {"timely": None, "hpcc": None}, True),
    ],
)
def test_netcc_fct_needs_every_cell_near_hpcc_and_one_class_far_ahead(fct, short, others, met):
    def ours(it):
        return summary(fct, classes={"under 10 KB": short} if it.burst and it.hadoop else {})

    result = judge("netcc-fct", controls(ours, **others))
    assert result["met"] == met
    assert "hadoop burst, under 10 KB" in result["text"]


@pytest.mark.parametrize(("short", "long", "met"), [(49, 114, True), (51, 114, False), (49, 116, False)])
def test_lcc_fct_is_judged_with_new_connections(short, long, met):
    classes = {"under 100 KB": short, "over 1 MB": long}
    make = controls(lambda it: summary(100, classes=classes), lasting=False, tuned_dcqcn=10)
    assert judge("lcc-fct", make)["met"] == met


@pytest.mark.parametrize("cc", ["pacc", "netcc", "lcc"])
def test_a_row_shows_every_side_and_judges_ours_at_its_defaults(cc):
    result = judge(f"{cc}-fct", lambda settings: summary(100), seeds=(1, 2))
    seen = {(it.cc, it.tuned, it.lasting, it.windowed) for it in map(traits, result["asked"])}
    lasting = cc != "lcc"
    for baseline in ("dcqcn", "timely", "hpcc"):
        for tuned in (False, True):
            sides = [(True, True), (False, True), (lasting, False)]
            assert {(baseline, tuned, *side) for side in sides} <= seen
    judged = [it for it in result["asked"] if it.seed == 2]
    assert not any(it.controller or traits(it).lasting != lasting for it in judged)
    assert not any(traits(it).tuned for it in judged if it.cc == cc)
    assert all("path window" in it["title"] or "as judged" in it["title"] for it in result["tables"])


@pytest.mark.parametrize(
    ("irn", "gbn", "ours", "met"),
    [(100, 90, 90, True), (100, 89, 90, False), (None, None, 90, True), (None, None, None, False)],
)
def test_sack_incast(irn, gbn, ours, met):
    times = {"irn": irn, "gbn": gbn, "sack": ours}
    assert judge("sack-incast", lambda settings: summary(times[settings.recovery]))["met"] == met


@pytest.mark.parametrize("name", ["sack-goodput", "sack-reorder"])
@pytest.mark.parametrize(("stalled", "met"), [("irn", True), ("sack", False)])
def test_only_our_own_unfinished_flows_miss_a_row_on_the_line(name, stalled, met):
    good = summary(1, goodput_gbps=36, data_packets=10_000)
    result = judge(name, lambda settings: summary(None) if settings.recovery == stalled else good)
    assert result["met"] == met and "unfinished" in result["text"]


@pytest.mark.parametrize(
    ("worst", "missed"),
    [({}, 0), ({"utilisation": 0.89}, 1), ({"jain": 0.94}, 1), (None, 1)],
)
def test_cc_range_needs_every_cell(worst, missed):
    def make(settings):
        steady = {"utilisation": 0.9, "jain": 0.95, "queueing_us": 1}
        topology = settings.topology
        if (settings.cc, topology.rate, topology.delay, topology.hosts) != ("netcc", 400e9, 50_000, 65):
            return {"steady": steady}
        return {} if worst is None else {"steady": steady | worst}

    result = judge("cc-range", make)
    assert (result["met"], result["measured"]["cells_missed"]) == (not missed, missed)
    assert len(result["asked"]) == 81


@pytest.mark.parametrize(
    ("usual", "ring", "met"),
    [(1.01, 1.049, True), (1, 1.051, False), (1.021, 1.021, False), (1, None, False)],
)
@pytest.mark.parametrize("figure", ["mean", "max"])
def test_multipath_bounds_each_case_and_their_geometric_mean(usual, ring, met, figure):
    cases = htsim_cases()

    def make(settings):
        assert (settings.cc, settings.routing, settings.queues.trimming) == ("lcc", "sender", False)
        ratio, nscc = ring if settings.name == "ring16" else usual, cases[settings.name].nscc_us
        times = {"mean": nscc["mean"], "max": nscc["longest"]}
        return summary(1, fct_us=times | {figure: ratio * times[figure]}) if ratio else summary(None)

    assert judge("multipath", make)["met"] == met
