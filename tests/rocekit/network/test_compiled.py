"""The compiled simulator: equal to the plain one, close to ns-3, and up to its claims."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sim.networks import outcome

TINY_FABRIC = "fabric --set sizes=storage --set flows=40 --set load=5"

# Every Python runs this as it starts. A worker makes a temporary folder for each of its runs.
PROBE = """\
import os, sys
def report(event, _):
    if event == "tempfile.mkdtemp" and os.getpgrp() != os.getpid():
        engine = sys.modules["rocekit_sim.net.engine"].__file__
        os.write(2, f"worker {os.getpid()} {'plain' if engine.endswith('.py') else 'compiled'}\\n".encode())
sys.addaudithook(report)
"""
LATE_SCRIPT = """\
from rocekit.network.sweep import Sweep
for jobs in 1, 2:
    runs = Sweep("line", {"stop": "1us"}, {"seed": [1, 2]}, f"out{jobs}").run(jobs=jobs)
    print(*(run.summary["compiled"] for run in runs))
"""


def rocekit(arguments, **environment):
    command = [sys.executable, "-m", "rocekit", *shlex.split(arguments), "--json"]
    environment = {**os.environ, "ROCEKIT_COMPILE": "", **environment}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def compiler():
    summary, messages = rocekit("sim line --set stop=1us")
    if "was not found" in messages or "were not found" in messages:
        pytest.skip(messages)
    assert summary["compiled"], messages


@pytest.mark.parametrize(
    "scenario",
    [
        f"{TINY_FABRIC} --routing spray --set loss=2% --set jitter=1us --set kmin=1KB --set kmax=20KB",
        f"{TINY_FABRIC} --recovery irn --cc hpcc --set loss=2% --set burst=3",
        "incast --recovery gbn --cc timely --set switch.buffer=1MB --set stop=500us",
        f"incast --set stop=200us --cc '{Path(__file__).parents[3]}/docs/examples/aimd.py'",
        *(f"incast --set stop=600us --set path_window=0 --cc {cc}" for cc in ("pacc", "netcc", "lcc")),
        "ring --flow-control enhanced --set stop=300us",
        "parking --set phase=60us",
        "allreduce --set size=160KB --set keep_connections=true --set loss=2% --set iterations=2",
        "large --set k=8 --set sizes=hadoop --set load=3 --set flows=1500 --set stop=15us",
    ],
    ids=[
        "sack-dcqcn",
        "irn-hpcc",
        "gbn-timely-pfc",
        "own-control",
        "pacc",
        "netcc",
        "lcc",
        "enhanced",
        "infiniband",
        "kept-connections",
        "batches",
    ],
)
def test_compiled_and_plain_runs_are_identical(compiler, scenario):
    compiled, plain = rocekit(f"sim {scenario}")[0], rocekit(f"sim {scenario}", ROCEKIT_COMPILE="0")[0]
    assert (compiled["compiled"], plain["compiled"]) == (True, False)
    assert outcome(compiled) == outcome(plain)


@pytest.mark.full
@pytest.mark.parametrize("flow_control", ["none", "pfc", "enhanced"])
@pytest.mark.parametrize("cc", ["none", "dcqcn", "timely", "hpcc", "pacc", "netcc", "lcc", "nscc"])
def test_they_are_identical_under_every_congestion_and_flow_control(compiler, cc, flow_control):
    options = f"--cc {cc} --flow-control {flow_control} --set path_window=0 --set buffer=1MB --set stop=250us"
    test_compiled_and_plain_runs_are_identical(compiler, f"incast {options}")


def test_without_a_compiler_it_runs_plain_and_says_why(tmp_path):
    summary, messages = rocekit("sim line --set stop=1us", CC=str(tmp_path / "cc"))
    assert not summary["compiled"]
    assert "apt install gcc" in messages


@pytest.mark.parametrize("arguments", ["claims pfc-spill -o out", "sweep incast --vary seed=1,2 -o out"])
def test_every_worker_runs_the_compiled_simulator(compiler, tmp_path, arguments):
    (tmp_path / "sitecustomize.py").write_text(PROBE)
    command = [sys.executable, "-m", "rocekit", *arguments.split(), "--jobs", "2"]
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "ROCEKIT_COMPILE": "", "PYTHONPATH": path, "TMPDIR": str(tmp_path)}
    workers = {}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        for line in process.stderr:
            if line.startswith("worker "):
                _, pid, kind = line.split()
                workers[pid] = kind
            if len(workers) == 2:
                os.killpg(process.pid, signal.SIGKILL)  # The runs themselves would take minutes.
                break
    assert list(workers.values()) == ["compiled", "compiled"]


def test_a_script_that_imports_the_simulator_first_is_told_and_its_workers_are_compiled(compiler, tmp_path):
    (tmp_path / "late.py").write_text(LATE_SCRIPT)
    environment = {**os.environ, "ROCEKIT_COMPILE": ""}
    done = subprocess.run(
        [sys.executable, "late.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["False False", "True True"], done.stderr
    assert done.stderr.count("was imported before rocekit.native.use_compiled_simulator()") == 1


def test_the_command_line_imports_nothing_that_is_compiled_before_a_command_asks(compiler):
    script = "import rocekit.cli, rocekit.native; print(rocekit.native.choose_simulator())"
    environment = {**os.environ, "ROCEKIT_COMPILE": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "None\n"


@pytest.mark.parametrize(
    ("case", "cc"),
    [
        *(("incast16", cc) for cc in ("none", "dcqcn", "timely", "hpcc")),
        *(pytest.param("websearch32", cc, marks=pytest.mark.full) for cc in ("dcqcn", "timely", "hpcc")),
    ],
)
def test_results_agree_with_ns3(compiler, reference_data, case, cc):
    folder = reference_data / "ns3" / case
    theirs = json.loads((folder / "expected.json").read_text())[cc]
    ours, _ = rocekit(
        f"sim --preset ns3 --cc {cc} --topology '{folder}/topology.txt' --flows '{folder}/flow.txt'"
    )
    assert (ours["finished"], ours["drops"]) == (theirs["flows"], 0)
    for figure in ("fct_us", "slowdown"):
        assert ours[figure]["mean"] == pytest.approx(
            theirs[figure]["mean"], rel=0.2 if cc == "timely" else 0.1
        )
    assert ours["slowdown"]["p99"] == pytest.approx(theirs["slowdown"]["p99"], rel=0.3)


def test_the_claims_on_the_line_hold(compiler, tmp_path):
    result, _ = rocekit(f"claims sack-goodput sack-reorder --seed 1 --jobs 1 -o {tmp_path}")
    assert [claim["met"] for claim in result["claims"]] == [True, True]


@pytest.mark.parametrize(("loss", "gbps"), [(0, 340), (0.01, 300)])
def test_a_lone_flow_fills_400g_over_40_us(compiler, loss, gbps):
    summary, _ = rocekit(f"sim line --set topology.rate=400Gbps --set delay=10us --set loss={loss}")
    assert summary["goodput_gbps"] > gbps
    assert not summary["warnings"]


def test_an_incast_without_pfc_does_not_storm(compiler):
    incast = "sim incast --set hosts=257 --set size=128KB --set stop=1s --flow-control none"
    ours, irn, gbn = (rocekit(f"{incast} --recovery {name}")[0] for name in ("sack", "irn", "gbn"))
    assert ours["fct_us"]["mean"] <= min(irn["fct_us"]["mean"], gbn["fct_us"]["mean"])
    assert ours["retransmissions"] < min(irn["retransmissions"], 1.5 * ours["drops"])


@pytest.mark.full
def test_the_claim_on_incast_holds(compiler, tmp_path):
    result, _ = rocekit(f"claims sack-incast --seed 1 --jobs 1 -o {tmp_path}")
    assert [claim["met"] for claim in result["claims"]] == [True]


def test_sack_is_ahead_of_irn_on_a_lossy_fabric(compiler):
    ours, theirs = (
        rocekit(f"sim fabric --set sizes=hadoop --set loss=1% --recovery {name}")[0]
        for name in ("sack", "irn")
    )
    assert ours["fct_us"]["mean"] < 0.95 * theirs["fct_us"]["mean"]
    assert ours["slowdown"]["mean"] < 0.9 * theirs["slowdown"]["mean"]
