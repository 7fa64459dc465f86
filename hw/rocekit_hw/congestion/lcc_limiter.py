"""LCC's sender, which turns the receiver's measurements into a rate and a window."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from rocekit_hw.congestion.arithmetic import bit_length, larger, multiply, saturate
from rocekit_hw.congestion.events import next_event, result_fifo
from rocekit_hw.congestion.lcc_estimator import stamp_format
from rocekit_hw.congestion.lcc_stages import LIMITER_STAGES
from rocekit_hw.congestion.shell import block_members
from rocekit_hw.lib.bits import smaller, wrap
from rocekit_hw.lib.pipeline import Stage, draft, pipeline, stages
from rocekit_hw.lib.ram import Ram
from rocekit_hw.lib.streams import offer, stream_members
from rocekit_spec.congestion import codes
from rocekit_spec.congestion.codes import RATE_BITS, SHARE_BITS, STAMP_BITS, TRANSIT_BITS, Control, Event
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.streams import FEEDBACK, STAMP, lcc_streams

_FEEDBACK = data.StructLayout({field.name: field.width for field in FEEDBACK.fields})
_MOST_CALM = codes.CALM_ROUNDS + codes.GROWTH_DOUBLINGS
_HALF = (1 << SHARE_BITS - 1) - 1
_STAGES = 23
_PATH = data.StructLayout(
    {
        "listens": 1,
        "heard": 1,
        "base": TRANSIT_BITS,
        "size_class": 3,
        "untested": 1,
        "draining": 1,
        "lowest": TRANSIT_BITS,
        "rounds": range(codes.CROWDED_ROUNDS + 1),
        "calm": range(_MOST_CALM + 1),
        "round_began": STAMP_BITS,
    }
)


class Limiter(wiring.Component):
    """Turns each feedback into a rate and a window. ``stamp`` is the header of a packet that leaves now.

    It takes an event in every cycle, but those of one connection at least ten cycles apart.
    """

    def __init__(self, parameters: NicParameters) -> None:
        self._parameters = parameters
        super().__init__(
            stream_members(lcc_streams(parameters), "open", "peer_feedback", "limit", "limiter_trace")
            | block_members(LccSettings, "feedback_heard", "feedback_ignored")
            | {"stamp": Out(STAMP.width)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        out, room = result_fifo(m, "limits", self.limit, latency=_STAGES + 2), Signal()
        starts, word = next_event(m, {Event.ANSWER: self.peer_feedback, Event.OPEN: self.open}, room)
        m.submodules.paths = paths = Ram(_PATH, self._parameters.connections, clear=1)
        m.submodules.rates = rates = Ram(RATE_BITS, self._parameters.connections)
        body = _FEEDBACK(word.body)
        with pipeline(m, *LIMITER_STAGES) as first:
            s = [first, *stages(first, _STAGES)]
            first.valid, first.event, first.connection, first.now = (
                starts,
                word.event,
                word.connection,
                self.now,
            )
            first.opens, first.chosen = word.event == Event.OPEN, word.control == Control.LCC
            first.understood, first.crowded = body.version == codes.FEEDBACK_VERSION, body.crowded
            first.received, first.transit, first.size_class = body.rate, body.transit, body.size_class
            first.rtt = wrap(self.now - body.echo.shift_left(codes.ECHO_SHIFT), TRANSIT_BITS)
            s[2].path = paths.read(m, first.connection)
            self._compare(*s[3:6])
            paths.write(m, s[6].valid & (s[6].opens | s[6].acts), s[6].connection, self._judge(m, s[6]))
            s[8].stored = rates.read(m, s[7].connection)
            self._scale(*s[7:10])
            self._change(*s[10:17])
            rates.write(m, s[16].valid & s[16].acts, s[16].connection, s[16].new_steady)
            self._limit(*s[17:23])
            last = s[_STAGES]
            offer(
                m,
                out.i,
                last.valid & last.acts,
                connection=last.connection,
                rate=last.rate,
                window=last.window,
            )
            offer(
                m, self.limiter_trace, s[2].valid, connection=s[2].connection, event=s[2].event, now=s[2].now
            )
            # The rate is read in stage 7 and written in stage 16, and nothing is forwarded.
            busy = _holds(s[2:11], word.connection)
            m.d.comb += [
                self.count.feedback_heard.eq(s[4].valid & ~s[4].opens & s[4].acts),
                self.count.feedback_ignored.eq(s[4].valid & ~s[4].opens & ~s[4].acts),
            ]
        m.d.comb += [
            room.eq(~out.almost_full & paths.cleared & ~busy),
            self.stamp.eq(Cat(self.now[:STAMP_BITS], stamp_format(self._parameters))),
        ]
        return m

    def _compare(self, s3: Stage, s4: Stage, s5: Stage) -> None:
        threshold = self.settings.delay_threshold
        s3.acts = Mux(s3.opens, s3.chosen, s3.understood & s3.path.listens)
        s3.above = wrap(s3.transit - s3.path.base, TRANSIT_BITS)
        s3.below = wrap(s3.path.base - s3.transit, TRANSIT_BITS)
        s3.dropped = wrap(s3.path.lowest - s3.transit, TRANSIT_BITS)
        s3.since = wrap(s3.now - s3.path.round_began, STAMP_BITS)

        # No queue is longer than the round trip, so such a difference has wrapped.
        s4.wrapped, s4.round_is_over = s4.above > s4.rtt, s4.since >= s4.rtt
        s4.far_below = s4.below > threshold.shift_left(4)
        s4.least_fall = threshold.shift_left(2) + s4.since[codes.CREEP_BITS :]
        s4.least_drop = threshold[1:] + s4.since[codes.CREEP_BITS :]

        path = s5.path
        is_shorter = (s5.size_class < path.size_class) & s5.wrapped & s5.far_below
        s5.restarts = ~path.heard | (s5.size_class > path.size_class) | is_shorter
        s5.new_round, has_delay = s5.restarts | s5.round_is_over, ~s5.restarts & ~s5.wrapped
        s5.delay = Mux(has_delay, s5.above, 0)
        s5.over = has_delay & (s5.above > threshold)
        s5.deep = has_delay & (s5.above > threshold.shift_left(4))
        s5.lowers_base = s5.wrapped & (s5.size_class == path.size_class) & ~s5.restarts
        s5.fell = s5.lowers_base & (s5.below > s5.least_fall)
        s5.falling = ~s5.dropped[-1] & (s5.dropped > s5.least_drop)

    def _judge(self, m: Module, s: Stage) -> data.View:
        """Begins or ends a drain. Returns the connection's new row."""
        old, new = s.path, draft(m, s.path, "new_path")
        s.was_draining, s.base_rtt = old.draining & ~s.restarts, wrap(s.rtt - s.delay, TRANSIT_BITS)
        rounds = old.rounds + s.new_round
        m.d.comb += [new.listens.eq(s.acts), new.heard.eq(~s.opens), new.draining.eq(0), new.rounds.eq(0)]
        with m.If(s.new_round):
            m.d.comb += new.round_began.eq(s.now)
        with m.If(s.restarts | s.lowers_base):
            m.d.comb += [new.base.eq(s.transit), new.size_class.eq(s.size_class)]
        with m.If(s.restarts):
            m.d.comb += new.untested.eq(1)
        with m.Elif(~old.draining):
            has_waited = Mux(s.crowded, _reach(s, codes.CROWDED_ROUNDS), _reach(s, codes.PATIENT_ROUNDS))
            with m.If((s.over & has_waited) | (~s.crowded & (s.fell | (old.untested & s.deep)))):
                m.d.comb += [new.draining.eq(1), new.untested.eq(0), new.lowest.eq(s.transit)]
            with m.Elif(s.over):
                m.d.comb += new.rounds.eq(rounds)
        with m.Elif(s.falling):
            m.d.comb += [new.draining.eq(1), new.lowest.eq(s.transit)]
        with m.Elif(s.over & _reach(s, codes.STEADY_ROUNDS)):
            m.d.comb += new.base.eq(old.lowest)
        with m.Elif(s.over):
            m.d.comb += [new.draining.eq(1), new.rounds.eq(rounds)]
        s.draining = new.draining
        s.gain = Mux(s.crowded, self.settings.last_hop_gain, self.settings.fabric_gain)
        s.queued = s.over | s.was_draining | s.draining
        calm = smaller(old.calm + s.new_round, Mux(s.crowded, codes.CALM_ROUNDS, _MOST_CALM))
        s.calm = Mux(s.restarts, codes.CALM_ROUNDS, Mux(s.queued, 0, calm))[: len(old.calm)]
        m.d.comb += new.calm.eq(s.calm)
        return new

    def _scale(self, s7: Stage, s8: Stage, s9: Stage) -> None:
        """The gains halve each time that the RTT doubles beyond a span."""
        settings = self.settings
        s7.rtt_bits, s7.longer_rtt = bit_length(s7.base_rtt), s7.base_rtt + s7.base_rtt[1:]
        s8.slope = multiply(s7, s7.delay, s7.gain)
        s8.flight = larger(s8.longer_rtt, settings.flight_time)
        span_bits = s7.registered(bit_length(settings.span))
        s8.stretch = saturate(s8.rtt_bits - span_bits, codes.MOST_STRETCH.bit_length())
        s8.given = settings.first_window.shift_left(codes.RATE_FRACTION + 1) >> s8.rtt_bits
        starts_slower = s9.given < settings.link_rate[1:]
        first_rate = Mux(starts_slower, s9.given[:RATE_BITS], settings.link_rate)
        s9.steady = Mux(s9.path.heard, s9.stored, first_rate)
        s9.cut = saturate(s9.slope >> s9.stretch, SHARE_BITS - 1)
        s9.offered = s9.received + Mux(s9.was_draining & ~s9.crowded, s9.received[1:], 0)

    def _change(
        self, s10: Stage, s11: Stage, s12: Stage, s13: Stage, s14: Stage, s15: Stage, s16: Stage
    ) -> None:
        """Every case is a rate, changed by a share of itself, plus a step, and no less than a floor."""
        settings = self.settings
        in_drain = (s10.was_draining | s10.draining) & ~s10.crowded
        s10.grows = ~s10.queued & ~s10.crowded
        most = Mux(in_drain | s10.grows, s10.steady, s10.steady.shift_left(1))
        s10.start = Mux(s10.grows | (~s10.crowded & (most < s10.offered)), most, s10.offered)
        doublings = wrap(s10.calm - codes.CALM_ROUNDS, codes.GROWTH_DOUBLINGS.bit_length())
        growth = Mux(s10.new_round & (s10.calm >= codes.CALM_ROUNDS), settings.growth << doublings, 0)
        s10.change = Mux(s10.grows, growth, Mux(in_drain, 0, s10.cut))
        s10.most_fall = Mux(in_drain, _HALF, saturate(s10.cut.shift_left(1), SHARE_BITS - 1))
        s10.steps = ~s10.crowded & ~in_drain & (s10.queued | s10.new_round)
        s10.small_step = s10.steady[2:] + settings.probe_step[4:]

        s11.whole_step = Mux(s11.steps, smaller(s11.small_step, settings.probe_step), 0)
        s12.step = s12.whole_step >> s12.stretch
        s12.changed_by = multiply(s11, s11.start, s11.change)[SHARE_BITS:]
        s12.fallen_by = multiply(s11, s11.steady, s11.most_fall)[SHARE_BITS:]
        changed = Mux(s13.grows, s13.start + s13.changed_by, wrap(s13.start - s13.changed_by, len(s13.start)))
        s13.changed, s13.floor = changed, Mux(s13.crowded, 0, wrap(s13.steady - s13.fallen_by, RATE_BITS))
        s14.stepped = saturate(s14.changed + s14.step, RATE_BITS)
        s14.lowest_rate = larger(s14.floor, settings.least_rate)
        s15.floored = larger(s15.stepped, s15.lowest_rate)
        s16.new_steady = Mux(s16.opens | (s16.floored > settings.link_rate), settings.link_rate, s16.floored)

    def _limit(self, s17: Stage, s18: Stage, s19: Stage, s20: Stage, s21: Stage, s22: Stage) -> None:
        settings = self.settings
        s18.spared = multiply(s17, s17.new_steady, settings.back_off)[SHARE_BITS:]
        s19.rate = wrap(s19.new_steady - Mux(s19.draining & ~s19.opens, s19.spared, 0), RATE_BITS)
        s21.in_flight = multiply(s20, s20.rate, s20.flight)[codes.RATE_FRACTION :]
        packet = Const(1 << codes.SMALLEST_CLASS - 1) << s22.size_class
        window = saturate(saturate(s22.in_flight, codes.WINDOW_BITS) + packet, codes.WINDOW_BITS)
        s22.window = Mux(s22.opens, settings.first_window, window)


def _reach(s: Stage, rounds: int) -> Value:
    """Whether the connection's count of rounds comes to that many with this feedback."""
    return (s.path.rounds >= rounds) | (s.new_round & (s.path.rounds == rounds - 1))


def _holds(among: Sequence[Stage], connection: Value) -> Value:
    return Cat(stage.valid & (stage.connection == connection) for stage in among).any()
