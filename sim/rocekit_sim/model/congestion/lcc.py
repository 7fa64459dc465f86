"""LCC's receiver, which measures each connection's rate and delay, and shares out its own link.

Times are ticks since the core's reset, and rates are in 1/4096 byte a tick.
"""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from rocekit_sim.model.congestion.arithmetic import FULL, WHOLE, quotient
from rocekit_spec.congestion import codes
from rocekit_spec.congestion.streams import FEEDBACK, STAMP

NO_FEEDBACK: Final = -1

_FIRST_TICK: Final[i64] = codes.FIRST_TICK
_STAMP_MASK: Final[i64] = (1 << codes.STAMP_BITS) - 1
_DRIFT_BITS: Final[i64] = codes.DRIFT_BITS
_SPAN_BITS: Final[i64] = codes.SPAN_BITS
_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_FINER: Final[i64] = codes.SHARE_BITS - codes.RATE_FRACTION
_ARRIVED_MASK: Final[i64] = (1 << codes.ARRIVED_BITS) - 1
_COVERED_MASK: Final[i64] = (1 << codes.COVERED_BITS) - 1
_ECHO_SHIFT: Final[i64] = codes.ECHO_SHIFT
_SMALLEST_CLASS: Final[i64] = codes.SMALLEST_CLASS
_TRANSIT_AT: Final[i64] = FEEDBACK.places["transit"][0]
_TRANSIT_MASK: Final[i64] = FEEDBACK.places["transit"][1]
_ECHO_AT: Final[i64] = FEEDBACK.places["echo"][0]
_ECHO_MASK: Final[i64] = FEEDBACK.places["echo"][1]
_CLASS_AT: Final[i64] = FEEDBACK.places["size_class"][0]
_CROWDED_AT: Final[i64] = FEEDBACK.places["crowded"][0]
_VERSION: Final = FEEDBACK.pack(version=codes.FEEDBACK_VERSION)


def stamp_format(tick_ns: int) -> int:
    """The bits of a time stamp above its time."""
    return STAMP.pack(tick=tick_ns - 1, version=codes.STAMP_VERSION)


def _size_class(size: i64) -> i64:
    bits: i64 = 0
    while size >> _SMALLEST_CLASS + bits:
        bits += 1
    return bits


class _Measurement:
    """``arrived`` and ``covered`` are the port's totals as it began."""

    def __init__(self, now: i64, arrived: i64, covered: i64, first: bool) -> None:
        self.began = now
        self.last = now
        self.arrived = arrived
        self.covered = covered
        self.first = first
        self.bytes: i64 = 0
        self.packets: i64 = 0
        self.transit: i64 = 0
        self.size_class: i64 = -1

    def time(self, transit: i64, size_class: i64) -> None:
        """A short packet crosses each switch sooner, and would make the long ones seem to have waited."""
        sooner = transit - self.transit & _TRANSIT_MASK > _TRANSIT_MASK >> 1
        if size_class > self.size_class or (size_class == self.size_class and sooner):
            self.transit, self.size_class = transit, size_class


@mypyc_attr(allow_interpreted_subclasses=True)
class Estimator:
    """The receiving end of all of a port's connections.

    It totals the bytes that have arrived, and the ticks between each connection's packets. So over any time,
    the second total grows by that time for each active connection.
    """

    def __init__(self, registers: dict[str, int], tick_ns: int) -> None:
        self._span: i64 = registers["span"]
        self._kept_bytes: i64 = registers["kept_bytes"]
        self._levelled_bytes: i64 = registers["levelled_bytes"]
        self._full_bytes: i64 = registers["full_bytes"]
        self._format: i64 = stamp_format(tick_ns)
        self._measurements: dict[int, _Measurement] = {}
        self._arrived: i64 = 0
        self._covered: i64 = 0
        self._usual: i64 = 0

    def on_open(self, connection: int) -> None:
        self._measurements.pop(connection, None)

    def on_arrival(self, now: i64, connection: int, size: i64, stamp: i64) -> int:
        """The body of a feedback frame, or ``NO_FEEDBACK``."""
        if stamp & ~_STAMP_MASK != self._format:
            return NO_FEEDBACK
        # Counting a little slow lets the least transit time rise, faster than the clocks can drift apart.
        clock = now + _FIRST_TICK
        clock -= clock >> _DRIFT_BITS
        transit = clock - stamp & _TRANSIT_MASK
        self._arrived += size
        flow = self._measurements.get(connection)
        if flow is None or now - flow.began >> _SPAN_BITS:
            flow = self._measurements[connection] = _Measurement(now, self._arrived, self._covered, True)
            flow.time(transit, _size_class(size))
            return NO_FEEDBACK
        # A connection that was idle must not count for all that time at once.
        self._covered += min(now - flow.last, self._span + self._usual)
        flow.last = now
        flow.bytes = min(flow.bytes + size, FULL)
        flow.time(transit, _size_class(size))
        elapsed = now - flow.began
        flow.packets += 1
        if not self._is_over(flow, elapsed):
            return NO_FEEDBACK
        self._follow(elapsed)
        self._measurements[connection] = _Measurement(now, self._arrived, self._covered, False)
        return self._body(flow, elapsed, clock)

    def _is_over(self, flow: _Measurement, elapsed: i64) -> bool:
        """The first is short, to be answered within one round trip. A slow connection spares feedback."""
        if flow.first:
            return flow.packets >= 2 and elapsed >= self._span >> 3
        return flow.packets >= 2 and elapsed >= self._span << (0 if flow.packets >= 4 else 2)

    def _follow(self, elapsed: i64) -> None:
        """Towards the median of what measurements last beyond a span."""
        step = (self._usual >> 3) + 1
        longer = elapsed > self._span + self._usual
        self._usual = min(self._usual + step, WHOLE >> 1) if longer else max(self._usual - step, 0)

    def _body(self, flow: _Measurement, elapsed: i64, clock: i64) -> int:
        arrived = self._arrived - flow.arrived & _ARRIVED_MASK
        covered = self._covered - flow.covered & _COVERED_MASK
        present = min(quotient(flow.bytes << _FINER, arrived), WHOLE)
        equal = min(quotient(elapsed << _FINER, covered), WHOLE)
        crowded = arrived * self._span >= self._full_bytes * elapsed and equal < 3 << _SHARE_BITS - 2
        if crowded:
            share = self._kept_bytes * present + self._levelled_bytes * equal >> _SHARE_BITS - 2
            rate = quotient(share, self._span << 2)
        else:
            rate = quotient(flow.bytes, elapsed)
        body = rate | flow.transit << _TRANSIT_AT | flow.size_class << _CLASS_AT
        body |= (clock - flow.transit >> _ECHO_SHIFT & _ECHO_MASK) << _ECHO_AT
        return int(body | i64(crowded) << _CROWDED_AT) | _VERSION
