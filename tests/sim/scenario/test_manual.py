"""The simulator's pages: their scenario runs, and they name every setting."""

import re
from pathlib import Path

from rocekit_sim.scenario import schema
from rocekit_sim.scenario.fields import Table
from rocekit_sim.scenario.loading import load_scenario
from rocekit_sim.scenario.simulation import simulate

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_congestion_control_is_shown_whole_in_under_40_lines():
    shown = blocks("simulator-extending.md", "python")[0]
    assert shown == (DOCS / "examples" / "aimd.py").read_text()
    assert shown.count("\n") < 40


def test_the_scenario_runs(tmp_path):
    (tmp_path / "shown.toml").write_text(blocks("simulator-scenarios.md", "toml")[0])
    assert simulate(load_scenario(tmp_path / "shown.toml")).summary["finished"] == 50


def test_every_setting_is_named():
    words = set(re.findall(r"\w+", (DOCS / "simulator-scenarios.md").read_text()))
    tables = [one for one in vars(schema).values() if isinstance(one, type) and issubclass(one, Table)]
    own = {name for table in tables if table.__module__ == schema.__name__ for name in table.__annotations__}
    assert len(own) > 50
    assert own <= words
