"""What trimming, and queues that follow the BDP, add to a run."""

from typing import Any

from rocekit_sim.model.uet.nscc import Nscc
from rocekit_sim.net.connection import Connection
from rocekit_sim.net.equipment import Equipment
from rocekit_sim.net.network import Network
from rocekit_sim.net.plan import Plan
from rocekit_sim.net.uet.switch import TrimmingEquipment, TrimmingPort
from rocekit_sim.scenario.loading import Scenario
from rocekit_sim.scenario.schema import Switch
from rocekit_sim.scenario.scheme import Scheme
from rocekit_sim.scenario.settings.uet import Queues
from rocekit_sim.scenario.uet.bdp import Bdp


class LossyQueues(Scheme):
    """Ports that can trim, and can have queues of a fixed size."""

    parts: TrimmingEquipment

    def __init__(self, trimming: bool) -> None:
        self.trimming = trimming

    def equipment(self, plan: Plan) -> Equipment:
        self.parts = TrimmingEquipment(plan, self.trimming)
        return self.parts

    def summarise(self, network: Network, summary: dict[str, Any]) -> None:
        summary["trimmed"] = sum(int(port.trims) for port in self.parts.ports)
        if self.trimming:
            summary["details"]["Trimmed"] = f"{summary['trimmed']:,} packets"


class BdpSizing(Scheme):
    """Marking and NSCC follow the BDP. So do the queues, unless PFC guards them."""

    bdp: Bdp

    def __init__(self, scenario: Scenario) -> None:
        self.queues = scenario.settings.queues
        self.is_lossy = not scenario.settings.uses_flow()
        unused = ["kmin", "kmax", "pmax", *(["buffer", "lossy_share"] if self.is_lossy else [])]
        if given := [it for it in unused if getattr(scenario.settings.switch, it) != getattr(Switch(), it)]:
            scenario.warnings.append(
                f"With queues.from_bdp, these settings of the switch are not used: {', '.join(given)}. "
                "Set queues.depth, mark_from and mark_to instead."
            )

    def attach(self, network: Network) -> None:
        self.bdp = bdp = Bdp(network.plan)
        largest = network.plan.hosts.largest_frame()
        for switch in network.switches.values():
            for port in switch.ports:
                port.marker.kmin, port.marker.kmax = self._marking(port.rate)
                port.marker.pmax = 1.0
                if isinstance(port, TrimmingPort):
                    # The depth counts the packet that is leaving, which a port no longer holds.
                    port.limit = max(bdp.bytes(self.queues.bdps(), port.rate) - bdp.packet_bytes, largest)
        network.on_connect.append(self._connect)

    def summarise(self, network: Network, summary: dict[str, Any]) -> None:
        low, high = summary["ecn_bytes"] = list(self._marking(self.bdp.rate))
        summary["details"]["Marking"] = f"from {low:,} to {high:,} B"
        if self.is_lossy:
            summary["queue_bytes"] = self.bdp.bytes(self.queues.bdps(), self.bdp.rate)
            summary["details"]["Queues"] = f"{summary['queue_bytes']:,} B"

    def _marking(self, rate: int) -> tuple[int, int]:
        return self.bdp.bytes(self.queues.mark_from, rate), self.bdp.bytes(self.queues.mark_to, rate)

    def _connect(self, connection: Connection) -> None:
        if isinstance(connection.control, Nscc):
            connection.control.start_from(self.bdp.rtt_ns)


def make_schemes(scenario: Scenario) -> list[Scheme]:
    _check(scenario)
    settings, queues = scenario.settings, scenario.settings.queues
    schemes: list[Scheme] = []
    if (queues.trimming or queues.from_bdp) and not settings.uses_flow():
        schemes.append(LossyQueues(queues.trimming))
    if queues.from_bdp:
        schemes.append(BdpSizing(scenario))
    return schemes


def _check(scenario: Scenario) -> None:
    settings, queues = scenario.settings, scenario.settings.queues
    if settings.link_layer == "infiniband" and queues != Queues():
        raise scenario.error(("queues",), "InfiniBand has credits and its own marking: leave queues out")
    if settings.recovery != "uet" and queues.trimming:
        raise scenario.error(
            ("recovery",),
            f"only the recovery uet answers a trimmed packet. Use that, or with {settings.recovery} set "
            "trimming=false",
        )
    if settings.routing == "sender" and settings.recovery != "uet" and not settings.selects_paths():
        raise scenario.error(
            ("routing",),
            "only the recoveries sack and uet, on Ethernet, choose paths at the sender. Use one of those, or "
            "set routing=ecmp or spray",
        )
    if settings.uses_flow() and (queues.trimming or queues.depth):
        raise scenario.error(
            ("flow_control",),
            f"with the flow control {settings.flow_control}, a queue pauses before it is full. Set "
            f"flow_control=none, or {'trimming=false' if queues.trimming else 'leave queues.depth out'}",
        )
    for name in ("depth", "mark_from", "mark_to"):
        if not queues.from_bdp and getattr(queues, name) != getattr(Queues(), name):
            raise scenario.error(("queues", name), f"{name} is in BDPs, and needs queues.from_bdp = true")
