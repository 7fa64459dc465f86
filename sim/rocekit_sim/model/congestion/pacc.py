"""PACC: a PI controller on the queue says how much rate the senders are to give up."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import WHOLE
from rocekit_sim.model.congestion.flow_table import Entry
from rocekit_sim.model.congestion.marker import Marker
from rocekit_spec.congestion import codes

_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_HOT_SHIFT: Final[i64] = codes.HOT_SHIFT
_TRAIN: Final[i64] = codes.TRAIN


class Pacc(Marker):
    """It keeps no sender's alpha, and knows only that a flow's first CNPs cut far more than later ones."""

    def __init__(self, entries: int, registers: dict[str, int], *, framer: bool = True) -> None:
        super().__init__(entries, registers, framer=framer)
        self._cut_share: i64 = registers["cut_share"]
        self._last_queue: i64 = 0

    def excess(self, arrived: i64, queue: i64) -> i64:
        growth, self._last_queue = queue - self._last_queue, queue
        return growth

    def longest_train(self, flow: Entry, since: i64) -> i64:
        return _TRAIN if flow.cooled else 1

    def cost(self, flow: Entry, since: i64, cnps: i64) -> i64:
        share = self._cut_share if flow.cooled else min(self._cut_share << _HOT_SHIFT, WHOLE)
        return flow.rate * cnps * share >> _SHARE_BITS
