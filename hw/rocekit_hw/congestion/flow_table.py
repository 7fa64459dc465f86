"""The flows of a switch's port: where each is kept, and how fast it is."""

from functools import reduce
from operator import xor

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from rocekit_hw.congestion.arithmetic import quotient, saturate
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.lib.bits import encode, wrap
from rocekit_hw.lib.crc import matrix_product
from rocekit_hw.lib.pipeline import Stage, stages
from rocekit_hw.lib.ram import Ram
from rocekit_spec.congestion.codes import MARKER_TIME_BITS, RATE_BITS, SPAN_BITS, TOTAL_BITS, WAYS
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.wire import QP_BITS

_METER = data.StructLayout({"began": SPAN_BITS, "bytes": 24, "total": TOTAL_BITS})
_RATE = data.StructLayout({"measured": 1, "rate": RATE_BITS})


def hash_hosts(src_ip: Value, dst_ip: Value) -> Value:
    zero = host_pair(0, 0)
    columns = [host_pair(*divmod(1 << bit, 1 << 32)) ^ zero for bit in range(64)]
    return matrix_product(columns, Cat(dst_ip, src_ip)) ^ zero


def row_of(signature: Value, rows: int) -> Value:
    """The row of a signature. With the bits above a row's width, it tells the signature."""
    bits = (rows - 1).bit_length()
    return reduce(xor, (signature[:QP_BITS][low : low + bits] for low in range(0, QP_BITS, bits)))


def look_up_flow(m: Module, first: Stage, entries: int, settings: data.View) -> Value:
    """Find a place for a packet's ``signature``. Says when the RAMs are clear.

    Three stages on it has ``tracked``, ``slot`` and ``fresh``; four on, ``restarts`` after a silence.
    """
    _, found, compared, s, *ahead = stages(first, 7)
    rows = entries // WAYS
    first.row, first.tag = row_of(first.signature, rows), first.signature[(rows - 1).bit_length() :]
    way = data.StructLayout({"used": 1, "tag": len(first.tag), "expires": MARKER_TIME_BITS})
    tables = [Ram(way, rows, clear=1) for _ in range(WAYS)]
    found.ways = Cat(table.read(m, first.row) for table in tables)
    compared.lives_until = wrap(compared.now + settings.max_age, MARKER_TIME_BITS)
    olds = [way(compared.ways.word_select(number, way.size)) for number in range(WAYS)]
    compared.hits = Cat(old.used & (old.tag == compared.tag) for old in olds)
    compared.silent = Cat(
        ~(old.used & wrap(compared.now - old.expires, MARKER_TIME_BITS)[SPAN_BITS - 1 :].all())
        for old in olds
    )
    # The three packets ahead wrote after the RAM was read. Their results are cheaper to pass back than rows.
    compared.same_row = Cat(compared.row == other.row for other in (s, *ahead[:2]))
    compared.same_tag = Cat(compared.tag == other.tag for other in (s, *ahead[:2]))
    taken = Signal(WAYS * len(ahead))
    for distance in reversed(range(len(ahead))):
        written = Mux(s.same_row[distance], taken.word_select(distance, WAYS), 0)
        s.hits = (s.hits & ~written) | Mux(s.same_tag[distance], written, 0)
        s.silent &= ~written
    s.way = Mux(s.valid & s.is_data, Mux(s.hits.any(), s.hits, _first(s.silent)), 0)
    s.tracked, s.fresh, s.slot = s.way.any(), ~s.hits.any(), Cat(encode(s.way), s.row)
    m.d.sync += taken.eq(Cat(s.way, taken))
    for number, table in enumerate(tables):
        m.submodules[f"way_{number}"] = table
        table.write(m, s.way[number], s.row, Cat(1, s.tag, s.lives_until))
    ahead[0].restarts = (ahead[0].way & ahead[0].silent).any()
    return tables[0].cleared


def _first(mask: Value) -> Value:
    """As ``lowest``, but a carry chain is too slow a way into so short a loop."""
    return Cat(bit & ~mask[:place].any() for place, bit in enumerate(mask))


def measure_flow(m: Module, first: Stage, entries: int, settings: data.View) -> None:
    """From the stage that has ``restarts``: three on, ``short``; eight on, ``measured`` and ``rate``."""
    _, s2, s3, s4, _, _, s7, s8, s9 = stages(first, 9)
    meters, new = update_ram(m, "meters", _METER, entries, first.slot, s3, clear=False)
    old = meters.r_data
    s3.elapsed, s3.span_bytes = (
        wrap(s3.now - old.began, SPAN_BITS),
        saturate(old.bytes + s3.bytes, len(old.bytes)),
    )
    s2.ripe = wrap(s2.now - settings.span, SPAN_BITS)
    s3.closes = ~(s3.ripe - old.began)[SPAN_BITS - 1]
    s3.total = Mux(s3.restarts, 0, saturate(old.total + s3.bytes, len(old.total)))
    m.d.comb += [meters.w_en.eq(s3.valid & s3.tracked), new.bytes.eq(s3.span_bytes), new.total.eq(s3.total)]
    with m.If(s3.restarts | s3.closes):
        m.d.comb += [new.began.eq(s3.now), new.bytes.eq(0)]
    s4.short = s4.total < settings.young_bytes
    s8.span_rate = quotient(m, s4, "span_rate", s4.span_bytes, s4.elapsed)

    rates, kept = update_ram(m, "rates", _RATE, entries, s7.slot, s9, clear=False)
    m.d.comb += rates.w_en.eq(s9.valid & s9.tracked)
    with m.If(s9.restarts | s9.closes):
        m.d.comb += [kept.measured.eq(~s9.restarts), kept.rate.eq(s9.span_rate)]
    s9.measured, s9.rate = s9.tracked & kept.measured, kept.rate
