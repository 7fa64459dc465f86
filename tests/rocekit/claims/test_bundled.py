"""The data that the rows bring with them."""

import json
import tomllib

import pytest

from rocekit.claims import search
from rocekit.claims.cells import FIRST_TUNING_SEED
from rocekit.claims.multipath import htsim_cases
from rocekit.claims.spaces import SPACES
from rocekit.claims.tuned import BUNDLED_TUNED, tuned_settings
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.planning import make_plan
from rocekit_sim.scenario.simulation import check

CASES = htsim_cases()


def network_and_flows(scenario):
    plan = make_plan(scenario, [])
    flows = [(it.src, it.dst, it.size, it.start, it.priority, it.after is None) for it in plan.flows]
    return plan.topology.links, flows, scenario.settings.model_dump(exclude={"name", "topology", "workload"})


def test_every_shared_case_is_bundled(reference_data):
    assert {it.name for it in (reference_data / "htsim").iterdir()} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_bundled_case_equals_the_shared_one(reference_data, name):
    folder, scenario = reference_data / "htsim" / name, CASES[name].cell.load()
    assert network_and_flows(scenario) == network_and_flows(load_scenario(folder / "scenario.toml"))
    (traffic,) = scenario.inputs()
    assert traffic.read_bytes() == (folder / "traffic.cm").read_bytes()
    nscc = json.loads((folder / "expected.json").read_text())["nscc"]["fct_us"]
    assert CASES[name].nscc_us == {"mean": nscc["mean"], "longest": nscc["max"]}


@pytest.mark.parametrize("scheme", ["dcqcn", "timely", "hpcc", "irn", "sack"])
def test_the_bundled_settings_are_from_the_default_search(scheme):
    data, space = tomllib.loads(BUNDLED_TUNED.read_text()), SPACES[scheme]
    assert f"--scheme {scheme} " in data["command"]
    assert data["command"].endswith(f"--budget {search.BUDGET} --seed {FIRST_TUNING_SEED}")
    for course in space.courses:
        settings = tuned_settings(scheme, course.name)
        assert data[scheme][course.name]["tried"] == search.BUDGET
        assert search._settings(space.ladders, search._point(space.ladders, settings)) == settings
        check((course.cells[0] | space.chosen | settings).load())
