"""NetCC: the switch matches the arrival rate to the link, knowing what each of its CNPs will do."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Value

from rocekit_hw.congestion.arithmetic import half_lives, multiply, saturate
from rocekit_hw.congestion.marker import Marker, add_marker
from rocekit_hw.congestion.shell import Shell
from rocekit_hw.congestion.trains import DOUBLINGS, times_cnps
from rocekit_hw.lib.pipeline import Stage
from rocekit_spec.congestion.codes import SHARE_BITS
from rocekit_spec.congestion.markers import NetccSettings
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.congestion.registers import netcc_registers
from rocekit_spec.congestion.streams import marker_streams


class NetccMarker(Marker):
    """It mirrors each sender's alpha, as far as this port's own CNPs and marks have set it."""

    MIRROR_BITS = SHARE_BITS

    def excess(self, m: Module, stage: Stage) -> Value:
        return stage.arrived - self.settings.capacity

    def longest_train(self, m: Module, s: Sequence[Stage]) -> Value:
        """As many as cut a quarter at most."""
        count = multiply(s[10], s[10].since, self.settings.fade)[4:]
        s[14].faded = half_lives(m, s[11], s[12].mirror, count)
        small = Cat(~s[15].faded[SHARE_BITS - 2 - doubled :].any() for doubled in range(DOUBLINGS))
        return Mux(s[15].was_told, small, 0)

    def price(self, m: Module, s: Sequence[Stage]) -> Value:
        """A first CNP halves a rate."""
        alpha = saturate(s[15].faded + self.settings.g, SHARE_BITS)
        s[15].alpha = Mux(s[15].was_told, alpha, 1 << SHARE_BITS)
        return multiply(s[16], s[16].exposed, s[16].alpha)[SHARE_BITS + 1 : -1]

    def mirror(self, stage: Stage) -> Value:
        alpha = stage.faded + times_cnps(self.settings.g, stage.repeats)
        return Mux(stage.notified, saturate(alpha, SHARE_BITS), (1 << SHARE_BITS) - 1)


class Netcc(Shell):
    """As ``Pacc``, with the same members, under NetCC's control law."""

    def __init__(self, parameters: MarkerParameters) -> None:
        self._parameters = parameters
        super().__init__(marker_streams(parameters), netcc_registers(parameters))

    def build(self, m: Module) -> None:
        add_marker(m, self, NetccMarker(self._parameters, NetccSettings))
