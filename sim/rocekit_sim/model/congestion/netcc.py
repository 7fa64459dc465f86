"""NetCC: the switch matches the arrival rate to the link, knowing what each of its CNPs will do."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import WHOLE, fade
from rocekit_sim.model.congestion.flow_table import Entry
from rocekit_sim.model.congestion.marker import FUTURE, Marker
from rocekit_spec.congestion import codes

_SHARE_BITS: Final[i64] = codes.SHARE_BITS


class Netcc(Marker):
    """It mirrors each sender's alpha, as far as this port's own CNPs and marks have set it."""

    def __init__(self, entries: int, registers: dict[str, int], *, framer: bool = True) -> None:
        super().__init__(entries, registers, framer=framer)
        self._capacity: i64 = registers["capacity"]
        self._g: i64 = registers["g"]
        self._fade: i64 = registers["fade"]
        self._hold_from: i64 = registers["hold_from"]
        self._hold_until: i64 = registers["hold_until"]
        self._hold_bytes: i64 = registers["hold_bytes"]
        self._release_gap: i64 = registers["release_gap"]
        self._next_release: i64 = 0

    def excess(self, arrived: i64, queue: i64) -> i64:
        return arrived - self._capacity

    def cost(self, flow: Entry, since: i64) -> i64:
        return (
            flow.rate * self._next_alpha(flow, since) >> _SHARE_BITS + 1 if flow.notified else flow.rate >> 1
        )

    def holds(self, flow: Entry, now: i64, since: i64, stormy: bool) -> bool:
        """A CNP before a sender's increase timer rings keeps its rate low and its target high."""
        if not flow.may_hold or since < self._hold_from or since >= FUTURE:
            return False
        if since < self._hold_until and not stormy:
            if self.arrived > self._hold_bytes or now < self._next_release:
                return True
            self._next_release = now + self._release_gap
        flow.may_hold = False
        return False

    def notice(self, flow: Entry, since: i64, cnps: i64) -> None:
        alpha = self._next_alpha(flow, since) + (cnps - 1) * self._g
        flow.alpha = min(alpha, WHOLE) if flow.notified else WHOLE
        flow.may_hold = True

    def _next_alpha(self, flow: Entry, since: i64) -> i64:
        return min(fade(flow.alpha, since * self._fade >> 4) + self._g, WHOLE)
