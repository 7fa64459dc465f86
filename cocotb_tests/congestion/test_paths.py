"""The path selector against its model, with the events in the order in which the hardware took them."""

import random
from collections import Counter, deque

import cocotb
from cocotb.triggers import RisingEdge

from cocotb_tests.lib.cycles import chance, lives
from cocotb_tests.runner import run_block
from rocekit.export import to_verilog
from rocekit.synthesis import ram_inventory
from rocekit_hw.bus.flat import FlatCore
from rocekit_hw.congestion.paths import PATH_COUNTS, Heard, Leaving, PathSelector, heard_layout
from rocekit_sim.model.congestion import paths as model
from rocekit_spec.congestion.codes import STAMP_BITS
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.paths import LATENESS_BITS, PATH_STATE_BITS

PARAMETERS = NicParameters(connections=4)
HEARD = heard_layout(PARAMETERS)
MOOD_CYCLES = 250
# The chances of an open, of a packet that leaves, of one that is heard, and that a choice is taken.
MOODS = [
    (0, 0.02, 1, 1),
    (0, 1, 0.02, 1),
    (0.01, 0.3, 0.3, 0.3),
    (0, 1, 1, 1),
    (0.3, 1, 1, 0.1),
    (0, 0.2, 1, 0),
]


class Bench:
    def __init__(self, dut, lateness):
        self.dut, self.lateness = dut, lateness
        self.explorer = model.Explorer({"lateness": lateness})
        self.selectors, self.choices = {}, deque()
        self.offers = dict.fromkeys(["open", "leaving", "heard"])
        self.seen, self.counted, self.expected = Counter(), Counter(), Counter()
        dut.lateness.value = lateness

    async def cycle(self, opens, leaves, hears, takes):
        dut = self.dut
        for name, likelihood in zip(self.offers, (opens, leaves, hears), strict=True):
            if self.offers[name] is None and chance(likelihood):
                self.offers[name] = self._make(name)
            port, offer = getattr(dut, f"{name}_payload"), self.offers[name]
            getattr(dut, f"{name}_valid").value = offer is not None
            port.value = random.getrandbits(len(port)) if offer is None else offer
        dut.choice_ready.value = taking = chance(takes)
        await RisingEdge(dut.clk)
        if dut.choice_valid.value:
            assert int(dut.choice_payload.value) == self.choices[0]
            if taking:
                self.choices.popleft()
        self.counted.update(name for name, field in PATH_COUNTS if int(dut.count.value) >> field.offset & 1)
        for name, offer in self.offers.items():
            if offer is not None and getattr(dut, f"{name}_ready").value:
                getattr(self, f"_on_{name}")(offer)
                self.offers[name] = None
                self.seen[name] += 1

    def _make(self, name):
        if name == "open":
            unopened = [it for it in range(PARAMETERS.connections) if it not in self.selectors]
            return (
                random.choice(unopened or [*self.selectors])
                | random.getrandbits(8) << PARAMETERS.connection_bits
            )
        connection = random.choice([*self.selectors])
        if name == "leaving":
            return (
                connection
                | random.choice([*Leaving, Leaving.REQUEST, Leaving.ACK]) << PARAMETERS.connection_bits
            )
        edge, limit = 1 << LATENESS_BITS, self.lateness >> random.choice([0, 2])
        behind = random.choice([limit, limit + 1, edge - 1, edge, 0, -1, random.randrange(edge)])
        stamp = random.getrandbits(STAMP_BITS) if chance(0.1) else self.selectors[connection]._latest - behind
        fields = {
            "connection": connection,
            "value": random.getrandbits(8),
            "stamp": stamp % (1 << STAMP_BITS),
        }
        fields["kind"] = random.choice([*Heard, Heard.ARRIVAL, Heard.ECHO])
        fields |= {"marked": chance(0.3), "has_stamp": chance(0.8)}
        return HEARD.const(fields).as_bits()

    def _on_open(self, word):
        first, connection = divmod(word, PARAMETERS.connections)
        self.selectors[connection] = model.PathSelector(self.explorer, first)

    def _on_leaving(self, word):
        kind, connection = divmod(word, PARAMETERS.connections)
        selector = self.selectors[connection]
        if kind == Leaving.REQUEST:
            self.seen[f"{selector._good.count} good"] += 1
            self.expected["paths_explored"] += not selector._good.count
            self.choices.append(selector.on_request())
        elif kind == Leaving.ACK:
            self.seen[f"{selector._echoes.count} echoes"] += 1
            value = selector.on_ack_sent()
            self.choices.append(1 << 8 | selector.way_back() if value == model.NONE else value)
        else:
            self.choices.append(selector.on_read() if kind == Leaving.READ else selector.way_back())

    def _on_heard(self, bits):
        word = HEARD.from_bits(bits)
        selector = self.selectors[word.connection]
        if word.kind != Heard.ARRIVAL:
            (selector.on_echo if word.kind == Heard.ECHO else selector.on_unacknowledged)(word.value)
            return
        behind = (selector._latest - word.stamp) % (1 << STAMP_BITS)
        late = word.has_stamp and self.lateness >> 2 * word.marked < behind < 1 << LATENESS_BITS
        self.expected["paths_marked" if word.marked else "paths_late"] += late
        selector.on_arrival(word.value, word.stamp if word.has_stamp else model.NO_STAMP, bool(word.marked))


@cocotb.test
async def equals_the_model(dut):
    seen = Counter()
    async for life in lives(dut):
        bench = Bench(dut, [94, 0, 3000][life])
        while len(bench.selectors) < PARAMETERS.connections:
            await bench.cycle(1, 0, 0, 1)
        for mood in MOODS + random.sample(MOODS, len(MOODS)):
            for _ in range(MOOD_CYCLES):
                await bench.cycle(*mood)
        for _ in range(20):
            await bench.cycle(0, 0, 0, 1)
        assert not bench.choices and bench.counted == bench.expected and len(bench.counted) == 3

        before = bench.seen.copy()
        for _ in range(120 + life):  # The next reset finds an event at each of its steps.
            await bench.cycle(0, 1, 1, 1)
        assert all((bench.seen - before)[name] >= 19 for name in ("leaving", "heard"))
        seen += bench.seen
    assert all(seen[f"{count} good"] for count in range(9)) and all(seen[f"{it} echoes"] for it in range(5))


def test_the_path_selector_equals_its_model():
    run_block(PathSelector(PARAMETERS), __name__)


def test_a_connection_takes_at_most_16_bytes():
    parameters = NicParameters()
    rams = ram_inventory(to_verilog(FlatCore(PathSelector(parameters), {}), "block"), "block")
    assert {ram.depth for ram in rams} == {parameters.connections}
    assert sum(ram.width for ram in rams) == PATH_STATE_BITS <= 8 * 16
