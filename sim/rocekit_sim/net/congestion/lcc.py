"""LCC at the two ends of a flow, each of which has a clock of its own."""

from __future__ import annotations

import math
from typing import ClassVar, Final, cast

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import FULL
from rocekit_sim.model.congestion.control import CongestionControl
from rocekit_sim.model.congestion.lcc import NO_FEEDBACK, Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_sim.net.agents import FlowAgent
from rocekit_sim.net.connection import Connection
from rocekit_sim.net.engine import NS
from rocekit_sim.net.packet import NOTICE, Packet

_FEEDBACK_BYTES_UNDER_CNP: Final = 8


class LccSender(CongestionControl):
    """Its rate and window are set by the flow's ``LccAgent``."""

    header_bytes: ClassVar[int] = 4


class Clock:
    """A host's ticks: it was reset ``offset`` ticks before the run, and gains ``drift_ppm``."""

    def __init__(self, tick_ns: int, offset: int, drift_ppm: int) -> None:
        self.tick_ns = tick_ns
        self._tick: i64 = tick_ns * NS
        self._offset: i64 = offset
        self._drift: i64 = drift_ppm

    def ticks(self, now: i64) -> i64:
        return (now + now // 1000 * self._drift // 1000) // self._tick + self._offset


class LccAgent(FlowAgent):
    """Every packet asks for an ACK, since the window may be a single one."""

    def __init__(
        self, connection: Connection, limiter: Limiter, near: Clock, estimator: Estimator, far: Clock
    ) -> None:
        self._connection: Final = connection
        self._limiter: Final = limiter
        self._estimator: Final = estimator
        self._near: Final = near
        self._far: Final = far
        self._unit = 8e9 / 4096 / near.tick_ns
        self._follow()

    def on_send(self, now: i64, packet: Packet) -> None:
        packet.stamp = self._limiter.stamp(self._near.ticks(now))
        packet.ack_request = True

    def on_data(self, now: i64, packet: Packet) -> None:
        connection = self._connection
        body = self._estimator.on_arrival(self._far.ticks(now), connection.index, packet.size, packet.stamp)
        if body != NO_FEEDBACK:
            size = connection.plan.framing.cnp - _FEEDBACK_BYTES_UNDER_CNP
            feedback = connection.new_packet(NOTICE, size, connection.answer_priority())
            feedback.note = body
            connection.receiver_port.answer(now, feedback)

    def on_answer(self, now: i64, packet: Packet) -> None:
        if packet.kind == NOTICE and self._limiter.on_feedback(self._near.ticks(now), cast(int, packet.note)):
            self._follow()

    def on_close(self) -> None:
        self._estimator.on_open(self._connection.index)

    def _follow(self) -> None:
        control = self._connection.control
        control.rate = min(float(self._limiter.rate) * self._unit, float(control.path.line_rate))
        control.window = math.inf if self._limiter.window == FULL else float(self._limiter.window)
