"""Whether a packet's flow is cut or held, and by how many CNPs. ``s[n]`` is stage n of the marker."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from rocekit_hw.congestion.arithmetic import multiply
from rocekit_hw.congestion.periods import lately
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.congestion.trains import DOUBLINGS
from rocekit_hw.lib.pipeline import Stage
from rocekit_spec.congestion.codes import BUDGET_BITS, MEAN_BITS, RATE_BITS, SPAN_BITS, YOUNG_ROUNDS

_FLAGS = data.StructLayout({"notified": 1, "may_hold": 1, "version": 1, "rounds": range(YOUNG_ROUNDS + 1)})


def decide(m: Module, s: Sequence[Stage], entries: int, settings: data.View) -> None:
    """Give stage 18 its ``notice``, whether that ``cuts``, and the ``train`` of a cut.

    Each notice flips a flow's ``version``, so one has just gone if the flags' is not the one recalled.
    """
    _time_since_notice(s[11], s[12], settings)
    _compare_rates(m, s, settings)
    at, s[17].active = s[18], s[17].valid & s[17].tracked
    flags, new = update_ram(m, "flags", _FLAGS, entries, s[16].slot, at, clear=False)
    old = flags.r_data
    at.notified, at.may_hold = old.notified & ~at.fresh, old.may_hold & ~at.fresh
    at.just_told = at.notified & (old.version != at.version)
    at.cooled &= at.notified
    rounds = Mux(at.restarts, 0, old.rounds)
    at.young = at.short & (rounds != YOUNG_ROUNDS)
    # While old flows are being cut, a young one that was spared would keep what they give up.
    lasting = lately(m, at.active & (rounds == YOUNG_ROUNDS) & at.over_target, at.tick, settings.max_age)
    at.spared = at.young & ~at.stormy & ~lasting
    # Flows with no entry are not in the mean rate, so it cannot tell which of the others to spare.
    at.untracked = at.valid & at.is_data & ~at.tracked
    at.sweeping = at.storms | (at.alarmed & lately(m, at.untracked, at.tick, settings.max_age))
    at.cuts = _cuts(m, s[17], at)
    holds, may_hold = _holds(m, at, settings)
    at.notice = at.active & (at.cuts | holds)
    at.is_round = at.notified & at.slow_due
    counted = Mux(at.notice & at.is_round & (rounds != YOUNG_ROUNDS), rounds + 1, rounds)
    m.d.comb += [
        flags.w_en.eq(at.active),
        new.eq(Cat(at.notified | at.notice, may_hold, at.version ^ (at.notice | at.just_told), counted)),
    ]
    wanted = at.load_train | Mux(at.spared, 0, at.queue_train)
    usual = Mux(at.tracked & at.notified, wanted & at.longest_train, 0)
    at.train = usual | (at.stormy & at.alarmed).replicate(DOUBLINGS)


def _time_since_notice(s11: Stage, s12: Stage, settings: data.View) -> None:
    past = ~s11.since[SPAN_BITS:].all()
    s11.may_cut = past & (s11.since >= settings.cut_period)
    s11.held_off = past & (s11.since >= settings.hold_off)
    s12.rested = Mux(s12.alarmed, s12.may_cut, s12.held_off)
    s11.slow_due = past & (s11.since >= settings.hold_from)
    s11.fast_due = past & (s11.since >= settings.hold_late)
    s11.late = s11.since >= settings.hold_until


def _compare_rates(m: Module, s: Sequence[Stage], settings: data.View) -> None:
    """The mean is over packets, so it leans to the fast flows and ignores a crowd of tiny ones."""
    total = Signal(RATE_BITS + MEAN_BITS)
    with m.If(s[15].valid & s[15].measured):
        m.d.sync += total.eq(total + s[15].rate - total[MEAN_BITS:])
    s[15].fast = s[15].measured & (s[15].rate > settings.fast_rate)
    least_rate = multiply(s[16], total[MEAN_BITS:], settings.selectivity)[8:]
    s[17].is_ahead = s[17].measured & (s[17].rate >= least_rate)


def _cuts(m: Module, before: Stage, at: Stage) -> Value:
    """``debt`` is what recent CNPs will take but the port has not seen yet.

    A cut after the sender's timer has rung lowers its target for good. So it needs a full link, and a flow
    that has its share.
    """
    spaced = ~at.notified | (at.rested & ~at.just_told)
    allowed = spaced & Mux(at.notified & at.late, at.busy & at.is_ahead, at.pressed | at.sweeping)
    debt, old_debt = Signal(BUDGET_BITS + 1), Signal(BUDGET_BITS + 1)
    before.spare = before.allowance - before.cost
    may_pay = at.active & allowed & at.is_ahead & ~at.new_period
    young_pays = may_pay & at.spared & at.over_young & at.overloaded
    # An old flow may overdraw, or a short standing queue could never pay for its first cut.
    old_pays = may_pay & ~at.spared & at.over_target
    pays = (young_pays & (debt < at.spare)) | (old_pays & (debt < at.allowance))
    with m.If(at.valid & at.opens):
        m.d.sync += [it.eq(Mux(at.follows, debt - old_debt[1:], 0)) for it in (debt, old_debt)]
    with m.Elif(pays):
        m.d.sync += debt.eq(debt + at.cost)
    swept = at.alarmed & (at.is_ahead | at.spared | ~at.cooled | at.sweeping)
    return pays | (allowed & Mux(at.spared & at.fast & ~at.overloaded, at.twice_alarmed, swept))


def _holds(m: Module, at: Stage, settings: data.View) -> tuple[Value, Value]:
    """Whether a flow that is not cut gets a CNP all the same, and whether it may later.

    A CNP before a sender's increase timer rings keeps its rate low and its target high.
    """
    releases = Signal()
    due = at.may_hold & Mux(at.fast, at.fast_due, at.slow_due) & ~at.just_told
    worth_it = due & (at.young | (at.fast & at.is_ahead)) & ~at.late & ~at.stormy
    holds = worth_it & (at.busy | lately(m, releases, at.tick, settings.release_gap))
    m.d.comb += releases.eq(at.active & worth_it & ~holds & ~at.cuts)
    return holds, at.cuts | holds | (at.may_hold & ~due)
