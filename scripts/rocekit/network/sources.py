"""Which of the simulator's sources decide a run's result."""

from rocekit_sim.scenario.schema import Settings

_MARKERS = [
    "rocekit_sim.model.congestion.flow_table",
    "rocekit_sim.model.congestion.marker",
    "rocekit_sim.model.congestion.netcc",
    "rocekit_sim.model.congestion.pacc",
    "rocekit_sim.model.congestion.sender_qps",
    "rocekit_sim.net.congestion.markers",
    "rocekit_spec.congestion.markers",
]
_LCC = [
    "rocekit_sim.model.congestion.lcc",
    "rocekit_sim.model.congestion.lcc_limiter",
    "rocekit_sim.net.congestion.lcc",
    "rocekit_spec.congestion.lcc",
]

OWN_MODULES = {"pacc": _MARKERS, "netcc": _MARKERS, "lcc": _LCC}
"""What only a run with that congestion control executes. Any module that is not here counts for every run."""


def unused_modules(settings: Settings) -> frozenset[str]:
    used = [OWN_MODULES.get(control, []) for control in settings.controls()]
    return frozenset().union(*OWN_MODULES.values()).difference(*used)
