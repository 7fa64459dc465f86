"""The first two stages of the receiver's pipeline: where a packet lies, and so what its step may do."""

from amaranth import Module, Mux, Value

from rocekit_hw.lib.bits import wrap
from rocekit_hw.lib.pipeline import draft
from rocekit_hw.sack.detect.stages import Classified, Measured
from rocekit_hw.sack.detect.state import Phase, Source, page_number
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.sack.codes import Action, Admission, Role, State
from rocekit_spec.sack.parameters import ControllerParameters


def measure(s: Measured, parameters: ControllerParameters, handed_on: Value) -> None:
    """Stage 1. ``handed_on`` is the first unknown PSN after the step ahead."""
    context, packet, phase, near = s.context, s.event.packet, s.step.scratch.phase, parameters.near_bits
    s.follower = s.step.follower
    s.landing = wrap(packet.psn + Mux(packet.skips, packet.span, 0), PSN_BITS)
    s.distance = wrap(packet.psn - context.expected, PSN_BITS)
    s.pages_ahead = wrap(
        page_number(packet.psn, parameters) - page_number(context.expected, parameters),
        parameters.page_number_bits,
    )
    stored = Mux(context.pages.holding, context.unknown, context.expected[:near])
    s.unknown = Mux(s.follower, handed_on, stored)
    s.long_skip = packet.span[near - 2 :].any()
    s.far_skip = packet.span[near - 1 :].any()

    s.faulting = s.step.fault
    s.uncommitted = ~s.faulting & phase.matches(Phase.START, Phase.SEEK)
    s.arriving = s.uncommitted & (s.event.source == Source.PACKET)
    s.live = s.arriving & (context.state == State.OPEN)
    s.is_probe = packet.role == Role.PROBE
    s.is_read = packet.role == Role.READ
    s.ordered = packet.ordered & ~s.is_probe
    s.admitted = packet.admission == Admission.OK


def classify(m: Module, s: Classified, parameters: ControllerParameters, now: Value) -> Value:
    """Stage 2. Returns the first unknown PSN after this step, should a follower be let through behind it."""
    context, packet, phase, near = s.context, s.event.packet, s.step.scratch.phase, parameters.near_bits
    psn, behind, in_window = packet.psn[:near], s.distance[-1], s.distance[near - 1 :] == 0
    jump = wrap(psn - s.unknown, near)
    is_known = in_window & jump[-1]
    data = s.live & ~s.is_probe
    s.old = data & behind
    s.in_slot = data & is_known
    s.beyond = data & ~behind & ~is_known
    s.at_front = data & in_window & (psn == s.unknown)
    is_expected = data & ~s.follower & (s.distance == 0)
    s.exact = is_expected & context.pages.holding
    s.plain = s.admitted & ~s.is_read & ~s.ordered & ~s.is_probe
    s.probed = s.live & s.is_probe & context.sack
    s.probe_is_current = s.probed & ~behind

    s.reaching = s.live & context.sack & ~behind & ~is_known
    # As holes, a long tail would fill more pages than the sender has places for their reports.
    asks_for_rest = s.ordered | (s.is_probe & jump[parameters.offset_bits :].any())
    s.fits = in_window & (s.pages_ahead < parameters.pages_per_connection) & ~asks_for_rest
    s.crosses = page_number(s.unknown, parameters) != page_number(psn, parameters)
    s.opens_holes = (psn != s.unknown) | ~s.plain
    # So young a hole may not be reported yet. Ordered packets that came again before it would be lost.
    s.rewinds_to_hole = s.ordered & (wrap(s.unknown - context.expected[:near], near) <= parameters.page_size)
    s.number = page_number(Mux(s.reaching, s.unknown, psn), parameters)

    s.marking = (s.in_slot & s.plain) | (s.exact & s.admitted & ~packet.skips)
    s.continuing = phase == Phase.SKIP
    s.skipping = s.continuing | (s.exact & s.admitted & packet.skips)
    s.reporting = phase == Phase.REPORT
    s.sweeping = phase == Phase.SWEEP
    s.polling = s.uncommitted & (s.event.source == Source.TIMER)
    s.commanding = s.uncommitted & (s.event.source == Source.COMMAND)
    s.opening = s.commanding & (s.event.command.action == Action.OPEN)
    s.closing = s.commanding & (s.event.command.action == Action.CLOSE)
    s.now = Mux(s.reporting, s.step.scratch.now, now)

    # A PSN half of all PSNs behind an old expected one may be ahead of the true one.
    is_sure = in_window | (behind & s.distance[-2])
    s.may_follow = s.polling | (s.arriving & ~s.live) | (data & is_sure)
    s.may_lead = ~packet.skips | (~s.long_skip & ~s.distance[near - 2])

    # A follower's own expected PSN is of no use, so the field carries where it would land.
    s.context = landed = draft(m, context, "landed_context")
    with m.If(s.follower | s.opening | (is_expected & s.admitted)):
        m.d.comb += landed.expected.eq(s.landing)
    with m.If(s.opening):
        m.d.comb += [landed.msn.eq(s.event.command.msn), landed.sack.eq(s.event.command.sack)]
    with m.If(s.faulting):
        m.d.comb += [it.eq(0) for it in (landed.expected, landed.msn, landed.sack, landed.pages.holding)]
    moves_on = s.at_front | (s.beyond & context.sack)
    return Mux(moves_on, wrap(s.landing[:near] + ~packet.skips, near), s.unknown)
