"""An incast in which the Verilated cores make the decisions, beside the same run with the models."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from rocekit.congestion import stand_ins
from rocekit.congestion.session import Session
from rocekit.cores import DCQCN, LCC, NETCC, PACC
from rocekit.toolflow.core import Core
from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_sim.model.congestion.lcc import Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_sim.model.congestion.marker import Marker
from rocekit_sim.net.congestion.dcqcn import DcqcnSender
from rocekit_sim.net.network import Network
from rocekit_sim.net.plan import Plan
from rocekit_sim.scenario.congestion.equipping import LccHosts, MarkingSwitches
from rocekit_sim.scenario.congestion.links import link_of, registers_of
from rocekit_sim.scenario.loading import Scenario, load_scenario
from rocekit_sim.scenario.scheme import Scheme
from rocekit_sim.scenario.simulation import simulate
from rocekit_spec.congestion.parameters import LinkParameters, MarkerParameters, NicParameters
from rocekit_spec.errors import InputError, check_name

_MARKERS = {"pacc": PACC, "netcc": NETCC}
_MOST_SENDERS = 64


class _Cores(ExitStack):
    """The Verilated cores of one run."""

    def __init__(self) -> None:
        super().__init__()
        self.drivers: list[stand_ins.Driver] = []

    def start(
        self, core: Core, link: LinkParameters, registers: dict[str, int], **sizes: int
    ) -> stand_ins.Driver:
        kind = MarkerParameters if core in _MARKERS.values() else NicParameters
        parameters = kind(link_mbps=link.link_mbps, tick_ns=link.tick_ns, **sizes)
        self.drivers.append(stand_ins.Driver(self.enter_context(Session(core, parameters, registers))))
        return self.drivers[-1]


class _MarkerCores(MarkingSwitches):
    """The switch's marker, and each host's DCQCN reaction point."""

    def __init__(self, scenario: Scenario, cores: _Cores) -> None:
        super().__init__(scenario, scenario.settings.cc)
        self._cores = cores

    def adjust(self, plan: Plan) -> None:
        self._hosts = plan.topology.hosts()
        plan.hosts.controls[self.cc].make = functools.partial(DcqcnSender, open_point=self._open_point)

    def make_marker(self, link: LinkParameters, registers: dict[str, int]) -> Marker:
        sizes = {"entries": self.table.entries, "framer": int(self.table.sender_qp != "unknown")}
        driver = self._cores.start(_MARKERS[self.cc], link, registers, **sizes)
        return stand_ins.MarkerCore(driver, self._hosts)

    def summarise(self, network: Network, summary: dict[str, Any]) -> None:
        """The scenario's own scheme has done so."""

    def _open_point(self, rate: int) -> tuple[ReactionPoint, int]:
        link = link_of(rate)
        driver = self._cores.start(DCQCN, link, registers_of(self.scenario, "dcqcn", link, 0))
        return stand_ins.ReactionCore(driver), link.tick_ns


class _LccCores(LccHosts):
    def __init__(self, scenario: Scenario, cores: _Cores) -> None:
        super().__init__(scenario)
        self._cores = cores

    def make_estimator(self, link: LinkParameters, registers: dict[str, int]) -> Estimator:
        return stand_ins.EstimatorCore(self._cores.start(LCC, link, registers))

    def make_limiter(self, link: LinkParameters, registers: dict[str, int]) -> Limiter:
        return stand_ins.LimiterCore(self._cores.start(LCC, link, registers))


def close_loop(cc: str, senders: int = 8, changes: Mapping[str, object] | None = None) -> dict[str, Any]:
    """``equal`` says whether both runs had the same queue and the same rate for each flow at every step.

    ``changes`` are to the scenario ``incast``, which runs for 2 ms here.
    """
    check_name(cc, [*_MARKERS, "lcc"], "closed loop")
    if not 1 <= senders <= _MOST_SENDERS:
        raise InputError(f"{senders} senders are not allowed: give 1 to {_MOST_SENDERS}")
    fixed = {"cc": cc, "hosts": senders + 1, "bottleneck": [senders + 1, senders], "series": True}
    scenario = load_scenario("incast", {"stop": "2ms", **(changes or {}), **fixed})
    models = simulate(scenario).summary
    with _Cores() as cores:
        scheme: Scheme = _LccCores(scenario, cores) if cc == "lcc" else _MarkerCores(scenario, cores)
        verilog = simulate(scenario, extra=[scheme]).summary
    if "series" not in models:
        raise InputError("the run ended before there was anything to compare: let it run for longer")
    compared = ["series", "steady", "cnps", "ecn_marks", "data_packets"]
    return {
        "equal": all(models[key] == verilog.get(key) for key in compared),
        "cores": len(cores.drivers),
        "events": sum(driver.events for driver in cores.drivers),
        "steps": len(models["series"]["utilisation"]),
        **{name: _figures(summary) for name, summary in (("models", models), ("verilog", verilog))},
    }


def _figures(summary: dict[str, Any]) -> dict[str, float]:
    return {**summary["steady"], **{key: summary[key] for key in ("data_packets", "cnps", "ecn_marks")}}
