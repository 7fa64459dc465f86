"""Puts the models of PACC and NetCC in the switches, and the others in the hosts."""

import functools
import random
from typing import Any

from rocekit_sim.model.congestion.lcc import Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_sim.model.congestion.marker import Marker
from rocekit_sim.model.congestion.netcc import Netcc
from rocekit_sim.model.congestion.pacc import Pacc
from rocekit_sim.model.congestion.paths import Explorer
from rocekit_sim.net.congestion.lcc import Clock, LccAgent
from rocekit_sim.net.congestion.markers import Addresses, MarkerAgent, set_up
from rocekit_sim.net.connection import Connection
from rocekit_sim.net.network import Network
from rocekit_sim.net.paths import Paths
from rocekit_sim.net.plan import Plan
from rocekit_sim.net.sack import ControllerConnection
from rocekit_sim.scenario.congestion.links import link_of, registers_of
from rocekit_sim.scenario.loading import Scenario
from rocekit_sim.scenario.scheme import Scheme
from rocekit_spec.congestion.codes import STAMP_BITS
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.streams import STAMP


class DcqcnHosts(Scheme):
    """Refuses, before the run, settings that a host's registers cannot hold."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def attach(self, network: Network) -> None:
        hosts = network.plan.topology.hosts()
        for rate in {port.rate for host in hosts for port in network.ports[host]}:
            registers_of(self.scenario, "dcqcn", link_of(rate), network.base_rtt_ns)


class MarkingSwitches(Scheme):
    """A marker at every port of every switch."""

    def __init__(self, scenario: Scenario, cc: str) -> None:
        self.scenario = scenario
        self.cc = cc
        self.table = getattr(scenario.settings, cc)
        self.agents: list[MarkerAgent] = []
        if self.table.entries & self.table.entries - 1:
            raise scenario.error((cc, "entries"), "give a power of two, such as 64 or 1024")

    def make_marker(self, link: LinkParameters, registers: dict[str, int]) -> Marker:
        kind = Pacc if self.cc == "pacc" else Netcc
        return kind(self.table.entries, registers, framer=self.table.sender_qp != "unknown")

    def attach(self, network: Network) -> None:
        addresses = Addresses()
        network.on_connect.append(addresses.on_connect)
        if self.table.sender_qp == "learnt" and self.table.rdma_cm:
            network.on_connect.append(functools.partial(set_up, network, addresses))
        ports = [port for switch in network.switches.values() for port in switch.ports]
        for rate in sorted({port.rate for port in ports}):
            link = link_of(rate)
            registers = registers_of(self.scenario, self.cc, link, network.base_rtt_ns)
            make = functools.partial(self.make_marker, link, registers)
            for port in ports:
                if port.rate == rate:
                    agent = MarkerAgent(
                        port, make, link.tick_ns, addresses, told=self.table.sender_qp == "told"
                    )
                    port.agent = agent
                    self.agents.append(agent)

    def summarise(self, network: Network, summary: dict[str, Any]) -> None:
        untracked = sum(int(agent.marker.untracked) for agent in self.agents if agent.marker)
        summary["untracked_packets"] = untracked
        summary["details"]["Marker"] = (
            f"{summary['ecn_marks']:,} ECN marks; {untracked:,} packets found no place in a flow table"
        )


class LccHosts(Scheme):
    """All hosts share a tick's length. Their clocks have random offsets, and run fast and slow in turn."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._estimators: dict[tuple[int, int], Estimator] = {}

    def make_estimator(self, link: LinkParameters, registers: dict[str, int]) -> Estimator:
        return Estimator(registers, link.tick_ns)

    def make_limiter(self, link: LinkParameters, registers: dict[str, int]) -> Limiter:
        return Limiter(registers, link.tick_ns)

    def attach(self, network: Network) -> None:
        settings, hosts = self.scenario.settings, network.plan.topology.hosts()
        rates = {port.rate for host in hosts for port in network.ports[host]}
        tick_ns = link_of(max(rates)).tick_ns
        self._links = {
            rate: LinkParameters(link_mbps=link_of(rate).link_mbps, tick_ns=tick_ns) for rate in rates
        }
        self._registers = {
            rate: registers_of(self.scenario, "lcc", link, network.base_rtt_ns)
            for rate, link in self._links.items()
        }
        offsets, drift = random.Random(f"clocks {settings.seed}"), settings.lcc.drift_ppm
        self._clocks = {
            host: Clock(tick_ns, offsets.getrandbits(STAMP_BITS), drift if host % 2 else -drift)
            for host in hosts
        }
        network.on_connect.append(self._connect)

    def _connect(self, connection: Connection) -> None:
        if connection.flow.cc != "lcc":
            return
        src, dst = connection.flow.src, connection.flow.dst
        near, far = connection.sender_port.rate, connection.receiver_port.rate
        port = (dst, connection.receiver_port.peer)
        if port not in self._estimators:
            self._estimators[port] = self.make_estimator(self._links[far], self._registers[far])
        limiter = self.make_limiter(self._links[near], self._registers[near])
        connection.agent = LccAgent(
            connection, limiter, self._clocks[src], self._estimators[port], self._clocks[dst]
        )


class PathHosts(Scheme):
    """Every connection chooses its paths, and so carries a time stamp, as one under LCC does anyway."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def adjust(self, plan: Plan) -> None:
        for name, control in plan.hosts.controls.items():
            control.header += 0 if name == "lcc" else STAMP.width // 8

    def attach(self, network: Network) -> None:
        self._link = link_of(network.plan.topology.fastest_host_rate())
        registers = registers_of(self.scenario, "selector", self._link, network.base_rtt_ns)
        states = random.Random(f"paths {self.scenario.settings.seed}")
        self._explorers = {
            host: Explorer(registers, states.randrange(1, 1 << 16)) for host in network.plan.topology.hosts()
        }
        network.on_connect.append(self._connect)

    def _connect(self, connection: Connection) -> None:
        assert isinstance(connection, ControllerConnection)
        near, far = self._explorers[connection.flow.src], self._explorers[connection.flow.dst]
        connection.paths = Paths(connection.label, near, far, self._link.tick_ns)
