"""LCC's receiver, which measures each connection's rate and delay, and shares out its own link."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring

from rocekit_hw.congestion.arithmetic import bit_length, multiply, quotient, saturate
from rocekit_hw.congestion.events import next_event, result_fifo
from rocekit_hw.congestion.lcc_stages import ESTIMATOR_STAGES
from rocekit_hw.congestion.shell import block_members
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.lib.bits import smaller, wrap
from rocekit_hw.lib.pipeline import Stage, pipeline, stages
from rocekit_hw.lib.streams import offer, stream_members
from rocekit_spec.congestion.codes import (
    ARRIVED_BITS,
    COVERED_BITS,
    DRIFT_BITS,
    ECHO_SHIFT,
    FEEDBACK_VERSION,
    RATE_FRACTION,
    SHARE_BITS,
    SMALLEST_CLASS,
    SPAN_BITS,
    STAMP_BITS,
    STAMP_VERSION,
    TIME_BITS,
    TRANSIT_BITS,
    Event,
)
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.streams import STAMP, lcc_streams

_COUNT_BITS = 24
_FINER = SHARE_BITS - RATE_FRACTION
_STAGES = 22

_SPAN = data.StructLayout(
    {"open": 1, "began": TIME_BITS, "last": SPAN_BITS, "first": 1, "packets": 2, "bytes": _COUNT_BITS}
)
_TIMING = data.StructLayout({"transit": TRANSIT_BITS, "size_class": 3, "has_packet": 1})
_TOTALS = data.StructLayout({"arrived": ARRIVED_BITS, "covered": COVERED_BITS})


def stamp_format(parameters: NicParameters) -> Const:
    """The bits of a time stamp above its time."""
    word = STAMP.pack(tick=parameters.tick_ns - 1, version=STAMP_VERSION)
    return Const(word >> STAMP_BITS, STAMP.width - STAMP_BITS)


class Estimator(wiring.Component):
    """Measures each connection over spans of time, and ends each span with a feedback frame."""

    def __init__(self, parameters: NicParameters) -> None:
        self._parameters = parameters
        super().__init__(
            stream_members(lcc_streams(parameters), "open", "arrival", "feedback", "estimator_trace")
            | block_members(LccSettings, "feedback_sent", "foreign_stamps")
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        out, room = result_fifo(m, "feedbacks", self.feedback, latency=_STAGES + 2), Signal()
        starts, word = next_event(m, {Event.PACKET: self.arrival, Event.OPEN: self.open}, room)
        with pipeline(m, *ESTIMATOR_STAGES) as first:
            s = [first, *stages(first, _STAGES)]
            first.valid, first.event, first.connection = starts, word.event, word.connection
            first.bytes, first.stamp = word.bytes, word.stamp[:TRANSIT_BITS]
            first.opens = word.event == Event.OPEN
            first.counts = starts & ~first.opens & (word.stamp[STAMP_BITS:] == stamp_format(self._parameters))
            s[2].now = self.now
            m.d.comb += room.eq(~out.almost_full & self._measure(m, s[1], s[3]))
            self._time(m, s[2], s[4])
            self._total(m, *s[4:9])
            self._share(m, *s[9:12], *s[13:17])
            s[21].rate = quotient(m, s[17], "rate", s[17].dividend, s[17].divisor)
            last = s[_STAGES]
            body = Cat(
                last.rate, last.least, last.echo, last.largest, last.crowded, Const(FEEDBACK_VERSION, 2)
            )
            offer(m, out.i, last.valid & last.closes, connection=last.connection, body=body)
            trace = {"connection": s[2].connection, "event": s[2].event, "now": s[2].now}
            offer(m, self.estimator_trace, s[2].valid, **trace)
            m.d.comb += self.count.foreign_stamps.eq(s[2].valid & ~s[2].opens & ~s[2].counts)
        m.d.comb += self.count.feedback_sent.eq(out.i.valid)
        return m

    def _measure(self, m: Module, s1: Stage, s: Stage) -> Value:
        """A span closes at a packet, so it is exact for a paced flow. Says when the RAM is clear."""
        spans, new = update_ram(m, "spans", _SPAN, self._parameters.connections, s1.connection, s, clear=1)
        old, span = spans.r_data, self.settings.span
        elapsed = wrap(s.now - old.began, TIME_BITS)
        s.elapsed, s.gap = elapsed[:SPAN_BITS], wrap(s.now - old.last, SPAN_BITS)
        s.span_bytes = saturate(old.bytes + s.bytes, _COUNT_BITS)
        s.restarts = s.counts & (~old.open | elapsed[SPAN_BITS:].any())
        least = Mux(old.first, span[3:], Mux(old.packets.all(), span, span.shift_left(2)))
        s.closes = s.counts & ~s.restarts & old.packets.any() & (s.elapsed >= least)
        with m.If(s.opens):
            m.d.comb += new.open.eq(0)
        with m.Elif(s.restarts | s.closes):
            m.d.comb += [new.open.eq(1), new.began.eq(s.now), new.first.eq(s.restarts)]
            m.d.comb += [new.packets.eq(0), new.bytes.eq(0)]
        with m.Elif(s.counts):
            m.d.comb += [new.packets.eq(old.packets + ~old.packets.all()), new.bytes.eq(s.span_bytes)]
        with m.If(s.counts):
            m.d.comb += new.last.eq(s.now)
        return spans.cleared

    def _time(self, m: Module, s2: Stage, s4: Stage) -> None:
        """Keeps the least transit time among the span's largest packets. It includes the clocks' offset."""
        s3, s5 = s2.following, s4.following
        s2.clock = wrap(s2.now - s2.now[DRIFT_BITS:], TRANSIT_BITS)
        s3.transit, s3.size_class = (
            wrap(s3.clock - s3.stamp, TRANSIT_BITS),
            bit_length(s3.bytes[SMALLEST_CLASS:]),
        )
        timings, new = update_ram(
            m, "timings", _TIMING, self._parameters.connections, s2.connection, s4, False
        )
        old = timings.r_data
        sooner = (s4.size_class == old.size_class) & wrap(s4.transit - old.transit, TRANSIT_BITS)[-1]
        with m.If(s4.counts):
            m.d.comb += new.has_packet.eq(~s4.closes)
            with m.If(s4.restarts | ~old.has_packet | (s4.size_class > old.size_class) | sooner):
                m.d.comb += [new.transit.eq(s4.transit), new.size_class.eq(s4.size_class)]
        s4.least, s4.largest = new.transit, new.size_class
        s5.echo = wrap(s5.clock - s5.least, TRANSIT_BITS)[ECHO_SHIFT:]

    def _total(self, m: Module, s4: Stage, s5: Stage, s6: Stage, s7: Stage, s8: Stage) -> None:
        """The port's bytes, and its connections' ticks, over the span of the packet's connection."""
        span, usual, totals = self.settings.span, Signal(SPAN_BITS - 1), Signal(_TOTALS)
        s4.beyond = s4.elapsed - span
        s5.longest_gap = span + usual
        with m.If(s5.valid & s5.closes):
            longer, step = s5.beyond > usual, usual[3:] + 1
            m.d.sync += usual.eq(
                Mux(longer, saturate(usual + step, len(usual)), saturate(usual - step, len(usual)))
            )
        s6.gap_counted = Mux(s6.restarts, 0, smaller(s6.gap, s6.longest_gap)[:SPAN_BITS])
        with m.If(s7.valid & s7.counts):
            m.d.sync += [
                totals.arrived.eq(totals.arrived + s7.bytes),
                totals.covered.eq(totals.covered + s7.gap_counted),
            ]
        began, new = update_ram(m, "totals", _TOTALS, self._parameters.connections, s6.connection, s8, False)
        with m.If(s8.restarts | s8.closes):
            m.d.comb += new.eq(totals)
        s8.arrived = wrap(totals.arrived - began.r_data.arrived, ARRIVED_BITS)
        s8.covered = wrap(totals.covered - began.r_data.covered, COVERED_BITS)

    def _share(
        self, m: Module, s9: Stage, s10: Stage, s11: Stage, s13: Stage, s14: Stage, s15: Stage, s16: Stage
    ) -> None:
        """A crowded link is shared partly as it is now, and partly in equal parts."""
        settings = self.settings
        present = quotient(m, s9, "present", s9.span_bytes.shift_left(_FINER), s9.arrived)
        equal = quotient(m, s9, "equal", s9.elapsed.shift_left(_FINER), s9.covered)
        s13.present, s13.equal = saturate(present, SHARE_BITS), saturate(equal, SHARE_BITS)
        s10.load = multiply(s9, s9.arrived, settings.span)
        s10.full_load = multiply(s9, settings.full_bytes, s9.elapsed)
        s11.is_full = s11.load >= s11.full_load
        s14.crowded = s14.is_full & ~s14.equal[-2:].all()
        s15.kept = multiply(s14, settings.kept_bytes, s14.present)
        s15.levelled = multiply(s14, settings.levelled_bytes, s14.equal)
        s16.dividend = Mux(s16.crowded, (s16.kept + s16.levelled)[SHARE_BITS - 2 :], s16.span_bytes)
        s16.divisor = Mux(s16.crowded, settings.span.shift_left(2), s16.elapsed)
