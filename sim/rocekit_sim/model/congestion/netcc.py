"""NetCC: the switch matches the arrival rate to the link, knowing what each of its CNPs will do."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import WHOLE, fade
from rocekit_sim.model.congestion.flow_table import Entry
from rocekit_sim.model.congestion.marker import Marker
from rocekit_spec.congestion import codes

_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_QUARTER: Final[i64] = 1 << codes.SHARE_BITS - 2
_TRAIN: Final[i64] = codes.TRAIN


class Netcc(Marker):
    """It mirrors each sender's alpha, as far as this port's own CNPs and marks have set it."""

    def __init__(self, entries: int, registers: dict[str, int], *, framer: bool = True) -> None:
        super().__init__(entries, registers, framer=framer)
        self._g: i64 = registers["g"]
        self._fade: i64 = registers["fade"]

    def excess(self, arrived: i64, queue: i64) -> i64:
        return arrived - self.capacity

    def longest_train(self, flow: Entry, since: i64) -> i64:
        """As many as cut a quarter at most."""
        cnps: i64 = 1
        faded = self._faded(flow, since)
        while flow.notified and cnps < _TRAIN and faded * cnps < _QUARTER:
            cnps *= 2
        return cnps

    def cost(self, flow: Entry, since: i64, cnps: i64) -> i64:
        if not flow.notified:
            return flow.rate >> 1
        return flow.rate * cnps * min(self._faded(flow, since) + self._g, WHOLE) >> _SHARE_BITS + 1

    def notice(self, flow: Entry, since: i64, cnps: i64) -> None:
        flow.alpha = min(self._faded(flow, since) + cnps * self._g, WHOLE) if flow.notified else WHOLE

    def _faded(self, flow: Entry, since: i64) -> i64:
        return fade(flow.alpha, since * self._fade >> 4)
