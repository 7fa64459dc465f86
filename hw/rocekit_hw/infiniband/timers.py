"""The sixteen service levels' CCTI timers and settings, in RAM."""

from amaranth import Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from rocekit_spec.infiniband.frames import LEVELS
from rocekit_spec.infiniband.parameters import EXPIRY_BITS
from rocekit_spec.infiniband.streams import LEVEL_VALUE, THROTTLE_TIME_BITS

_SETTINGS = data.StructLayout({field.name: field.width for field in LEVEL_VALUE.fields})
_TIMER = data.StructLayout({"age": 16, "expiries": EXPIRY_BITS})
_FIRST_COUNT = (1 << EXPIRY_BITS) - 4
"""Only differences matter. From here the count wraps in every test, and not first after nine minutes."""


class LevelTimers(wiring.Component):
    """After each tick it visits the levels in turn, so ticks must be at least 18 cycles apart.

    Members
    -------
    clear, store, address, value
        ``clear`` restarts a level's timer, and ``store`` writes its settings.
    look, level
        Read a level. The outputs show it from the next cycle on.
    settings, expiries, now
        ``now`` counts the ticks that have reached that level.
    """

    tick: In(1)
    clear: In(1)
    store: In(1)
    address: In(range(LEVELS))
    value: In(_SETTINGS)
    look: In(1)
    level: In(range(LEVELS))
    settings: Out(_SETTINGS)
    expiries: Out(EXPIRY_BITS)
    now: Out(THROTTLE_TIME_BITS)

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.settings = settings = memory.Memory(shape=_SETTINGS, depth=LEVELS, init=[])
        m.submodules.counts = timers = memory.Memory(shape=_TIMER, depth=LEVELS, init=[])
        store, write = settings.write_port(), timers.write_port()
        m.d.comb += [store.en.eq(self.store), store.addr.eq(self.address), store.data.eq(self.value)]

        reading, read_level = Signal(), Signal(range(LEVELS))
        writing, write_level = Signal(), Signal(range(LEVELS))
        m.d.sync += [writing.eq(reading), write_level.eq(read_level), read_level.eq(read_level + reading)]
        m.d.sync += reading.eq(self.tick | (reading & ~read_level.all()))
        period, timer = _read(m, settings, read_level, 1).timer, _read(m, timers, read_level, 1)
        expired = period.any() & (timer.age + 1 >= period)
        m.d.comb += [
            write.en.eq(writing | self.clear),
            write.addr.eq(Mux(self.clear, self.address, write_level)),
        ]
        with m.If(self.clear):
            m.d.comb += write.data.expiries.eq(_FIRST_COUNT)
        with m.Else():
            m.d.comb += [
                write.data.age.eq(Mux(expired, 0, timer.age + 1)),
                write.data.expiries.eq(Mux(expired, timer.expiries + 1, timer.expiries)),
            ]

        ticks = Signal.like(self.now)
        m.d.sync += ticks.eq(ticks + (writing & write_level.all()))
        with m.If(self.look):
            m.d.sync += self.now.eq(ticks + (writing & (self.level < write_level)))
        m.d.comb += [
            self.settings.eq(_read(m, settings, self.level, self.look)),
            self.expiries.eq(_read(m, timers, self.level, self.look).expiries),
        ]
        return m


def _read(m: Module, ram: memory.Memory, address: Value, enable: Value) -> Value:
    port = ram.read_port()
    m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
    return port.data
