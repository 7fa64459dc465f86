"""LCC's two ends, as one core."""

from amaranth import Module
from amaranth.lib.wiring import Out

from rocekit_hw.congestion.lcc_estimator import Estimator
from rocekit_hw.congestion.lcc_limiter import Limiter
from rocekit_hw.congestion.shell import Shell, feed
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.registers import lcc_registers
from rocekit_spec.congestion.streams import STAMP, lcc_streams


def add_lcc(m: Module, core: Shell, parameters: NicParameters) -> tuple[Limiter, Estimator]:
    """Leaves to the caller what LCC may share: both blocks' ``open``, and the limiter's ``limit``."""
    limiter = core.add(m, "limiter", Limiter(parameters))
    estimator = core.add(m, "estimator", Estimator(parameters))
    feed(m, core.peer_feedback, limiter.peer_feedback)
    feed(m, limiter.limiter_trace, core.limiter_trace)
    feed(m, core.arrival, estimator.arrival)
    feed(m, estimator.feedback, core.feedback)
    feed(m, estimator.estimator_trace, core.estimator_trace)
    m.d.comb += core.stamp.eq(limiter.stamp)
    return limiter, estimator


class Lcc(Shell):
    """Both ends of LCC. Its ``limit`` stream feeds a ``Pacer``.

    Parameters
    ----------
    parameters : NicParameters

    Members
    -------
    open : stream
        For both ends.
    arrival, feedback, estimator_trace : streams
        The receiver's.
    peer_feedback, limit, limiter_trace : streams
        The sender's.
    stamp : Out(32)
        The time-stamp header of a packet that leaves now.
    s_axil : AXI4-Lite
    tick : In(1)
    """

    def __init__(self, parameters: NicParameters) -> None:
        self._parameters = parameters
        super().__init__(lcc_streams(parameters), lcc_registers(parameters), {"stamp": Out(STAMP.width)})

    def build(self, m: Module) -> None:
        limiter, estimator = add_lcc(m, self, self._parameters)
        feed(m, self.open, limiter.open, estimator.open)
        feed(m, limiter.limit, self.limit)
