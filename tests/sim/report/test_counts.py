"""The counts of each port and node, and what a warm-up leaves out."""

import csv

import pytest

from rocekit_sim.report.ports import port_files
from rocekit_sim.report.summary import summary_rows, warnings
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.percentiles import statistics
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.errors import InputError
from tests.sim.networks import incast, listed, run, star

MARKING = {"cc": "dcqcn", "kmin": "1KB", "kmax": "20KB"}
CUT = {"faults.links": [{"link": [9, 8], "down": "100us"}], "reroute": "10us", "stop": "130us"}


def rows(result, name):
    table = csv.DictReader(port_files(result)[name].decode().splitlines())
    return [{key: value if key == "kind" else int(value) for key, value in row.items()} for row in table]


def parking(**changes):
    return simulate(load_scenario("parking", {"phase": "30us", **changes}))


@pytest.mark.parametrize(
    ("make", "counted"),
    [
        (
            lambda: run(star(4), incast("60KB"), pause_at="10KB", loss="2%", **MARKING),
            "drops pauses ecn_marks",
        ),
        (lambda: run(star(4), incast("60KB"), flow_control="none", buffer="30KB", warmup="9us"), "drops"),
        (lambda: run(star(9), incast("60KB"), flow_control="enhanced", pause_at="5KB"), "pauses"),
        (
            lambda: run(star(17), incast("200KB"), cc="pacc", stop="100us", **{"pacc.sender_qp": "unknown"}),
            "ecn_marks",
        ),
        (lambda: parking(), "ecn_marks"),
        (lambda: parking(**CUT), "drops"),
    ],
    ids=["pfc", "lossy after a warm-up", "enhanced", "pacc", "infiniband", "infiniband cut"],
)
def test_the_columns_sum_to_the_summary(make, counted):
    result = make()
    assert all(result.summary[name] for name in counted.split())
    for table in (rows(result, "ports.csv"), rows(result, "nodes.csv")):
        for name in ("drops", "pauses", "ecn_marks"):
            assert sum(row[name] for row in table) == result.summary[name]
        assert sum(row["link_drops"] for row in table) == result.summary["drops_by_cause"]["link"]
        assert max(row["peak_queue_bytes"] for row in table if row["kind"] == "switch") > 4000


def test_each_count_is_at_the_port_where_it_happened():
    result = run(star(3), incast("60KB"), pause_at="10KB", **MARKING)
    ports = rows(result, "ports.csv")

    def having(name, least=1):
        return {(row["node"], row["peer"]) for row in ports if row[name] >= least}

    assert having("pauses") == {(3, 0), (3, 1)} and having("paused_ns") == {(0, 3), (1, 3)}
    assert having("ecn_marks") == having("peak_queue_bytes", 20_000) == {(3, 2)}
    assert rows(result, "nodes.csv")[3]["peak_queue_bytes"] == max(row["peak_queue_bytes"] for row in ports)


def late_flows(**changes):
    """As in ns-3's files, from 2 s: an incast, and then a flow that is alone."""
    burst = [(src, 3, "60KB", {"start": "2s"}) for src in range(3)]
    return run(star(4), listed(*burst, (0, 1, "50KB", {"start": "2000100us"})), pause_at="10KB", **changes)


def test_a_warm_up_counts_from_the_first_flow_and_changes_only_the_figures():
    whole, warmed = late_flows(), late_flows(warmup="99500ns")
    assert [flow.finished_ps for flow in warmed.flows] == [flow.finished_ps for flow in whole.flows]
    summary, alone = warmed.summary, (whole.flows[3].finished_ps - whole.flows[3].started_ps) / 1e6
    assert (summary["flows"], summary["measured"], summary["data_packets"]) == (4, 1, 49)
    assert summary["fct_us"]["mean"] == summary["fct_us"]["max"] == alone < whole.summary["fct_us"]["mean"]
    assert [one["bytes"] for one in summary["slowdown_by_size"]] == [50_000]
    assert summary["goodput_gbps"] == pytest.approx(50_000 * 8e-3 / (alone + 0.5))
    assert summary["pauses"] == 0 < whole.summary["pauses"]
    assert max(row["peak_queue_bytes"] + row["paused_ns"] for row in rows(warmed, "ports.csv")) < 2000


def test_a_warm_up_that_covers_every_flow_leaves_no_figure_and_says_why():
    started, ended = (late_flows(warmup=time).summary for time in ("101us", "1ms"))
    assert started["fct_us"]["mean"] is None and started["goodput_gbps"] > 0
    assert "started within the warm-up" in warnings(started)[0]
    assert ended["goodput_gbps"] is None and ended["pauses"] > 0
    assert "ended within its warm-up" in ended["absent"] and "warm-up" in dict(summary_rows(ended))["Goodput"]
    with pytest.raises(InputError, match=r"warmup=1ms: .* ends at 2\.001 s"):
        late_flows(warmup="1ms", stop="2001ms")


def test_an_unfinished_flow_of_the_warm_up_still_withholds_the_figures():
    flows = listed((0, 2, "1MB"), (1, 0, "1KB", {"start": "10us"}))
    summary = run(star(3), flows, warmup="5us", stop="30us").summary
    assert (summary["finished"], summary["measured"], summary["fct_us"]["mean"]) == (1, 1, None)


def test_progress_counts_from_the_first_flow(monkeypatch):
    monkeypatch.setattr("rocekit_sim.scenario.simulation._EVENTS_A_SLICE", 200)
    changes = {"workload": listed((0, 1, "1GB", {"start": "2s"})), "stop": "2000050us"}
    simulate(load_scenario("line", changes), (shares := []).append)
    assert shares == sorted(shares) and shares[0] < 0.2 and 0.8 < shares[-1] <= 1


@pytest.mark.parametrize(("count", "p50", "p99"), [(1, 1, 1), (2, 2, 2), (101, 51, 100), (1000, 501, 991)])
def test_a_percentile_is_the_value_at_or_above_its_rank(count, p50, p99):
    assert statistics(range(count, 0, -1)) == {"mean": (count + 1) / 2, "p50": p50, "p99": p99, "max": count}


@pytest.mark.parametrize(("count", "named"), [(19, "The p50 and p99 of"), (20, "The p99 of"), (1000, None)])
def test_a_percentile_of_too_few_flows_draws_a_warning(count, named):
    summary = run(star(2), listed(*[(0, 1, 1)] * count), recovery="irn").summary
    assert [text[: len(named or "")] for text in warnings(summary)] == ([named] if named else [])
