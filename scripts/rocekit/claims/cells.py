"""The cells and conditions of the fabric's rows, and the shortened cells on which settings are chosen."""

from collections.abc import Mapping
from dataclasses import dataclass

from rocekit_sim.scenario.loading import BUNDLED, Scenario, load_scenario

Changes = Mapping[str, object]
"""To a scenario's settings, as ``--set`` gives them."""

FIRST_TUNING_SEED = 100


@dataclass(frozen=True)
class Cell:
    """A bundled scenario and changes to it. With no scenario, the changes are all of it."""

    scenario: str | None
    changes: Changes

    def __or__(self, more: Changes) -> "Cell":
        return Cell(self.scenario, {**self.changes, **more})

    def load(self) -> Scenario:
        # A bare name would also find a file of the user's.
        return load_scenario(self.scenario and BUNDLED / f"{self.scenario}.toml", self.changes)


def _arriving_for(time: str) -> Changes:
    return {"workload.0.duration": time, "workload.1.duration": time}


LASTING: Changes = {"keep_connections": True}
RECOMMENDED: Changes = {"cc": "lcc", "routing": "sender"}
NO_PATH_WINDOW: Changes = {"path_window": 0}

FABRIC = {
    f"{sizes} {load}": Cell("fabric", {"sizes": sizes, "load": load})
    for sizes in ("websearch", "hadoop")
    for load in (0.5, 0.7)
}
BURSTS = {
    "websearch burst": Cell("burst", {}),
    # Hadoop's flows are so small that 10 ms bring 4,000 of them.
    "hadoop burst": Cell("burst", {"sizes": "hadoop", **_arriving_for("10ms")}),
}
SHORTENED = {
    **{name: cell | {"flows": 400} if "websearch" in name else cell for name, cell in FABRIC.items()},
    "websearch burst": BURSTS["websearch burst"] | _arriving_for("12ms"),
    "hadoop burst": BURSTS["hadoop burst"] | _arriving_for("5ms"),
}

LOSSY_INCAST = Cell(
    "incast", {"hosts": 257, "size": "128KB", "cc": "dcqcn", "flow_control": "none", "stop": None}
)

CONDITIONS: dict[str, Changes] = {
    "a": {"cc": "dcqcn", "routing": "spray", "loss": 0.001},
    "b": {"cc": "dcqcn", "routing": "ecmp", "loss": 0.01},
    "c": {"cc": "dcqcn", "routing": "ecmp"},
    "d": {"loss": 0.001, "slow_spines": 1},
}
"""Under which loss recoveries are compared."""


def only_hadoop(cells: Mapping[str, Cell]) -> dict[str, Cell]:
    """They cost a tenth of the others."""
    return {name: cell for name, cell in cells.items() if "hadoop" in name}


def under(changes: Changes, cells: Mapping[str, Cell]) -> dict[str, Cell]:
    return {name: cell | changes for name, cell in cells.items()}
