"""Each connection's sender's QP, as a switch's port can learn it from ACKs and from RDMA CM."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from rocekit_hw.congestion.flow_table import row_of
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.lib.bits import wrap
from rocekit_hw.lib.pipeline import Stage, stages
from rocekit_spec.congestion.codes import (
    MARKER_TIME_BITS,
    REPLY_WAIT_BITS,
    SENDERS_AN_ENTRY,
    SPAN_BITS,
    UNCONFIRMED,
)
from rocekit_spec.wire import QP_BITS


def pair_events(m: Module, first: Stage, entries: int) -> Value:
    """Match an ACK with its packet, and a REP with its REQ. Says when the RAM is clear.

    The earlier of the two leaves a witness under their ``shared`` signature, until it ``expires``. Three
    stages on, the later one ``teaches`` that the connection ``flow`` has that ``sender_qp``.
    """
    _, _, s, after = stages(first, 4)
    tag = s.shared[(entries - 1).bit_length() :]
    flags = dict.fromkeys(["armed", "spoiled", "is_setup", "outgoing"], 1)
    witness = data.StructLayout(flags | {"tag": len(tag), "name": QP_BITS, "expires": MARKER_TIME_BITS})
    witnesses, new = update_ram(m, "witnesses", witness, entries, row_of(first.shared, entries), s, clear=1)
    old = witnesses.r_data
    left = wrap(old.expires - s.now, MARKER_TIME_BITS)
    live = old.armed & ~Mux(old.is_setup, left[REPLY_WAIT_BITS:].any(), left[SPAN_BITS + 1 :].any())
    matches = live & (old.tag == tag) & (old.is_setup == s.is_setup)
    # Two flows that wait under one signature spoil the witness: its ACK could be either's.
    arms = (s.is_setup & ~s.is_reply) | (s.asks & (~live | (matches & (old.name != s.name))))
    answers = Mux(s.is_setup, s.is_reply & (old.outgoing != s.outgoing), ~s.is_data & ~old.spoiled)
    s.teaches = matches & answers
    s.recalls_flow = s.names_sender & (~s.is_setup | s.is_reply)
    s.flow = Cat(Mux(s.recalls_flow, old.name, s.name), s.shared[QP_BITS:])
    after.sender_qp = Mux(after.recalls_flow, after.name, s.registered(old.name))
    # An answered witness stays for a while, or its block's next ACK could be taken for another flow's.
    armed, spoiled = ~(s.is_setup & s.is_reply), s.is_data & live
    m.d.comb += [
        witnesses.w_en.eq(s.valid & (arms | s.teaches)),
        new.eq(Cat(armed, spoiled, s.is_setup, s.outgoing, tag, s.flow[:QP_BITS], s.expires)),
    ]
    return witnesses.cleared


def remember_senders(m: Module, first: Stage, entries: int, notifies: Value) -> Value:
    """From a stage that has ``teaches``: two on, a packet has ``known``, and three on ``learnt_qp``.

    Two on, ``notifies`` says that the packet draws a notice. Says when the RAM is clear.
    """
    _, _, s, after = stages(first, 4)
    rows = entries * SENDERS_AN_ENTRY // 2
    first.zone_below, first.zone_above = (wrap(first.zone + step, len(first.zone)) for step in (-1, 1))
    row, tag = row_of(first.flow, rows), s.flow[(rows - 1).bit_length() :]
    # What only a lesson changes has a RAM of its own, which spares a multiplexer.
    name = data.StructLayout({"tag": len(tag), "qp": QP_BITS})
    trust = data.StructLayout(
        {"known": 1, "placed": 1, "zone": len(s.zone), "unconfirmed": range(UNCONFIRMED)}
    )
    names = [update_ram(m, f"senders_{way}", name, rows, row, s, clear=False) for way in range(2)]
    trusts = [update_ram(m, f"trust_{way}", trust, rows, row, s, clear=1) for way in range(2)]
    named, olds = ([ram.r_data for ram, _ in rams] for rams in (names, trusts))
    s.holding = Cat(old.known & (it.tag == tag) for old, it in zip(olds, named, strict=True))
    # A PSN far from the last shows a new connection on an old number.
    zones = (s.zone_below, s.zone, s.zone_above)
    trusted = Cat(~old.placed | Cat(old.zone == zone for zone in zones).any() for old in olds)
    s.known = (s.holding & trusted).any()
    after.learnt_qp = Mux(after.holding[1], s.registered(named[1].qp), s.registered(named[0].qp))
    # If an ACK contradicts the map, either may be wrong, so the next ACK decides.
    agrees = ~s.holding | Cat(s.is_setup | (it.qp == s.sender_qp) for it in named)
    s.learns = s.teaches & agrees.all()
    victim = Signal()
    m.d.sync += victim.eq(victim ^ (s.valid & s.learns))
    spare = olds[0].known & (~olds[1].known | victim)
    for way, ((name_ram, new_name), (trust_ram, new)) in enumerate(zip(names, trusts, strict=True)):
        taught, count = s.teaches & Mux(s.holding.any(), s.holding[way], spare == way), olds[way].unconfirmed
        m.d.comb += [
            name_ram.w_en.eq(s.valid & taught),
            new_name.eq(Cat(tag, s.sender_qp)),
            trust_ram.w_en.eq(s.valid & (taught | (s.is_data & ~s.told & s.holding[way]))),
            new.known.eq(Mux(s.is_data, trusted[way] & ~(notifies & count.all()), agrees[way])),
            Cat(new.placed, new.zone).eq(Cat(~s.is_setup, s.zone)),
            new.unconfirmed.eq(Mux(s.is_data, Mux(notifies, count + 1, count), 0)),
        ]
    return trusts[0][0].cleared
