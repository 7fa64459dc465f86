"""What PACC and NetCC share: spending a budget of rate cuts on the flows of one egress port."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import Out

from rocekit_hw.congestion.arithmetic import larger, multiply, saturate
from rocekit_hw.congestion.cnps import CnpFramer, CnpQueue, orders
from rocekit_hw.congestion.decision import decide
from rocekit_hw.congestion.events import next_event, result_fifo
from rocekit_hw.congestion.flow_table import hash_hosts, look_up_flow, measure_flow
from rocekit_hw.congestion.marker_stages import STAGES
from rocekit_hw.congestion.periods import follow_periods, lately
from rocekit_hw.congestion.sender_qps import pair_events, remember_senders
from rocekit_hw.congestion.shell import Shell, block_members, feed
from rocekit_hw.congestion.state import delayed
from rocekit_hw.congestion.trains import times_cnps, train_for
from rocekit_hw.lib.bits import first_of, fold, smaller, wrap
from rocekit_hw.lib.pipeline import Stage, pipeline, stages
from rocekit_hw.lib.ram import Ram
from rocekit_hw.lib.streams import offer, stream_members
from rocekit_spec.congestion.codes import (
    BLOCK_BITS,
    BUDGET_BITS,
    FIRST_TICK,
    GAIN_FRACTION,
    MARKER_TIME_BITS,
    REPLY_WAIT_BITS,
    SHARE_BITS,
    SPAN_BITS,
    ZONE_SHIFT,
    Event,
)
from rocekit_spec.congestion.markers import MarkerSettings
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.congestion.streams import CNP_ADDRESS, marker_streams
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.wire import QP_BITS

# With these names, an answer or a setup has the signatures of the data that it is about.
_AS_DATA = {
    "src_ip": "dst_ip",
    "dst_ip": "src_ip",
    "sender_ip": "src_ip",
    "receiver_ip": "dst_ip",
    "qp": "dst_qp",
}


class Marker(wiring.Component):
    """One pipeline for all its inputs, which never stalls. A subclass supplies the control law.

    ``s[n]`` is stage n, and ``marker_stages.py`` says what it holds.
    """

    MIRROR_BITS = 0
    """What the law keeps of each flow's last notice: stage 9 has it as ``mirror``."""

    def __init__(self, parameters: MarkerParameters, settings: type[MarkerSettings]) -> None:
        self.parameters = parameters
        members = stream_members(marker_streams(parameters), "packet", "verdict", "answer", "setup", "trace")
        members |= block_members(settings, "untracked", "learnt", "marks", "overflows")
        super().__init__(members | ({"order": Out(orders())} if parameters.framer else {}))

    def excess(self, m: Module, stage: Stage) -> Value:
        """At a new period: the bytes by which the last one was more than the link could take."""
        raise NotImplementedError

    def longest_train(self, m: Module, s: Sequence[Stage]) -> Value:
        """At stage 15: what the flow's sender may be sent before the effect of the first CNP is seen."""
        raise NotImplementedError

    def price(self, m: Module, s: Sequence[Stage]) -> Value:
        """At stage 17: the rate that the CNPs would take from the flow, from its ``exposed`` rate."""
        raise NotImplementedError

    def mirror(self, stage: Stage) -> Value:
        """What to keep of a notice, at the stage after the decision."""
        return Cat()

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        entries, settings = self.parameters.entries, self.settings
        verdicts, room = result_fifo(m, "verdicts", self.verdict, latency=len(STAGES) + 2), Signal()
        inputs = {Event.PACKET: self.packet, Event.ANSWER: self.answer, Event.OPEN: self.setup}
        starts, word = next_event(m, inputs, room, _AS_DATA)
        with pipeline(m, *STAGES) as first:
            s = [first, *stages(first, len(STAGES))]
            s[1].valid = starts
            self._read_headers(m, s, word)
            self._keep_time(m, s)
            cleared = look_up_flow(m, s[2], entries, settings)
            measure_flow(m, s[6], entries, settings)
            delay = multiply(s[11], s[11].queue, settings.byte_time)[SHARE_BITS:]
            s[12].delay = saturate(delay, SPAN_BITS)
            self._budget(m, s)
            self._watch_load(s)
            self._watch_queue(m, s[10], s[11])
            notices = self._recall(m, s)
            s[15].longest_train = self.longest_train(m, s)
            s[15].exposed = times_cnps(s[15].rate, s[15].load_train & s[15].longest_train)
            s[17].cost = self.price(m, s)
            decide(m, s, entries, settings)
            s[18].slows = s[18].notice | (s[18].untracked & s[18].congested)
            if self.parameters.framer:
                cleared &= self._learn(m, s, word)
            else:
                s[18].marks = 1
            m.d.comb += room.eq(~verdicts.almost_full & cleared)
            self._remember(m, notices, s)
            self._act(m, s[19], s[20], verdicts.i)
        return m

    def _read_headers(self, m: Module, s: Sequence[Stage], word: data.View) -> None:
        s[1].is_data, s[1].is_setup = word.event == Event.PACKET, word.event == Event.OPEN
        s[1].bytes, s[1].queue, s[1].qp = word.bytes, word.queue, word.dst_qp
        s[1].pair = hash_hosts(word.src_ip, word.dst_ip)
        s[1].names_sender = ~s[1].is_data & (~s[1].is_setup | word.outgoing)
        s[2].signature = Mux(s[2].names_sender, 0, s[2].pair) ^ s[2].qp
        s[9].queue = delayed(m, "queues", s[2].queue, 7)

    def _learn(self, m: Module, s: Sequence[Stage], word: data.View) -> Value:
        """Give stage 18 all that a CNP needs, or else ``marks``. Says when the RAMs are clear."""
        s[1].told, s[1].is_reply, s[1].outgoing = word.told, word.is_reply, word.outgoing
        s[1].asks = s[1].is_data & word.ack_request & ~word.told
        s[1].key = Mux(s[1].is_setup, fold(word.request, PSN_BITS), word.psn[BLOCK_BITS:])
        s[1].zone, s[1].address = word.psn[ZONE_SHIFT:], Cat(word[field.name] for field in CNP_ADDRESS.fields)
        s[12].shared = delayed(m, "shared_signatures", s[2].pair ^ s[2].key, 10)
        named = delayed(m, "names", Cat(s[2].signature[:QP_BITS], s[2].zone), 12)
        s[14].name, s[14].zone = named[:QP_BITS], named[QP_BITS:]
        s[18].address = delayed(m, "addresses", Cat(s[2].address, s[2].pair), 16)
        # A queue that starts a storm may be more than its 24 bits can tell.
        s[13].patience = first_of(
            (s[13].is_setup, (1 << REPLY_WAIT_BITS) - 1),
            (s[13].is_data & s[13].storms, (2 << SPAN_BITS) - 1),
            default=Mux(s[13].is_data, s[13].delay, 0) + self.settings.answer_time,
        )
        s[14].expires = wrap(s[14].now + s[14].patience, MARKER_TIME_BITS)
        cleared = pair_events(m, s[13], self.parameters.entries)
        cleared &= remember_senders(m, s[16], self.parameters.entries, s[18].slows)
        s[18].marks = ~(s[18].told | s[18].known)
        m.d.comb += self.count.learnt.eq(s[19].valid & s[19].learns)
        return cleared

    def _keep_time(self, m: Module, s: Sequence[Stage]) -> None:
        """An event's time is that at stage 2. A clock that runs late costs less than to carry it."""
        s[2].now = self.now[:MARKER_TIME_BITS]
        follow_periods(m, s[2], s[2].valid & s[2].is_data, self.tick, self.settings.period)
        event = first_of((s[2].is_data, Event.PACKET), (s[2].is_setup, Event.OPEN), default=Event.ANSWER)
        offer(m, self.trace, s[2].valid, event=event, now=self.now)
        ticks = Signal(len(STAGES) - 2)
        m.d.sync += ticks.eq(Cat(self.tick, ticks))
        for stage, tick in zip(s[3:], ticks, strict=True):
            stage.tick = tick
        for stage in s[7], s[14], s[19]:
            clock = Signal(MARKER_TIME_BITS, init=FIRST_TICK % (1 << MARKER_TIME_BITS))
            with m.If(stage.tick):
                m.d.sync += clock.eq(clock + 1)
            stage.now = clock

    def _budget(self, m: Module, s: Sequence[Stage]) -> None:
        """Give stage 17 the period's ``allowance``, the rate that is to be taken from the senders."""
        settings = self.settings
        arriving, arrived, allowance = Signal(24), Signal(24), Signal(BUDGET_BITS)
        s[10].opens = s[10].valid & s[10].is_data & s[10].new_period
        with m.If(s[10].opens):
            m.d.sync += [arriving.eq(s[10].bytes), arrived.eq(Mux(s[10].follows, arriving, 0))]
        with m.Elif(s[10].valid & s[10].is_data):
            m.d.sync += arriving.eq(saturate(arriving + s[10].bytes, len(arriving)))
        s[11].arrived, s[11].load = arrived, larger(arrived, arriving)
        s[12].excess, s[12].error = self.excess(m, s[12]), s[12].queue - settings.target
        s[14].for_queue = multiply(s[13], s[13].error, settings.queue_gain).shift_right(GAIN_FRACTION)
        s[15].for_excess = multiply(s[14], s[14].excess, settings.excess_gain).shift_right(GAIN_FRACTION)
        s[15].drain = smaller(s[15].for_queue, settings.drain_limit)
        with m.If(s[16].valid & s[16].opens):
            m.d.sync += allowance.eq(saturate(s[16].for_excess + s[16].drain, BUDGET_BITS))
        s[17].allowance = allowance

    def _watch_load(self, s: Sequence[Stage]) -> None:
        settings = self.settings
        s[12].pressed, s[12].busy = s[12].load > settings.alarm_bytes, s[12].load > settings.hold_bytes
        s[12].surplus = s[12].load - settings.capacity
        s[13].overloaded = s[13].surplus > settings.overload_bytes
        s[13].load_train = train_for(s[13].surplus, settings.overload_bytes.shift_left(1))

    def _watch_queue(self, m: Module, s10: Stage, s11: Stage) -> None:
        """A storm is the aftermath of a great incast, in which senders need far more CNPs than packets."""
        settings, counts = self.settings, s11.valid & s11.is_data
        s10.queue_train = train_for(s10.queue, settings.target)
        s10.over_target, s10.over_young = s10.queue_train[0], s10.queue > settings.young_queue
        s10.twice_alarmed = s10.queue > settings.alarm_queue.shift_left(1)
        s10.alarmed, s10.storms = s10.queue > settings.alarm_queue, s10.queue > settings.storm_queue
        s11.stormy = s11.storms | lately(m, counts & s11.storms, s11.tick, settings.storm_time)
        s10.half_alarmed = s10.queue > settings.alarm_queue[1:]
        s11.alarmed |= s11.stormy & s11.half_alarmed
        was_over = lately(m, counts & s11.over_target, s11.tick, settings.untracked_time)
        s11.congested = s11.stormy | s11.over_target | was_over

    def _recall(self, m: Module, s: Sequence[Stage]) -> Ram:
        """Read a flow's last notice, long before the decision, which finds out if another has followed."""
        shape = data.StructLayout(
            {"version": 1, "told": 1, "cooled": 1, "time": MARKER_TIME_BITS, "mirror": self.MIRROR_BITS}
        )
        m.submodules.notices = notices = Ram(shape, self.parameters.entries)
        found = notices.read(m, s[7].slot)
        s[8].version, s[8].was_told, s[8].last_cnp = found.version, found.told, found.time
        s[8].cooled = found.cooled
        if self.MIRROR_BITS:
            s[8].mirror = found.mirror
        s[9].since = wrap(s[9].now - s[9].last_cnp, MARKER_TIME_BITS)
        return notices

    def _remember(self, m: Module, notices: Ram, s: Sequence[Stage]) -> None:
        """A train takes effect with its last CNP, and a first mark only after the queue."""
        s18, s19 = s[18], s[19]
        s[13].mark_lag = smaller(s[13].delay, self.settings.mark_lag)
        gap = self.settings.cut_period
        s18.lag = wrap(
            Mux(s18.marks, Mux(s18.cooled, 0, s18.mark_lag), times_cnps(gap, s18.train) - gap), SPAN_BITS
        )
        s18.repeats = Mux((s18.cuts | ~s18.tracked) & ~s18.marks, s18.train, 0)
        time = wrap(s19.now + Mux(s19.cuts, s19.lag, 0), MARKER_TIME_BITS)
        row = Cat(s19.version ^ s19.notice, s19.notice, s19.cooled | s19.is_round, time, self.mirror(s19))
        notices.write(m, s19.valid & (s19.notice | (s19.active & s19.fresh)), s19.slot, row)

    def _act(self, m: Module, s19: Stage, s20: Stage, verdict: stream.Interface) -> None:
        """A CNP for which there is no room becomes a mark."""
        s19.sends = s19.valid & s19.slows & ~s19.marks
        s19.refused = s19.sends & ~self.order.ready if self.parameters.framer else 0
        if self.parameters.framer:
            m.d.comb += [
                self.order.valid.eq(s19.sends),
                self.order.payload.eq(Cat(s19.address, s19.repeats)),
            ]
            with m.If(~s19.told):
                m.d.comb += self.order.payload.src_qp.eq(s19.learnt_qp)
        mark = (s20.slows & s20.marks) | s20.refused
        cnps = Mux(s20.sends & ~s20.refused, s20.repeats + 1, 0)
        offer(m, verdict, s20.valid & s20.is_data, mark=mark, notified=cnps)
        m.d.comb += [
            self.count.untracked.eq(s20.valid & s20.untracked),
            self.count.marks.eq(verdict.valid & mark),
            self.count.overflows.eq(s20.valid & s20.refused),
        ]


def add_marker(m: Module, core: Shell, marker: Marker) -> None:
    core.add(m, "marker", marker)
    feed(m, core.packet, marker.packet)
    feed(m, core.answer, marker.answer)
    feed(m, core.setup, marker.setup)
    feed(m, marker.verdict, core.verdict)
    feed(m, marker.trace, core.trace)
    if marker.parameters.framer:
        queue = core.add(m, "cnp_queue", CnpQueue())
        framer = core.add(m, "cnp_framer", CnpFramer(marker.parameters))
        feed(m, marker.order, queue.order)
        feed(m, queue.due, framer.due)
        feed(m, framer.cnp, core.cnp)
