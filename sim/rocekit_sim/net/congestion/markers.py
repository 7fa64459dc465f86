"""PACC or NetCC at a switch's port."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import FULL
from rocekit_sim.model.congestion.flow_table import UNKNOWN
from rocekit_sim.model.congestion.marker import MARK, Marker
from rocekit_sim.net.agents import PortAgent
from rocekit_sim.net.base_network import BaseNetwork
from rocekit_sim.net.connection import Connection
from rocekit_sim.net.engine import NS, Alarm
from rocekit_sim.net.link import Port
from rocekit_sim.net.packet import ACK, Packet
from rocekit_sim.net.switch import SwitchPort
from rocekit_spec.congestion.hosts import host_pair

FIRST_ADDRESS: Final = 0x0A000001
_SENDER_QPS: Final = 0x800000
_LABEL_MASK: Final = 0x7FFFFFFF


class Addresses:
    """Host n is at 10.0.0.1 + n. Flow n goes to QP n, from a QP with the top bit set as well."""

    def __init__(self) -> None:
        self.pairs: dict[int, int] = {}
        self.senders: dict[int, Connection] = {}

    def on_connect(self, connection: Connection) -> None:
        flow = connection.flow
        self.pairs[connection.index] = host_pair(FIRST_ADDRESS + flow.src, FIRST_ADDRESS + flow.dst)
        self.senders[_SENDER_QPS | connection.index] = connection


class MarkerAgent(PortAgent):
    """Its marker is made when the first data comes, since most ports of a large network see none."""

    def __init__(
        self, port: SwitchPort, make: Callable[[], Marker], tick_ns: int, addresses: Addresses, *, told: bool
    ) -> None:
        self.port: Final = port
        self.make = make
        self.marker: Marker | None = None
        self._tick: i64 = tick_ns * NS
        self._addresses: Final = addresses
        self._told = told
        self._repeats: deque[tuple[int, Connection, int]] = deque()
        self._early_setups: list[tuple[int, int, int, int, bool, bool]] = []
        self._alarm = Alarm(port.engine, self._repeat)

    def on_join(self, now: i64, packet: Packet) -> None:
        connection = packet.connection
        assert connection is not None
        if self.marker is None:
            self.marker = self.make()
            for setup in self._early_setups:
                self.marker.on_setup(*setup)
            self._early_setups.clear()
        qp: i64 = connection.index
        verdict = self.marker.on_packet(
            now // self._tick,
            self._addresses.pairs[connection.index],
            qp,
            packet.psn,
            packet.ack_request,
            packet.size,
            min(self.port.queues[packet.priority].bytes, FULL),
            _SENDER_QPS | qp if self._told else UNKNOWN,
        )
        if verdict == MARK and not packet.marked:
            packet.marked = True
            self.port.marks += 1
            self.port.counters.marks += 1
        elif verdict > 0:
            self._notify(now, self._addresses.senders[self.marker.sender_qp], verdict)

    def on_answer(self, now: i64, packet: Packet) -> None:
        connection = packet.connection
        if self._told or self.marker is None or packet.kind != ACK or connection is None:
            return
        expected: i64 = packet.psn if packet.ack is None else packet.ack.psn
        pair = self._addresses.pairs[connection.index]
        self.marker.on_answer(now // self._tick, pair, _SENDER_QPS | connection.index, expected - 1 & FULL)

    def on_setup(self, now: i64, pair: i64, qp: i64, request: i64, is_reply: bool, outgoing: bool) -> None:
        if self.marker is None:
            self._early_setups.append((now // self._tick, pair, qp, request, is_reply, outgoing))
        else:
            self.marker.on_setup(now // self._tick, pair, qp, request, is_reply, outgoing)

    def _notify(self, now: i64, connection: Connection, cnps: i64) -> None:
        assert self.marker is not None
        self.port.inject(now, connection.cnp_packet())
        if cnps > 1:
            self._repeats.append((now + self.marker.cut_period * self._tick, connection, cnps - 1))
            self._alarm.wake(self._repeats[0][0])

    def _repeat(self, now: int) -> None:
        while self._repeats and self._repeats[0][0] <= now:
            _, connection, cnps = self._repeats.popleft()
            self._notify(now, connection, cnps)
        if self._repeats:
            self._alarm.wake(self._repeats[0][0])


def set_up(network: BaseNetwork, addresses: Addresses, connection: Connection) -> None:
    """Show RDMA CM's REQ and REP to the ports on their own paths. They take no time, and are never lost.

    They go between the hosts' QPs 1, whose UDP source port is not the connection's.
    """
    src, dst, index = connection.flow.src, connection.flow.dst, connection.index
    now, forth = network.world.engine.now, addresses.pairs[index]
    back = host_pair(FIRST_ADDRESS + dst, FIRST_ADDRESS + src)
    request = connection.route_out or network.routes.trace(src, dst, forth & _LABEL_MASK)
    reply = connection.route_back or network.routes.trace(dst, src, back & _LABEL_MASK)
    for port in request:
        _show(port, now, forth, _SENDER_QPS | index, index, False, True)
        _show(port.wire.target, now, back, _SENDER_QPS | index, index, False, False)
    for port in reply:
        _show(port, now, back, index, index, True, True)
        _show(port.wire.target, now, forth, index, index, True, False)


def _show(port: Port, now: int, pair: int, qp: int, request: int, is_reply: bool, outgoing: bool) -> None:
    if isinstance(port, SwitchPort) and isinstance(port.agent, MarkerAgent):
        port.agent.on_setup(now, pair, qp, request, is_reply, outgoing)
