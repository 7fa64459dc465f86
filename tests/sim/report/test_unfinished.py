"""No figure ranks a run as if its unfinished flows had not existed."""

import csv

import pytest

from rocekit.claims.claim import Claim, Trials
from rocekit.network.saved_runs import SavedRuns
from rocekit_sim.report.comparison import ComparedRun, runs_table
from rocekit_sim.report.comparison_page import comparison_files
from rocekit_sim.report.run import _flows_csv
from rocekit_sim.report.summary import summary_rows
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate
from tests.sim.networks import listed, run, star
from tests.sim.report.test_run_report import Elements

FLOWS = listed((0, 2, "2KB"), (1, 2, "200KB"))


def deadlocked():
    flows = listed((0, 3, "4KB"), *((src, (src + 3) % 4, "5MB") for src in range(4)))
    changes = {"workload": flows, "pause_at": "20KB", "size_classes": True}
    return simulate(load_scenario("ring", changes)).summary


def stopped():
    return run(star(3), FLOWS, stop="20us", size_classes=True).summary


def failed():
    cut = {"faults.links": [{"link": [1, 3], "loss": 1.0}], "retry_limit": 0, "size_classes": True}
    return run(star(3), FLOWS, **cut).summary


@pytest.mark.parametrize(
    ("make", "cause"), [(deadlocked, "deadlock"), (stopped, "stop time"), (failed, "spent their retries")]
)
def test_a_summary_has_no_figure_that_leaves_flows_out(make, cause):
    summary = make()
    assert summary["finished"] == 1 and cause in summary["absent"]
    classes = [*summary["slowdown_by_size"], *summary["fct_us_by_class"].values()]
    for figures in [summary["fct_us"], summary["slowdown"], *classes]:
        assert {value for name, value in figures.items() if name not in ("bytes", "flows")} == {None}
    assert sum(one["flows"] for one in summary["slowdown_by_size"]) == summary["flows"]
    assert (summary["goodput_gbps"] is not None) == (make is stopped)
    assert "unfinished" in dict(summary_rows(summary))["FCT (us)"]


def test_a_comparison_withholds_a_stored_figure_and_the_mean_of_lucky_seeds():
    result = run(star(3), FLOWS)
    whole = result.summary
    stored = whole | {"unfinished": 1, "finished": 1, "ending": "stalled"}
    assert stored.pop("absent") is None
    runs = [
        ComparedRun({"cc": cc, "seed": seed}, "runs/a", summary)
        for cc, seed, summary in [("a", 1, whole), ("b", 1, whole), ("b", 2, stored)]
    ]
    files = comparison_files("", runs, lambda _: _flows_csv(result).encode())
    good, _, bad = csv.DictReader(files["runs.csv"].decode().splitlines())
    assert float(good["fct_us_mean"]) == whole["fct_us"]["mean"] and not good["absent"]
    assert bad["fct_us_mean"] == bad["slowdown_p99"] == bad["goodput_gbps"] == ""
    assert "1 of 2 flows did not finish" in bad["absent"]
    assert runs_table(runs)[1][2].count("-") == 5
    text = Elements(files["report.html"]).text
    assert "1 of the 2 settings are shown" in text and text.count("unfinished flows") == 5
    assert b"cc=b" not in files["plots/fct_cdf.csv"] and b"cc=b,,," in files["plots/fct_us_mean.csv"]


def test_a_claim_with_unfinished_flows_is_missed_and_says_why(tmp_path):
    claim = Claim("any", "", "", lambda trials: trials.run("line", {"short": {"stop": "20us"}}))
    result = claim.judge(Trials([1], SavedRuns("claims", tmp_path, jobs=1)))
    assert not result.met and result.measured == {"unfinished_runs": 1}
    assert "stop time" in result.tables[0].rows[0][1]
