"""When a saved run is reused, and when it is stale."""

import ast
import importlib
import shutil
import sys
from pathlib import Path

import pytest

from rocekit import native
from rocekit.network import saved_runs
from rocekit.network.saved_runs import SavedRuns
from rocekit.network.sources import OWN_MODULES, unused_modules
from rocekit.network.workers import summary_only
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.errors import InputError, ToolError

CONTROLS = ["dcqcn", "lcc", "pacc"]


def tiny(**changes):
    return load_scenario("incast", {"hosts": 3, "size": "20KB", **changes})


def made(folder, *scenarios, task=summary_only):
    """The controls of the runs that had to be made."""
    runs = SavedRuns("test", folder, jobs=1)
    runs.results(task, scenarios, "A test")
    return sorted(name.split("-")[2] for name in runs.made)


def file_names(bundle):
    return {"names": tuple(bundle)}


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A copy, which is hashed in place of those that run."""
    for name in ("_SIM", "_SPEC"):
        original = getattr(native, name)
        copy = shutil.copytree(original, tmp_path / original.name, ignore=shutil.ignore_patterns("*.pyc"))
        monkeypatch.setattr(native, name, copy)
    return tmp_path


def edit(path):
    path.write_text(path.read_text() + "\n")


def test_only_the_same_scenario_task_and_format_are_reused(tmp_path, monkeypatch):
    assert made(tmp_path, tiny(), tiny()) == ["dcqcn"]
    assert not made(tmp_path, tiny(size=20_000))
    assert made(tmp_path, tiny(kmin="99KB"))
    assert made(tmp_path, tiny(), task=file_names)
    monkeypatch.setattr(saved_runs, "FORMAT", saved_runs.FORMAT + 1)
    assert made(tmp_path, tiny())


def test_a_result_is_the_same_fresh_and_saved(tmp_path):
    first, second = (SavedRuns("test", tmp_path, jobs=1).results(file_names, [tiny()], "") for _ in range(2))
    assert first == second == [{"names": ["scenario.toml"]}]


def test_a_changed_source_makes_stale_the_runs_that_use_it(sources):
    scenarios = [tiny(cc=cc) for cc in CONTROLS]
    assert made(sources / "out", *scenarios) == CONTROLS
    for file, stale in [
        ("rocekit_spec/congestion/lcc.py", ["lcc"]),
        ("rocekit_sim/model/congestion/marker.py", ["pacc"]),
        ("rocekit_sim/net/switch.py", CONTROLS),
        ("rocekit_sim/scenario/bundled/hadoop.cdf", CONTROLS),
    ]:
        edit(sources / file)
        assert made(sources / "out", *scenarios) == stale


def test_sources_that_change_under_a_job_stop_it(sources):
    runs = SavedRuns("test", sources / "out", jobs=1)
    edit(sources / "rocekit_sim/net/switch.py")
    with pytest.raises(ToolError, match="sources changed"):
        runs.results(summary_only, [tiny()], "")


def test_an_edited_result_is_neither_used_nor_replaced_and_a_deleted_one_is_made_again(tmp_path):
    made(tmp_path, tiny())
    (result,) = tmp_path.glob("runs/*/result.json")
    edit(result)
    with pytest.raises(InputError, match="was edited"):
        made(tmp_path, tiny())
    result.unlink()
    assert made(tmp_path, tiny())


def test_a_refused_scenario_stops_no_other_and_is_not_saved(tmp_path):
    runs = SavedRuns("test", tmp_path, jobs=1)
    refused, summary = runs.results(summary_only, [tiny(path_window=1), tiny()], "")
    assert isinstance(refused, InputError) and summary["finished"] == 2 and len(runs.made) == 1


@pytest.mark.parametrize("cc", ["dcqcn", "timely", "hpcc", "pacc", "netcc", "lcc"])
def test_a_run_calls_nothing_in_the_modules_that_it_is_said_not_to_use(cc):
    scenario, called = tiny(cc=cc, loss=0.05, size_classes=True), set()
    unused = {importlib.import_module(name).__file__ for name in unused_modules(scenario.settings)}
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code.co_filename))
    try:
        simulate(scenario)
    finally:
        sys.setprofile(None)
    assert unused and not called & unused and simulate.__code__.co_filename in called


def test_no_other_module_takes_a_constant_from_them():
    """It would change a run without any call."""
    # Only `_from_senders` reads it, and only a marker's run calls that.
    harmless = {("rocekit_sim.scenario.congestion.links", "SHORTEST_WAIT")}
    group_of = {name: group for group in OWN_MODULES.values() for name in group}
    for root in (native._SIM, native._SPEC):
        for file in root.rglob("*.py"):
            importer = ".".join(Path(root.name, file.relative_to(root)).with_suffix("").parts)
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ImportFrom) and importer not in group_of.get(node.module, [importer]):
                    module = importlib.import_module(node.module)
                    taken = {
                        (importer, it.name) for it in node.names if not callable(getattr(module, it.name))
                    }
                    assert taken <= harmless
