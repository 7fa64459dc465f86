"""The pacer: a token bucket and a window for each connection, and the order in which they are visited."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rocekit_hw.congestion.arithmetic import larger, multiply, saturate
from rocekit_hw.congestion.events import result_fifo
from rocekit_hw.congestion.pacer_stages import VISIT_STAGES, Sent
from rocekit_hw.congestion.shell import Shell, block_members, feed
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.lib.bits import first_of, wrap
from rocekit_hw.lib.fifo import Fifo
from rocekit_hw.lib.pipeline import Stage, pipeline, stages
from rocekit_hw.lib.ram import Ram
from rocekit_hw.lib.streams import offer, stream_members
from rocekit_spec.congestion.codes import (
    DEEPEST_DEBT,
    MOST_UNANSWERED,
    RATE_BITS,
    RATE_FRACTION,
    SCAN_CYCLES,
    UNLIMITED,
    WINDOW_BITS,
)
from rocekit_spec.congestion.pacer import PacerSettings
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.registers import pacer_registers
from rocekit_spec.congestion.streams import pacer_streams

_SLOWEST_CYCLE_NS = 8
_CALM_CYCLES = 16
_GRANT_BITS = MOST_UNANSWERED.bit_length()
_CREDIT_BITS = DEEPEST_DEBT.bit_length() + RATE_FRACTION
_TIME_BITS = 17
_UNANSWERED_RESPONSES = 4
"""Enough to cover a grant's round trip. Each one more would delay the other connections' short READs."""

# Stored inverted, so that a cleared row is unlimited.
_LIMIT = data.StructLayout({"rate": RATE_BITS, "window": WINDOW_BITS})
_STATUS = data.StructLayout({"granted": 1, "ready": 1, "repairing": 1, "in_flight": WINDOW_BITS})
_TALLY = data.StructLayout({"excess": 22, "answered": _GRANT_BITS})
_LAST_VISIT = data.StructLayout({"time": _TIME_BITS, "rate": RATE_BITS, "happened": 1})
_BUCKET = data.StructLayout({"credit": signed(_CREDIT_BITS), "granted": _GRANT_BITS})


def responses_layout(parameters: NicParameters) -> data.StructLayout:
    """A pulse that says whether a connection has responses to send, and whether a grant has left it so."""
    return data.StructLayout({"valid": 1, "connection": parameters.connection_bits, "ready": 1, "granted": 1})


def responder_members(parameters: NicParameters) -> dict[str, wiring.Member]:
    """What a pacer has that also grants responses. Those share a connection's rate, but not its window."""
    grant = data.StructLayout({"connection": parameters.connection_bits, "fills": 1, "responds": 1})
    return {"responses": In(responses_layout(parameters)), "grant": Out(stream.Signature(grant))}


class Scheduler(wiring.Component):
    """Visits a connection in every cycle. Only visits change a bucket; the inputs leave notes for them.

    Connections that will soon have credit circulate in a queue and take turns. A scan of all connections,
    and each ``progress`` word, puts them there.
    """

    def __init__(self, parameters: NicParameters, *, responder: bool = False) -> None:
        self._parameters, self._responder = parameters, responder
        self._visited = Signal(parameters.connection_bits, name="visited")
        self._favourite = Signal(parameters.connection_bits, name="favourite")
        self._behind = Signal(name="behind")
        streams = pacer_streams(parameters)
        super().__init__(
            stream_members(streams, *streams)
            | block_members(PacerSettings, "grants", "grant_stalls")
            | (responder_members(parameters) if responder else {})
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        count = self._parameters.connections
        m.submodules.turns = turns = Fifo((count - 1).bit_length(), count + 1)
        grants = result_fifo(m, "grants", self.grant, latency=10)
        with pipeline(m, *VISIT_STAGES) as first:
            s1, _, s3, s4, s5, s6, s7, s8, s9 = stages(first, 9)
            cleared = self._read_notes(m, s1)
            self._choose(m, s1, cleared, turns, ~grants.almost_full)
            self._earn(m, s1, s3)
            self._settle(m, s3, s5, cleared)
            self._open_window(s3, s4)
            s5.backlogged = s5.allowed.any()
            if self._responder:
                self._allow_responses(m, s1, s5)
            self._spend(m, s5, s6, s7)
            fills = s8.unanswered == s8.filling
            offer(m, grants.i, s8.valid & s8.grants, connection=s8.connection, fills=fills)
            if self._responder:
                m.d.comb += grants.i.payload.responds.eq(s8.responds)
            self._requeue(m, s7, s8, s9, turns)
            offer(m, self.pacer_trace, s1.valid, connection=s1.connection, turn=s1.turn, now=self.now)
        m.d.comb += [
            self.count.grants.eq(self.grant.valid & self.grant.ready),
            self.count.grant_stalls.eq(self.grant.valid & ~self.grant.ready),
        ]
        return m

    def _read_notes(self, m: Module, s1: Stage) -> Value:
        """Keep the last word of ``limit`` and of ``progress``, for stage 2. Says when the RAMs are clear."""
        m.submodules.limits = limits = Ram(_LIMIT, self._parameters.connections, clear=True)
        m.submodules.statuses = statuses = Ram(_STATUS, self._parameters.connections, clear=True)
        limit, progress = self.limit.payload, self.progress.payload
        in_flight = saturate(progress.in_flight, WINDOW_BITS)
        status = Cat(progress.granted, progress.ready, progress.repairing, in_flight)
        limits.write(m, self.limit.valid, limit.connection, ~Cat(limit.rate, limit.window))
        statuses.write(m, self.progress.valid & self.progress.ready, progress.connection, status)
        s1.connection = self._visited
        m.d.comb += self.limit.ready.eq(limits.cleared)
        s1.following.limit, s1.following.status = (
            limits.read(m, s1.connection),
            statuses.read(m, s1.connection),
        )
        return limits.cleared

    def _choose(self, m: Module, s1: Stage, cleared: Value, turns: Fifo, room: Value) -> None:
        """A connection that is behind gets every other turn and any spare one, unless grants back up."""
        progress = self.progress.payload
        favourite, woken, scanned = self._favourite, Signal(len(self._visited)), Signal(len(self._visited))
        waking, scan_wait, calm = Signal(), Signal(range(SCAN_CYCLES)), Signal(range(_CALM_CYCLES + 1))
        scanning = ~waking & (scan_wait == 0)
        free = ~waking & ~scanning & room
        valid, turn, queued, skipped = Signal(), Signal(), Signal(), Signal()
        favoured = self._behind & calm[-1] & (skipped | ~turns.o.valid)
        with m.If(free):
            m.d.sync += skipped.eq(~favoured)
        m.d.comb += [self.progress.ready.eq(cleared & ~waking), turns.o.ready.eq(free & ~favoured)]
        m.d.sync += [
            waking.eq(self.progress.valid & self.progress.ready & progress.ready & ~progress.granted),
            woken.eq(progress.connection),
            scanned.eq(scanned + scanning),
            scan_wait.eq(Mux(scanning, SCAN_CYCLES - 1, scan_wait - (scan_wait != 0))),
            calm.eq(Mux(self.count.grant_stalls, 0, calm + ~calm[-1])),
            valid.eq(cleared & (waking | scanning | (free & (turns.o.valid | favoured)))),
            turn.eq(free),
            queued.eq(free & ~favoured),
            self._visited.eq(
                first_of((waking, woken), (scanning, scanned), (favoured, favourite), default=turns.o.payload)
            ),
        ]
        if self._responder:
            with m.If(self.responses.valid & self.responses.ready & ~self.responses.granted):
                m.d.comb += self.progress.ready.eq(0)
                m.d.sync += [waking.eq(1), woken.eq(self.responses.connection)]
        s1.valid, s1.turn, s1.queued, s1.now = valid, turn, queued, self.now[:_TIME_BITS]

    def _earn(self, m: Module, s1: Stage, s3: Stage) -> None:
        last, new = update_ram(m, "last_visits", _LAST_VISIT, self._parameters.connections, s1.connection, s3)
        s3.rate = ~s3.limit.rate
        m.d.comb += new.eq(Cat(s3.now, s3.rate, 1))
        s3.elapsed = Mux(last.r_data.happened, wrap(s3.now - last.r_data.time, _TIME_BITS), 0)
        s3.slowed = s3.rate < last.r_data.rate
        s4 = s3.following
        s4.following.earned = saturate(multiply(s4, s4.rate, s4.elapsed), _CREDIT_BITS)

    def _settle(self, m: Module, s3: Stage, s5: Stage, cleared: Value) -> None:
        """A grant costs one MTU at once. ``sent`` adds up the differences, which the next visit pays."""
        count = self._parameters.connections
        m.submodules.tallies_to_read = copies = Ram(_TALLY, count, clear=True)
        with pipeline(m, Sent) as sent:
            sent.valid, sent.connection = self.sent.valid & cleared, self.sent.payload.connection
            sent.bytes = self.sent.payload.bytes
            sent.following.excess = sent.following.bytes - self._parameters.mtu
            adding = sent.following.following
            tally, new = update_ram(m, "tallies", _TALLY, count, sent.connection, adding)
            m.d.comb += [
                new.excess.eq(tally.r_data.excess + adding.excess),
                new.answered.eq(tally.r_data.answered + 1),
            ]
            copies.write(m, adding.valid, adding.connection, new)
        m.d.comb += self.sent.ready.eq(cleared)
        s3.following.tally = copies.read(m, s3.connection)
        paid, now_paid = update_ram(m, "paid", len(new.excess), count, s3.connection, s5)
        m.d.comb += now_paid.eq(s5.tally.excess)
        s5.owed = wrap(s5.tally.excess - paid.r_data, len(paid.r_data)).as_signed()

    def _open_window(self, s3: Stage, s4: Stage) -> None:
        """``allowed`` is how many grants may be unanswered: one, until a grant has left more to send."""
        s3.spare = ~s3.limit.window - s3.status.in_flight - 1
        s3.unbounded = ~s3.limit.window == UNLIMITED
        packets = s4.spare[(self._parameters.mtu - 1).bit_length() : WINDOW_BITS]
        s4.allowed = first_of(
            (~s4.status.ready, 0),
            (s4.spare[-1] & ~s4.unbounded, s4.status.repairing),
            (~s4.status.granted, 1),
            (s4.unbounded | (packets >= MOST_UNANSWERED), MOST_UNANSWERED),
            default=wrap(packets + 1, _GRANT_BITS),
        )
        # No grant follows MOST_UNANSWERED others, so that stands for a window which none can fill.
        s4.filling = first_of(
            (s4.spare[-1] & ~s4.unbounded, 0),
            (s4.unbounded | (packets >= MOST_UNANSWERED), MOST_UNANSWERED),
            default=packets[:_GRANT_BITS],
        )

    def _allow_responses(self, m: Module, s1: Stage, s5: Stage) -> None:
        """Both kinds of grant count as unanswered, so responses may have as many as requests."""
        shape, word = data.StructLayout({"ready": 1, "granted": 1}), self.responses
        m.submodules.response_statuses = statuses = Ram(shape, self._parameters.connections, clear=True)
        statuses.write(m, word.valid, word.connection, Cat(word.ready, word.granted))
        s1.following.responses = statuses.read(m, s1.connection)
        s5.responses_allowed = larger(s5.allowed, Mux(s5.responses.granted, _UNANSWERED_RESPONSES, 1))
        s5.backlogged = s5.backlogged | s5.responses.ready

    def _spend(self, m: Module, s5: Stage, s6: Stage, s7: Stage) -> None:
        """The three sums that may become the credit are made side by side."""
        price = self._parameters.mtu << RATE_FRACTION
        s5.most = Mux(s5.backlogged & ~s5.slowed, self.settings.catch_up, self.settings.burst)
        most = s6.most.shift_left(RATE_FRACTION)
        s6.change = s6.earned - s6.owed.shift_left(RATE_FRACTION)
        s6.change_past_most = s6.earned - (s6.owed + s6.most).shift_left(RATE_FRACTION)
        s6.most_spent = most - price

        bucket, new = update_ram(m, "buckets", _BUCKET, self._parameters.connections, s5.connection, s7)
        old = bucket.r_data
        s7.sum = old.credit + s7.change
        s7.full = old.credit + s7.change_past_most >= 0
        s7.unanswered = wrap(old.granted - s7.tally.answered, _GRANT_BITS)
        has_room = s7.unanswered < s7.allowed
        if self._responder:
            # A connection that has both kinds to send takes them in turn.
            s7.responds = s7.responses.ready & (old.granted[0] | ~s7.allowed.any())
            has_room = Mux(s7.responds, s7.unanswered < s7.responses_allowed, has_room)
        s7.grants = s7.turn & has_room & ~s7.sum[-1]
        spent = old.credit - price + s7.change
        bankrupt = s7.sum[-1] & ~s7.sum[_CREDIT_BITS - 1 :].all()
        s7.credit = first_of(
            (s7.full, Mux(s7.turn & has_room, s7.most_spent, s7.most.shift_left(RATE_FRACTION))),
            (s7.grants, spent),
            (bankrupt, -DEEPEST_DEBT << RATE_FRACTION),
            default=s7.sum,
        )[:_CREDIT_BITS].as_signed()
        m.d.comb += [new.credit.eq(s7.credit), new.granted.eq(Mux(s7.grants, old.granted + 1, old.granted))]

    def _requeue(self, m: Module, s7: Stage, s8: Stage, s9: Stage, turns: Fifo) -> None:
        """Soon means before the scan comes round again."""
        parameters = self._parameters
        scan_ticks = parameters.connections * SCAN_CYCLES * _SLOWEST_CYCLE_NS // parameters.tick_ns
        s8.soon = s8.backlogged & (s8.credit + s8.rate.shift_left(max(scan_ticks - 1, 0).bit_length()) >= 0)
        listed, stays = update_ram(m, "listed", 1, parameters.connections, s7.connection, s9)
        # A connection is in the queue at most once, so the queue cannot overflow.
        elsewhere = listed.r_data & ~s9.queued
        m.d.comb += [
            stays.eq(elsewhere | s9.soon),
            turns.i.valid.eq(s9.valid & s9.soon & ~elsewhere),
            turns.i.payload.eq(s9.connection),
        ]
        with m.If(s8.valid & s8.grants & (s8.credit >= 0)):
            m.d.sync += [self._favourite.eq(s8.connection), self._behind.eq(1)]
        with m.Elif(s8.valid & (s8.connection == self._favourite)):
            m.d.sync += self._behind.eq(s8.backlogged & (s8.credit >= 0))


def add_pacer(m: Module, core: Shell, parameters: NicParameters, *, responder: bool = False) -> Scheduler:
    """Leaves to the caller what the pacer may share: ``limit`` and ``sent``."""
    scheduler = core.add(m, "scheduler", Scheduler(parameters, responder=responder))
    if responder:
        m.d.comb += scheduler.responses.eq(core.responses)
    feed(m, core.progress, scheduler.progress)
    feed(m, scheduler.grant, core.grant)
    feed(m, scheduler.pacer_trace, core.pacer_trace)
    return scheduler


class Pacer(Shell):
    """Grants packets to connections, each at its own rate and within its own window.

    Parameters
    ----------
    parameters : NicParameters

    Members
    -------
    limit, progress, sent, grant, pacer_trace : streams
    s_axil : AXI4-Lite
    tick : In(1)
    """

    def __init__(self, parameters: NicParameters) -> None:
        self._parameters = parameters
        super().__init__(pacer_streams(parameters), pacer_registers(parameters))

    def build(self, m: Module) -> None:
        scheduler = add_pacer(m, self, self._parameters)
        feed(m, self.limit, scheduler.limit)
        feed(m, self.sent, scheduler.sent)
