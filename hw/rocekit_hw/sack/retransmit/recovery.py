"""The stages of the sender's pipeline that react to NAKs, gaps and silence."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data

from rocekit_hw.lib.bits import first_of, look_up, wrap
from rocekit_hw.sack.retransmit.changes import Changes
from rocekit_hw.sack.retransmit.stages import Aimed, Concluded, Located
from rocekit_spec.sack.codes import PROBED_RETRIES, RETRY_FOR_EVER, AckKind, Cause, Failure, Rewind, Wait
from rocekit_spec.sack.parameters import RTT_BITS, SEND_TIME_BITS, ControllerParameters


def back_off(s: Aimed, parameters: ControllerParameters) -> None:
    """Stage 3: how long silence may last, and whether its end then costs a retry."""
    context = s.context
    longest = (2 << RTT_BITS) - 1
    timeout = look_up([min(ticks, longest) for ticks in parameters.timeout_ticks()], context.timeout)
    at_timeout = context.rtt.all() | (Cat(0, context.rtt) >= timeout)
    s.fully_backed_off = ~context.sack | (context.timeout.any() & at_timeout)
    endless = (context.wait == Wait.SILENCE) & ~context.sack & (context.timeout == 0)
    s.polled_in_flight = s.causes[Cause.TIMER] & s.open & s.near_flight.any()
    s.timed = s.polled_in_flight & (context.wait != Wait.PROBE_GRANT) & ~endless


def choose_interval(s: Located, parameters: ControllerParameters, settings: data.View) -> None:
    """Stage 4: whether the wait is over, and the length of the one that this step would start."""
    context, kinds = s.context, s.kinds
    s.expired = s.timed & wrap(context.deadline - s.now, SEND_TIME_BITS)[-1]
    s.probes_silence = context.sack & (context.retries < PROBED_RETRIES) & (context.rewind != Rewind.ONE)
    s.is_fatal = kinds[AckKind.NAK_INVALID_REQUEST : AckKind.NAK_OPERATION + 1].any()
    s.shows_gap = s.gap & ~s.is_fatal & ~kinds[AckKind.NAK_RNR] & ~kinds[AckKind.NAK_SEQUENCE]
    s.asked_again = context.responses_missed & ~context.selective
    waits_out_gap = s.shows_gap & context.sack & ~context.selective & ~s.asked_again
    s.interval = first_of(
        (s.acking & kinds[AckKind.NAK_RNR], look_up(parameters.rnr_ticks(), s.event.ack.base[:5])),
        (s.acking & waits_out_gap, settings.response_gap),
        (s.fully_backed_off, look_up(parameters.timeout_ticks(), context.timeout)),
        default=Cat(0, context.rtt),
    )


def recover(m: Module, s: Concluded, changes: Changes) -> None:
    """Stage 5, as the model's ``_react`` and ``on_timer``."""
    old, context = s.context, changes.context
    failure, spend_retry = Signal(range(len(Failure))), Signal()
    m.d.comb += changes.restart_timer.eq(s.moved | s.probing | (s.sending_new & (old.wait == Wait.SILENCE)))
    with m.If(s.probing):
        m.d.comb += context.wait.eq(Wait.SILENCE)
    with m.If(s.reacting):
        _react(m, s, changes, failure, spend_retry)
    # The next wait takes its length from the RTT that this step backs off, so a second step starts it.
    s.defers = s.expired & (old.wait == Wait.SILENCE) & ~s.probes_silence & ~s.fully_backed_off
    with m.If(s.expired):
        _expire(m, s, changes, spend_retry)

    with m.If(spend_retry):
        m.d.comb += context.retries.eq(old.retries + 1)
        with m.If(old.retries == old.retry_limit):
            m.d.comb += failure.eq(Failure.RETRIES_SPENT)
    s.transport_failure = failure


def _react(m: Module, s: Concluded, changes: Changes, failure: Value, spend_retry: Value) -> None:
    old, context, kinds = s.context, changes.context, s.kinds
    with m.If(s.is_fatal):
        m.d.comb += failure.eq(s.event.ack.kind)
    with m.Elif(old.wait == Wait.RNR):
        pass
    with m.Elif(kinds[AckKind.NAK_RNR]):
        with m.If((old.rnr_limit != RETRY_FOR_EVER) & (old.rnr_retries == old.rnr_limit)):
            m.d.comb += failure.eq(Failure.RNR_RETRIES_SPENT)
        m.d.comb += [context.rnr_retries.eq(old.rnr_retries + 1), context.retries.eq(0)]
        m.d.comb += changes.clear_reports.eq(1)
        _rewind(m, changes, Rewind.ONE)
        _wait_for(m, changes, Wait.RNR)
    with m.Elif(old.rewind == Rewind.ONE):
        pass
    with m.Elif(kinds[AckKind.NAK_SEQUENCE]):
        m.d.comb += spend_retry.eq(~s.moved)
        _rewind(m, changes, Rewind.ALL)
    with m.Else():
        with m.If(s.gap):
            _notice_gap(m, s, changes)
        with m.If(s.rewinds_to_base & (old.selective | ~s.gap)):
            _follow_rest(m, s, changes)


def _notice_gap(m: Module, s: Concluded, changes: Changes) -> None:
    old = s.context
    with m.If(old.selective):
        with m.If((old.wait == Wait.SILENCE) | (s.marks & (old.wait == Wait.RESPONSE_GAP))):
            _wait_for(m, changes, Mux(s.marks, Wait.SILENCE, Wait.RESPONSE_GAP))
    with m.Elif(s.asked_again):
        with m.If(s.responding & (old.wait == Wait.SILENCE)):
            _wait_for(m, changes, Wait.SILENCE)
    with m.Elif(~old.sack):
        m.d.comb += changes.context.responses_missed.eq(1)
        _rewind(m, changes, Rewind.ALL)
    with m.Elif(old.wait != Wait.RESPONSE_GAP):
        _wait_for(m, changes, Wait.RESPONSE_GAP)


def _follow_rest(m: Module, s: Concluded, changes: Changes) -> None:
    with m.If(s.event.ack.tracked):
        _ask_again(m, s, changes)
    with m.Elif(s.base_is_rest & ~s.hasty):
        m.d.comb += [changes.context.rewind.eq(Rewind.ALL), changes.to_base.eq(~s.rewinds_earlier)]


def _expire(m: Module, s: Concluded, changes: Changes, spend_retry: Value) -> None:
    old, context = s.context, changes.context
    # The end of an RNR wait only starts the next one, which is all that a second step has to do.
    m.d.comb += [changes.restart_timer.eq(~s.defers), context.wait.eq(Mux(s.defers, Wait.RNR, Wait.SILENCE))]
    with m.If(~old.selective & old.wait.matches(Wait.SILENCE, Wait.RESPONSE_GAP)):
        m.d.comb += context.responses_missed.eq(old.wait == Wait.RESPONSE_GAP)
    with m.If(old.wait == Wait.RESPONSE_GAP):
        _ask_again(m, s, changes)
    with m.Elif(old.wait == Wait.SILENCE):
        m.d.comb += [context.sampling.eq(0), spend_retry.eq(s.fully_backed_off)]
        with m.If(~s.fully_backed_off):
            m.d.comb += context.rtt.eq(Mux(old.rtt[-1], -1, old.rtt << 1))
        with m.If(s.probes_silence):
            m.d.comb += context.wait.eq(Wait.PROBE_GRANT)
        with m.Else():
            _rewind(m, changes, Mux(old.rewind == Rewind.ONE, Rewind.ONE, Rewind.ALL))


def _ask_again(m: Module, s: Concluded, changes: Changes) -> None:
    extent = Mux(s.scattered, Rewind.ALL, Rewind.READS)
    _rewind(m, changes, Mux(s.context.rewind == Rewind.NO, extent, s.context.rewind))


def _rewind(m: Module, changes: Changes, extent: ValueLike) -> None:
    m.d.comb += [changes.context.rewind.eq(extent), changes.to_oldest.eq(1)]


def _wait_for(m: Module, changes: Changes, wait: ValueLike) -> None:
    m.d.comb += [changes.context.wait.eq(wait), changes.restart_timer.eq(1)]
