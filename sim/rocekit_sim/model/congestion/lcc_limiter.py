"""LCC's sender, which turns the receiver's measurements into a rate and a window.

Times are ticks since the core's reset, and rates are in 1/4096 byte a tick.
"""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from rocekit_sim.model.congestion.arithmetic import FULL, WHOLE
from rocekit_sim.model.congestion.lcc import stamp_format
from rocekit_spec.congestion import codes
from rocekit_spec.congestion.streams import FEEDBACK

_FIRST_TICK: Final[i64] = codes.FIRST_TICK
_STAMP_MASK: Final[i64] = (1 << codes.STAMP_BITS) - 1
_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_FRACTION: Final[i64] = codes.RATE_FRACTION
_HALF: Final[i64] = WHOLE >> 1
_TRANSIT_MASK: Final[i64] = (1 << codes.TRANSIT_BITS) - 1
_ECHO_SHIFT: Final[i64] = codes.ECHO_SHIFT
_CREEP_BITS: Final[i64] = codes.CREEP_BITS
_CLASS_BYTES: Final[i64] = 1 << codes.SMALLEST_CLASS - 1
_CALM_ROUNDS: Final[i64] = codes.CALM_ROUNDS
_DOUBLINGS: Final[i64] = codes.GROWTH_DOUBLINGS
_PATIENT_ROUNDS: Final[i64] = codes.PATIENT_ROUNDS
_CROWDED_ROUNDS: Final[i64] = codes.CROWDED_ROUNDS
_STEADY_ROUNDS: Final[i64] = codes.STEADY_ROUNDS
_MOST_STRETCH: Final[i64] = codes.MOST_STRETCH


def _part(rate: i64, share: i64) -> i64:
    return rate * share >> _SHARE_BITS


class PathWatch:
    """Tells a queue from the path's own delay, which is ``base``, by draining it now and then.

    A drain lasts while the delay falls. What is left after that is the path's. A *round* is one RTT.
    """

    def __init__(self, threshold: i64) -> None:
        self._threshold = threshold
        self.base: i64 = 0
        self.delay: i64 = 0
        self.draining = False
        self.size_class: i64 = -1
        self._untested = False
        self._rounds: i64 = 0
        self._lowest: i64 = 0
        self._fall: i64 = 0

    def follow(self, transit: i64, size_class: i64, rtt: i64) -> bool:
        """Take in a measurement. Returns whether ``base`` starts anew, being of packets of another size."""
        above = transit - self.base & _TRANSIT_MASK
        # No queue is longer than the round trip, so such a difference has wrapped.
        below = self.base - transit & _TRANSIT_MASK if above > rtt else 0
        restarts = size_class > self.size_class or (
            size_class < self.size_class and below > self._threshold << 4
        )
        if restarts:
            self.size_class, self._untested, self.draining, self._rounds = size_class, True, False, 0
        self.delay = 0 if restarts or above > rtt else above
        self._fall = below if size_class == self.size_class and not restarts else 0
        if restarts or self._fall:
            self.base = transit
        return restarts

    def judge(self, transit: i64, crowded: bool, new_round: bool, creep: i64) -> None:
        """Begin or end a drain. ``creep`` bounds what the clocks alone can take off a transit time."""
        if self.draining:
            self._drain(transit, new_round, creep)
            return
        self._rounds = self._rounds + i64(new_round) if self.delay > self._threshold else 0
        # Either suggests that the connection began behind a queue, and took it for the path.
        fell = self._fall > (self._threshold << 2) + creep
        is_deep = self._untested and self.delay > self._threshold << 4
        if self._rounds >= _CROWDED_ROUNDS if crowded else self._rounds >= _PATIENT_ROUNDS or fell or is_deep:
            self.draining, self._untested, self._rounds, self._lowest = True, False, 0, transit

    def _drain(self, transit: i64, new_round: bool, creep: i64) -> None:
        if (self._threshold >> 1) + creep < self._lowest - transit & _TRANSIT_MASK <= _TRANSIT_MASK >> 1:
            self._lowest, self._rounds = transit, 0
        elif self.delay <= self._threshold:
            self.draining, self._rounds = False, 0
        elif self._rounds + i64(new_round) >= _STEADY_ROUNDS:
            self.base, self.draining, self._rounds = self._lowest, False, 0
        else:
            self._rounds += i64(new_round)


@mypyc_attr(allow_interpreted_subclasses=True)
class Limiter:
    """The sending end of one connection, just opened. Any feedback may be lost."""

    def __init__(self, registers: dict[str, int], tick_ns: int) -> None:
        self._span_bits: i64 = registers["span"].bit_length()
        self._last_hop_gain: i64 = registers["last_hop_gain"]
        self._threshold: i64 = registers["delay_threshold"]
        self._fabric_gain: i64 = registers["fabric_gain"]
        self._back_off: i64 = registers["back_off"]
        self._growth: i64 = registers["growth"]
        self._probe_step: i64 = registers["probe_step"]
        self._least_rate: i64 = registers["least_rate"]
        self._link_rate: i64 = registers["link_rate"]
        self._flight_time: i64 = registers["flight_time"]
        self._format: i64 = stamp_format(tick_ns)
        self.rate: i64 = self._link_rate
        self.window: i64 = registers["first_window"]
        self.path: Final = PathWatch(self._threshold)
        self._steady_rate = self.rate
        self._round_began: i64 = 0
        self._calm: i64 = 0

    def stamp(self, now: i64) -> i64:
        return now + _FIRST_TICK & _STAMP_MASK | self._format

    def on_feedback(self, now: i64, body: int) -> bool:
        """Whether it was understood."""
        fields = FEEDBACK.unpack(body)
        if fields["version"] != codes.FEEDBACK_VERSION:
            return False
        transit: i64 = fields["transit"]
        size_class: i64 = fields["size_class"]
        crowded, path, clock = fields["crowded"] == 1, self.path, now + _FIRST_TICK
        rtt = clock - (i64(fields["echo"]) << _ECHO_SHIFT) & _TRANSIT_MASK
        since = clock - self._round_began & _STAMP_MASK
        is_first = path.size_class < 0
        restarts = path.follow(transit, size_class, rtt)
        new_round = restarts or since >= rtt
        if new_round:
            self._round_began = clock
        was_draining = path.draining
        path.judge(transit, crowded, new_round, since >> _CREEP_BITS)
        queued = path.delay > self._threshold or was_draining or path.draining
        most_calm = _CALM_ROUNDS if crowded else _CALM_ROUNDS + _DOUBLINGS
        self._calm = (
            _CALM_ROUNDS if restarts else 0 if queued else min(self._calm + i64(new_round), most_calm)
        )

        # The way back counts, since ACKs wait there too. A queue ahead does not, or the window would grow.
        base_rtt = rtt - path.delay
        rtt_bits: i64 = int(base_rtt).bit_length()
        stretch = min(max(rtt_bits - self._span_bits, 0), _MOST_STRETCH)
        if is_first:
            self._start(rtt_bits)
        gain = self._last_hop_gain if crowded else self._fabric_gain
        cut = min(path.delay * gain >> stretch, _HALF)
        rate: i64 = fields["rate"]
        if crowded:
            rate -= _part(rate, cut)
        elif was_draining or path.draining:
            rate = self._during_drain(rate + (rate >> 1 if was_draining else 0))
        elif queued:
            rate = self._behind_queue(rate, cut, stretch)
        else:
            rate = self._grown(stretch) if new_round else self._steady_rate
        self._steady_rate = rate = min(max(rate, self._least_rate), self._link_rate)
        self.rate = rate - _part(rate, self._back_off) if path.draining else rate
        flight = max(self._flight_time, base_rtt + (base_rtt >> 1))
        self.window = min((self.rate * flight >> _FRACTION) + (_CLASS_BYTES << size_class), FULL)
        return True

    def _start(self, rtt_bits: i64) -> None:
        """A long first RTT may be a queue, so go on at about the rate that the first window gave."""
        given = self.window << _FRACTION + 1 >> rtt_bits
        if given < self._link_rate >> 1:
            self._steady_rate = given

    def _during_drain(self, received: i64) -> i64:
        """The rate to return to. It is no more than was received before the drain began."""
        return max(min(received, self._steady_rate), self._steady_rate - _part(self._steady_rate, _HALF))

    def _behind_queue(self, received: i64, cut: i64, stretch: i64) -> i64:
        """The step and the cut balance where each connection has the same bytes queued.

        Loss, reordering and a pause in the work all lower what is received. So the delay bounds the fall.
        """
        received = min(received, self._steady_rate << 1)
        least = self._steady_rate - _part(self._steady_rate, min(cut << 1, _HALF))
        return max(received - _part(received, cut) + self._step(stretch), least)

    def _grown(self, stretch: i64) -> i64:
        growth = self._growth << self._calm - _CALM_ROUNDS if self._calm >= _CALM_ROUNDS else 0
        return self._steady_rate + _part(self._steady_rate, growth) + self._step(stretch)

    def _step(self, stretch: i64) -> i64:
        """A slow connection's is smaller, or many of them would hold a long queue."""
        return min(self._probe_step, (self._steady_rate >> 2) + (self._probe_step >> 4)) >> stretch
