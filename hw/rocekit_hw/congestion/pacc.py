"""PACC: a PI controller on the queue says how much rate the senders are to give up."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal, Value

from rocekit_hw.congestion.arithmetic import multiply, saturate
from rocekit_hw.congestion.marker import Marker, add_marker
from rocekit_hw.congestion.shell import Shell
from rocekit_hw.congestion.trains import DOUBLINGS
from rocekit_hw.lib.pipeline import Stage
from rocekit_spec.congestion.codes import HOT_SHIFT, QUEUE_BITS, SHARE_BITS
from rocekit_spec.congestion.markers import PaccSettings
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.congestion.registers import pacc_registers
from rocekit_spec.congestion.streams import marker_streams


class PaccMarker(Marker):
    """It keeps no sender's alpha, and knows only that a flow's first CNPs cut far more than later ones."""

    def excess(self, m: Module, stage: Stage) -> Value:
        last_queue = Signal(QUEUE_BITS)
        with m.If(stage.valid & stage.opens):
            m.d.sync += last_queue.eq(stage.queue)
        return stage.queue - last_queue

    def longest_train(self, m: Module, s: Sequence[Stage]) -> Value:
        return s[15].cooled.replicate(DOUBLINGS)

    def price(self, m: Module, s: Sequence[Stage]) -> Value:
        share = self.settings.cut_share
        s[15].share = Mux(s[15].cooled, share, saturate(share.shift_left(HOT_SHIFT), SHARE_BITS))
        return multiply(s[16], s[16].exposed, s[16].share)[SHARE_BITS:]


class Pacc(Shell):
    """Steers the DCQCN senders of one egress port, with CNPs of its own or with ECN marks.

    Parameters
    ----------
    parameters : MarkerParameters

    Members
    -------
    packet, verdict, answer, setup, trace : streams
    cnp : stream of frames
        Only with ``parameters.framer``.
    s_axil : AXI4-Lite
    tick : In(1)
    """

    def __init__(self, parameters: MarkerParameters) -> None:
        self._parameters = parameters
        super().__init__(marker_streams(parameters), pacc_registers(parameters))

    def build(self, m: Module) -> None:
        add_marker(m, self, PaccMarker(self._parameters, PaccSettings))
