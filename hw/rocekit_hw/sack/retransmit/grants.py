"""The stages of the sender's pipeline that answer a grant."""

from amaranth import Cat, Module, Mux
from amaranth.lib import data

from rocekit_hw.lib.bits import lowest, one_hot, one_hot_mux, priority_encode, wrap
from rocekit_hw.lib.pipeline import draft
from rocekit_hw.sack.retransmit.changes import Changes
from rocekit_hw.sack.retransmit.stages import Aimed, Concluded, Judged, Located, Measured
from rocekit_hw.sack.retransmit.windows import Windows, in_network, is_vast, may_resend, of_responses
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.sack.codes import Cause, Rewind, Wait
from rocekit_spec.sack.parameters import ControllerParameters


def survey(s: Measured, windows: Windows) -> None:
    """Stage 1: the first packet of each pending report, and the use of the path."""
    pending = s.context.pending
    s.reports_used = Cat(report.lost.any() for report in pending)
    s.first_lost = Cat(priority_encode(report.lost) for report in pending)
    s.in_network, s.queues_met = in_network(s.context), windows.queues_met(s.context)


def weigh(s: Judged, parameters: ControllerParameters, windows: Windows) -> None:
    """Stage 2: what the windows allow, and which packet a resend would be."""
    context, near = s.context, parameters.near_bits
    s.limits_path = windows.limits_path(context)
    limit, vast = windows.path_limit(s.queues_met), is_vast(context, s.flight)
    room_after = limit.as_unsigned() + ~Cat(s.in_network, 0).as_signed()
    s.near_flight = Cat(s.flight[:near], s.flight[near:].any())
    s.has_room = ~s.limits_path | (~vast & (room_after >= 0))
    s.fills_path = s.limits_path & (room_after[:near] == 0)
    s.admits_new = windows.admits_new(context, s.flight)

    s.named = s.reports_used.any()
    s.of_responses = of_responses(context)
    s.repairs = s.named | (context.rewind != Rewind.NO)
    s.first_report = lowest(s.reports_used)
    offsets = [
        s.first_lost.word_select(index, parameters.offset_bits) for index in range(len(context.pending))
    ]
    s.named_offset = one_hot_mux(s.first_report, offsets)
    named_psn = Cat(s.named_offset, one_hot_mux(s.first_report, [it.number for it in context.pending]))
    s.resend_ahead = Mux(s.named, wrap(named_psn - context.oldest[:near], near), s.cursor_ahead)
    s.cursor_at_oldest = s.cursor_ahead == 0


def pick(s: Aimed) -> None:
    """Stage 3: resends go first, then a probe, then new data."""
    context = s.context
    granted = s.causes[Cause.GRANT] & s.open & (context.wait != Wait.RNR)
    resends = may_resend(context, named=s.named, has_room=s.has_room, cursor_at_oldest=s.cursor_at_oldest)
    probes = context.wait == Wait.PROBE_GRANT
    # A resend's ACK would call the probe off, and only the probe frees a window that lost packets fill.
    probes_first = probes & s.event.grant.fills & (context.rewind == Rewind.NO)
    resends &= ~probes_first
    s.one_response = granted & s.named & s.of_responses & ~probes_first
    s.resending = granted & resends
    s.probing = granted & ~resends & probes
    s.sending_new = granted & ~s.named & ~probes & s.admits_new & s.has_room
    # A named packet may have been acknowledged since.
    s.resend_in_flight = s.resending & (s.resend_ahead < s.near_flight) & ~s.resend_ahead[-1]
    s.resends_oldest = s.resend_ahead == 0
    s.record_ends_flight = wrap(s.record.first_psn + s.record.last_index + 1, PSN_BITS) == context.next


def take(m: Module, s: Located, parameters: ControllerParameters, settings: data.View) -> None:
    """Stage 4: strike a named packet off its report, and see whether the packet must ask for an ACK."""
    old, context = s.context, draft(m, s.context, "taken_context")
    struck = one_hot(s.named_offset, parameters.page_size)
    for index, report in enumerate(context.pending):
        with m.If(s.resending & s.first_report[index]):
            m.d.comb += report.lost.eq(old.pending[index].lost & ~struck)
    s.context = context
    fills = s.event.grant.fills | s.fills_path | (s.reach >= settings.peer_window)
    s.asks = fills | s.named | (old.rewind == Rewind.ONE)


def send(m: Module, s: Concluded, changes: Changes, settings: data.View) -> None:
    """Stage 5, if the record at hand is the right one."""
    old, context, is_read = s.context, changes.context, s.record_is_read
    # An OPEN has moved to its first PSN, which is also its next.
    s.after = wrap(Cat(1, s.psn) + Cat(~s.opening, s.further), PSN_BITS + 1)[1:]
    s.ack_request = s.asks | is_read | s.is_last | (s.psn[:8] | ~settings.ack_mask).all()
    first_read = s.sending_new & is_read & ~old.reads.any()
    s.starts_reads = first_read & old.selective

    with m.If(s.sending_new | s.opening):
        m.d.comb += context.next.eq(s.after)
    with m.If(s.sending_new):
        with m.If(is_read | s.is_last):
            m.d.comb += [context.sending.eq(0), context.current.eq(old.current + 1)]
        with m.If(is_read):
            m.d.comb += context.reads.eq(old.reads + 1)
        with m.If(~old.sampling):
            m.d.comb += [
                context.sampling.eq(s.ack_request),
                context.sample_psn.eq(s.psn),
                context.sample_time.eq(s.now),
            ]
    with m.If(first_read):
        m.d.comb += [context.first_read.eq(old.current), context.response_psn.eq(s.psn)]
    with m.If(s.probing):
        m.d.comb += context.probed.eq(1)
    _resend(m, s, changes)


def _resend(m: Module, s: Concluded, changes: Changes) -> None:
    old, context, is_read = s.context, changes.context, s.record_is_read
    rewinding = s.resending & ~s.named
    wants_read = s.one_response | (rewinding & (old.rewind == Rewind.READS))
    # One request covers a READ. It starts in the middle only where the responses stopped.
    inside_read = is_read & ~s.one_response & ~s.is_first & ~s.resends_oldest
    in_range = s.resend_in_flight & (is_read | ~wants_read)
    s.resent = in_range & ~inside_read
    is_final = Mux(is_read, s.record_ends_flight, s.last_in_flight) & (old.rewind != Rewind.ONE)
    with m.If(rewinding & (~in_range | is_final)):
        m.d.comb += [context.rewind.eq(Rewind.NO), changes.to_oldest.eq(1)]
    with m.Elif(rewinding & (old.rewind != Rewind.ONE)):
        m.d.comb += changes.past_packet.eq(1)
    with m.Elif(rewinding | (s.resent & (old.rewind == Rewind.NO) & ~s.cursor_at_oldest)):
        m.d.comb += changes.by_one.eq(1)
    with m.If(s.resent):
        m.d.comb += [context.probed.eq(0), context.sampling.eq(old.sampling & s.named)]
