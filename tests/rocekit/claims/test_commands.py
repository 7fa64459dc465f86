"""``claims`` and ``tune --scheme``, as a user runs them, with tiny rows."""

import json
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rocekit.claims.cells import Cell
from rocekit.claims.claim import Claim, Measurement, Table
from rocekit.claims.figures import mean_fct
from rocekit.claims.registry import all_claims, select_claims
from rocekit.claims.spaces import SPACES, Course, Space
from rocekit.cli import app
from rocekit.network import workers

TINY = {"hosts": 3, "size": "20KB", "loss": 0.05}


def tiny_row(name, *recoveries):
    def measure(trials):
        runs = trials.run("incast", {it: TINY | {"recovery": it} for it in recoveries})
        figures = {it: sum(map(mean_fct, runs[it])) for it in runs}
        return Measurement(figures, name != "too-much", [Table("A <table>", ["Runs"], [[str(len(runs))]])])

    return Claim(name, "1", "2", measure)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCEKIT_COMPILE", "0")
    monkeypatch.setenv("ROCEKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tiny(monkeypatch):
    rows = [tiny_row("one", "sack", "irn"), tiny_row("other", "sack", "gbn"), tiny_row("too-much", "sack")]
    monkeypatch.setattr("rocekit.claims.registry.all_claims", lambda: rows)
    course = Course("line", [Cell("incast", TINY)], [mean_fct])
    monkeypatch.setitem(SPACES, "irn", Space({"recovery": "irn"}, [course], SPACES["irn"].ladders))


def invoke(arguments):
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False)


def as_json(arguments):
    result = invoke(f"{arguments} --json --jobs 1")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def interrupted(arguments, after):
    """Ctrl-C comes when that many runs are done."""
    left, simulate = iter(range(after)), workers.simulate

    def counted(*given):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return simulate(*given)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "simulate", counted)
        return invoke(f"{arguments} --jobs 1")


def test_claims_are_found_and_chosen_by_pattern():
    names = [claim.name for claim in all_claims()]
    assert len(set(names)) == len(names) and {"cc-range", "multipath"} <= set(names)
    chosen = {claim.name for claim in select_claims(["sack-*"])}
    assert chosen == {"sack-goodput", "sack-reorder", "sack-fct", "sack-incast", "sack-storage"}
    (row,) = as_json("claims sack-storage")["claims"]
    assert row["met"] and row["measured"]["bytes_per_connection"] <= 16


def test_a_missed_claim_is_shown_and_exits_1(tiny):
    result = invoke("claims too-much -j 1")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (1, "too-much: MISSED")
    page = Path("cache/claims/report.html").read_text()
    assert "too-much: MISSED" in page and "A &lt;table&gt;" in page


def test_rows_share_runs_and_go_on_after_an_interrupt(tiny):
    whole = as_json("claims o* -o whole")
    assert (whole["simulated"], whole["reused"], whole["seeds"]) == (9, 0, [1, 2, 3])
    assert json.loads(Path("whole/claims.json").read_text())["claims"] == whole["claims"]

    stopped = interrupted("claims o* -o out", after=7)
    assert stopped.exit_code == 130 and "Stopped. 7 runs are in out" in stopped.stderr
    partial = json.loads(Path("out/claims.json").read_text())
    assert (partial["claims"], partial["missing"]) == (whole["claims"][:1], ["other"])

    resumed = as_json("claims o* -o out")
    assert (resumed["simulated"], resumed["reused"], resumed["claims"]) == (2, 7, whole["claims"])
    assert "missing" not in json.loads(Path("out/claims.json").read_text())


def test_a_search_goes_on_after_an_interrupt_and_its_command_repeats_it(tiny):
    assert interrupted("tune --scheme irn --budget 6 -o out", after=4).exit_code == 130
    resumed = as_json("tune --scheme IRN --budget 6 -o out")
    assert resumed["reused"] == 4 and resumed["tuned"][0]["tried"] == 6
    data = tomllib.loads(Path("out/tuned.toml").read_text())
    assert data["irn"]["line"]["settings"] == resumed["tuned"][0]["settings"]
    again = invoke(f"{data['command'].removeprefix('rocekit')} -j 1")
    assert "irn on the line" in again.stdout
    assert Path("cache/tune/tuned.toml").read_bytes() == Path("out/tuned.toml").read_bytes()


def test_both_run_on_a_dask_cluster(tiny, tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    )
    with cluster, distributed.Client(cluster) as client:
        claims = as_json(f"claims one --seed 4 -o out --scheduler {cluster.scheduler_address}")
        tuned = as_json(f"tune --scheme irn --budget 1 -o out --scheduler {cluster.scheduler_address}")
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert (claims["simulated"], tuned["simulated"], *counts.values()) == (2, 3, 5)
    assert as_json("claims one --seed 4")["claims"] == claims["claims"]


@pytest.mark.parametrize(
    ("command", "name"),
    [("claims one", "report.html"), ("claims one", "runs"), ("tune --scheme irn", "tuned.toml")],
)
def test_a_file_of_the_user_is_refused_before_any_run(tiny, command, name):
    Path(name).write_text("mine")
    result = invoke(f"{command} -o .")
    assert result.exit_code == 2 and name in result.stderr
    assert Path(name).read_text() == "mine" and not Path("runs").is_dir()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("claims sack-fcts", "Did you mean sack-fct"),
        ("tune --scheme dcqn", "Did you mean dcqcn"),
        ("tune --scheme irn --seed 0", "give 100 or more"),
        ("tune --scheme irn --budget 0", "--budget"),
        ("tune --scheme irn --rate 40Gbps", "--rate is for PACC's gains"),
        ("tune --budget 5", "add --scheme"),
    ],
)
def test_bad_input_is_refused(arguments, words):
    result = invoke(arguments)
    assert result.exit_code == 2 and words in result.stderr
