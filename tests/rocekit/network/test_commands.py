"""``sim`` and ``sweep``, as a user runs them, uncompiled."""

import json
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from rocekit.cli import app
from tests.sim.networks import outcome

SMALL = ["incast", "--set", "hosts=3", "--set", "size=20KB", "--set", "loss=5%"]
CONTROL = """\
import pathlib, time
from rocekit_sim.model.congestion.control import CongestionControl
class Logged(CongestionControl):
    def __init__(self, path, folder, step):
        super().__init__(path)
        with open(f"{folder}/log", "a") as log:
            log.write(str(step))
        while step == 3 and pathlib.Path(folder, "hold").exists():
            time.sleep(0.05)
        self.rate /= step
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCEKIT_COMPILE", "0")


def invoke(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def as_json(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def logged_sweep(folder, steps):
    (folder / "logged.py").write_text(CONTROL)
    fixed = ["line", "--set", "workload.flows=[{src=0,dst=1,size=9000}]", "--set", f"custom.folder={folder}"]
    return ["sweep", *fixed, "--cc", "logged.py", "--vary", f"custom.step={steps}", "-j", "1", "-o", "out"]


def test_the_resolved_scenario_reruns_to_the_same_result_without_its_inputs(tmp_path):
    (tmp_path / "topology").write_text("3 1 2\n2\n0 2 40Gbps 1us 0.05\n1 2 10Gbps 1us 0\n")
    (tmp_path / "flows").write_text("2\n0 1 3 90000 2.0\n1 0 3 50000 2.00001\n")
    options = ["--topology", "topology", "--flows", "flows", "--preset", "ns3", "--cc", "HPCC", "--seed", "7"]
    first = as_json("sim", *options, "-o", "out")
    (tmp_path / "topology").unlink()
    (tmp_path / "out").rename(tmp_path / "moved")
    assert outcome(as_json("sim", "moved/scenario.toml")) == outcome(first)
    assert first["finished"] == 2 and first["drops"] > 0


@pytest.mark.parametrize("command", ["place", "cycles", "place --flows=flows"])
def test_rows_that_were_left_out_are_never_passed_over_in_silence(tmp_path, command):
    (tmp_path / "topology").write_text("3 1 2\n2\n0 2 40Gbps 1us 0\n1 2 10Gbps 1us 0\n0 1 10Gbps 1us 0\n")
    (tmp_path / "flows").write_text("1\n0 1 3 90000 2.0\n")
    result = invoke(*command.split(), "--topology=topology")
    assert result.exit_code == 0 and "warning: topology" in result.stderr


def test_people_get_a_table_and_a_warning_of_unfinished_flows():
    result = invoke("sim", "incast", "--set", "stop=20us")
    assert "Flows finished  0 of 16" in result.stdout
    assert "16 of 16 flows did not finish" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sim", "give a scenario file"),
        ("sim nowhere.toml", "neither a file nor a bundled scenario"),
        ("sim line --set los=1%", "Did you mean faults.loss"),
        ("sim line --set loss", "write it as name=value"),
        ("sim line --routing random", "'ecmp', 'spray' or 'sender'"),
        ("sim line -o /dev/null/out", "cannot write in the folder"),
        ("sweep line --vary seed=1,1 -o out", "each value once"),
        ("sweep line --vary loss=0,200% -o out", "loss=200%"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    result = invoke(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_sweep_on_processes_gives_what_single_runs_give(tmp_path):
    runs = as_json("sweep", *SMALL, "--vary", "recovery=sack,irn", "-j", "2", "-o", "out")["runs"]
    for swept, recovery in zip(runs, ["sack", "irn"], strict=True):
        assert outcome(as_json("sim", *SMALL, "--recovery", recovery)).items() <= swept.items()
        assert (tmp_path / swept["folder"] / "report.html").is_file()
    assert len((tmp_path / "out" / "runs.csv").read_text().splitlines()) == 3


def test_a_sweep_that_is_killed_resumes_and_repeats_no_finished_run(tmp_path):
    arguments, log = logged_sweep(tmp_path, "1,3"), tmp_path / "log"
    (tmp_path / "hold").touch()
    with subprocess.Popen([sys.executable, "-m", "rocekit", *arguments]) as process:
        while process.poll() is None and not (log.exists() and "3" in log.read_text()):
            time.sleep(0.05)
        process.kill()
    (tmp_path / "hold").unlink()
    result = as_json(*arguments)
    assert (result["reused"], len(result["runs"]), log.read_text()) == (1, 2, "133")


def test_a_run_that_fails_loses_no_other_and_a_changed_input_is_run_again(tmp_path):
    arguments = logged_sweep(tmp_path, "0,1")
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert "1 of 2 runs failed. With custom.step=0" in result.stderr
    assert len((tmp_path / "out" / "runs.csv").read_text().splitlines()) == 2
    (tmp_path / "logged.py").write_text(CONTROL.replace("/= step", "/= step + 1"))
    assert as_json(*arguments)["reused"] == 0


def test_a_sweep_runs_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "sizes.txt").write_text("1000 0\n9000 1\n")
    small = ["fabric", "--set", "flows=20", "--set", "sizes=sizes.txt"]
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    )
    with cluster, distributed.Client(cluster) as client:
        result = as_json(
            "sweep", *small, "--vary", "seed=1,2", "--scheduler", cluster.scheduler_address, "-o", "out"
        )
        assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [2]
    assert outcome(as_json("sim", *small, "--seed", "2")).items() <= result["runs"][1].items()
