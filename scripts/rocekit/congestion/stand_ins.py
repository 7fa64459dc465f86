"""Verilated cores that take the places of the golden models in the network simulator.

Each event runs the core up to the event's tick, and then runs it with the time stopped until it has answered.
"""

from rocekit.congestion.session import Session
from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_sim.model.congestion.flow_table import UNKNOWN
from rocekit_sim.model.congestion.lcc import NO_FEEDBACK, Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_sim.model.congestion.marker import MARK, Marker
from rocekit_sim.net.congestion.markers import FIRST_ADDRESS
from rocekit_spec.congestion.codes import Control
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.errors import MismatchError
from rocekit_spec.headers import udp_offset

_ANSWER_CYCLES = 48
_UDP_AT = udp_offset(has_vlan=False, ipv6=False)
_QP_AT = _UDP_AT + 8 + 5
_CATCH_UP_POLLS = 3


class Driver:
    """``events`` counts the words that the core has been given."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.events = 0
        self._now = 0

    def send(self, now: int, stream: str, **fields: int) -> None:
        script = self.session.rig.script()
        script.ticks(max(now - self._now, 0))
        self._now = max(now, self._now)
        self.session.push(script, stream, **fields)
        script.run(_ANSWER_CYCLES)
        self.session.rig.play(script)
        self.events += 1

    def received(self, stream: str) -> list[dict[str, int]]:
        rig = self.session.rig
        return [rig.streams[stream].layout.unpack(word) for word in rig.take(stream).words]


class MarkerCore(Marker):
    """The sender's QP is read from the CNP that the core makes. A packet's UDP port tells which that is."""

    def __init__(self, driver: Driver, hosts: list[int]) -> None:
        super().__init__(driver.session.parameters.entries, driver.session.settings)
        self._driver = driver
        addresses = [FIRST_ADDRESS + host for host in hosts]
        self._ends = {host_pair(src, dst): (src, dst) for src in addresses for dst in addresses}
        self._frame = b""

    def on_packet(
        self, now: int, pair: int, qp: int, psn: int, ack_request: bool, size: int, queue: int, told_qp: int
    ) -> int:
        (src, dst), port = self._ends[pair], self._driver.events & 0xFFFF
        told = {"told": 1, "src_qp": told_qp} if told_qp != UNKNOWN else {}
        header = {
            "src_ip": src,
            "dst_ip": dst,
            "udp_port": port,
            "dst_qp": qp,
            "psn": psn,
            "ack_request": ack_request,
        }
        self._driver.send(now, "packet", **header, **told, bytes=size, queue=queue)
        [verdict] = self._driver.received("verdict")
        if verdict["notified"]:
            self.sender_qp = self._await_cnp(port)
        return MARK if verdict["mark"] else verdict["notified"]

    def on_answer(self, now: int, pair: int, qp: int, psn: int) -> None:
        src, dst = self._ends[pair]
        self._driver.send(now, "answer", src_ip=dst, dst_ip=src, dst_qp=qp, psn=psn)

    def on_setup(self, now: int, pair: int, qp: int, request: int, is_reply: bool, outgoing: bool) -> None:
        sender, receiver = self._ends[pair]
        message = {"qp": qp, "request": request, "is_reply": is_reply, "outgoing": outgoing}
        self._driver.send(now, "setup", sender_ip=sender, receiver_ip=receiver, **message)

    def _await_cnp(self, port: int) -> int:
        session, found = self._driver.session, UNKNOWN
        script = session.rig.script()
        script.run(_ANSWER_CYCLES)
        session.rig.play(script)
        for beat in self._driver.received("cnp"):
            self._frame += beat["data"].to_bytes(session.parameters.width // 8, "little")
            if beat["last"]:
                frame, self._frame = self._frame, b""
                if int.from_bytes(frame[_UDP_AT : _UDP_AT + 2]) == port:
                    found = int.from_bytes(frame[_QP_AT : _QP_AT + 3])
        if found == UNKNOWN:
            raise MismatchError("the marker's verdict promised a CNP, and none left")
        return found


class ReactionCore(ReactionPoint):
    """Connection 0 of a DCQCN core. The core keeps its own timers, so ``due`` stays at never."""

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.session.settings)
        self._driver = driver
        driver.send(0, "open", control=Control.DCQCN)

    def on_cnp(self, now: int) -> bool:
        return self._event(now, "cnp")

    def on_sent(self, now: int, size: int) -> bool:
        return self._event(now, "sent", bytes=size)

    def _event(self, now: int, stream: str, **fields: int) -> bool:
        """Empty packets first let the timers catch up, without waiting for the core's own round of polls."""
        for _ in range(_CATCH_UP_POLLS):
            self._driver.send(now, "sent")
        self._driver.send(now, stream, **fields)
        for limit in self._driver.received("limit"):
            self.rate = limit["rate"]
        return True


class EstimatorCore(Estimator):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.session.settings, driver.session.parameters.tick_ns)
        self._driver = driver

    def on_open(self, connection: int) -> None:
        self._driver.send(0, "open", connection=connection)

    def on_arrival(self, now: int, connection: int, size: int, stamp: int) -> int:
        self._driver.send(now, "arrival", connection=connection, bytes=size, stamp=stamp)
        return next((word["body"] for word in self._driver.received("feedback")), NO_FEEDBACK)


class LimiterCore(Limiter):
    """Connection 0 of an LCC core. The rig has no plain ports, so the time stamps stay the model's."""

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.session.settings, driver.session.parameters.tick_ns)
        self._driver = driver
        driver.send(0, "open", control=Control.LCC)
        self._follow()

    def on_feedback(self, now: int, body: int) -> bool:
        self._driver.send(now, "peer_feedback", body=body)
        return self._follow()

    def _follow(self) -> bool:
        limits = self._driver.received("limit")
        for limit in limits:
            self.rate, self.window = limit["rate"], limit["window"]
        return bool(limits)
