"""The requester's side of READs: responses in any order, and READs among other work."""

import random

import pytest

from rocekit.endpoint.simulation import Link
from rocekit_boards.verbs import Status
from rocekit_spec.headers import Syndrome
from rocekit_spec.psn import psn_add, psn_distance
from rocekit_spec.wire import Opcode
from tests.rocekit.endpoint.ends import MODES, Puppet, connected, make_end
from tests.rocekit.endpoint.sizes import NARROW, WIDE

MTU = 256
FAR = {"delay_ns": 6000}


class Reader:
    """A requester whose responses the test makes. Steps count from its first PSN."""

    def __init__(self, simulation, mode="sack", **options):
        self.end = make_end(simulation.devices[0], 16 * MTU, mtu=MTU)
        self.region, self.qp, self.first = self.end.region, self.end.qp, 0xFFFFFD
        self.region.write(bytes(16 * MTU))
        self.qp.psn = self.first
        self.peer = Puppet(simulation, self.qp, mode=mode, psn=self.first, **options)

    def read(self, start, stop):
        self.qp.read(self.region[start * MTU : stop * MTU], 0, 0)

    def answer(self, *steps, fill=None, msn=0):
        """Returns the requests that follow, each as its step and its length in packets."""
        for step in steps:
            payload, fields = bytes([fill or step + 1]) * MTU, {"syndrome": Syndrome.ACK_WITHOUT_CREDITS}
            frame = self.peer.frame(
                Opcode.READ_RESPONSE_ONLY, payload, step=step, placed=0, msn=msn, **fields
            )
            self.peer.simulation.inject(0, frame)
        return [(psn_distance(self.first, it["psn"]), it["dma_length"] // MTU) for it in self.peer.listen()]

    def packets(self, count):
        return list(self.region.read(0, count * MTU)[::MTU])

    def completed(self):
        return [it.status for it in self.end.cq.poll()]


def test_only_holes_are_asked_for_again_and_duplicates_write_nothing(simulate):
    reader = Reader(simulate(endpoints=1))
    reader.read(0, 6)
    assert reader.answer() == [(0, 6)]
    assert sorted(reader.answer(0, 2, 3, 5)) == [(1, 1), (4, 1)]
    assert reader.answer(0, 3, fill=99) == reader.answer(4) == []
    assert (reader.packets(6), reader.completed()) == ([1, 0, 3, 4, 5, 6], [])
    reader.answer(1)
    assert reader.completed() == [Status.SUCCESS]
    reader.answer(*range(6), fill=99)
    assert reader.packets(6) == [1, 2, 3, 4, 5, 6]
    assert reader.end.count("controller_free_pages") == reader.peer.simulation.parameters.pages


@pytest.mark.parametrize(
    ("start", "early", "final"), [(2, [0, 2, 3, 4], [1, 2, 3, 4]), (0, [0, 2, 0, 0], [3, 4, 0, 0])]
)
def test_a_read_passes_an_earlier_one_only_if_their_buffers_are_apart(simulate, start, early, final):
    reader = Reader(simulate(endpoints=1))
    reader.read(0, 2), reader.read(start, start + 2)
    assert reader.answer() == [(0, 2), (2, 2)]
    assert (0, 1 if start else 2) in reader.answer(1, 2, 3)
    assert (reader.packets(4), reader.completed()) == (early, [])
    reader.answer(0, 1, 2, 3)
    assert (reader.packets(4), reader.completed()) == (final, [Status.SUCCESS] * 2)


def test_an_early_response_of_the_wrong_length_fails_the_connection(simulate):
    reader = Reader(simulate(endpoints=1))
    reader.read(0, 2)
    reader.answer()
    reader.peer.say(Opcode.READ_RESPONSE_LAST, b"\1" * 8, step=1, placed=0)
    assert (reader.packets(2), reader.completed()) == ([0, 0], [Status.BAD_RESPONSE])


def test_closing_returns_the_pages_of_responses(simulate):
    simulation = simulate(endpoints=1)
    reader = Reader(simulation)
    reader.read(0, 8)
    reader.answer(), reader.answer(1, 7)
    assert reader.end.count("controller_free_pages") == simulation.parameters.pages - 2
    reader.qp.close()
    assert reader.end.count("controller_free_pages") == simulation.parameters.pages


@pytest.mark.parametrize("mode", MODES)
def test_reads_behind_other_work_leave_at_once_and_only_responses_complete_them(simulate, mode):
    reader = Reader(simulate(endpoints=1), mode)
    for at in 0, 2, 4:
        reader.read(at, at + 1)
        reader.qp.write(reader.region[-MTU:], 0, 0)
    assert [step for step, _ in reader.answer() + reader.answer()] == list(range(6))
    reader.answer(0, 2)
    assert reader.completed() == [Status.SUCCESS] * 3
    reader.peer.say(Opcode.ACKNOWLEDGE, step=5, msn=6, placed=0, syndrome=Syndrome.ACK_WITHOUT_CREDITS)
    assert (reader.packets(5), reader.completed()) == ([1, 0, 3, 0, 0], [Status.SUCCESS])


def mix(simulation, *, rounds, seed, mtu, mode="sack"):
    """READs and atomics into buffers that overlap, with WRITEs between."""
    dice, size = random.Random(seed), 1 << 18
    near, far = connected(simulation, size=size, mtu=mtu, mode=mode, timeout=4)
    source, memory = far.region.read(), bytearray(near.region.read())
    counter, value = far.region.address + size - 8, int.from_bytes(source[-8:], "little")
    for turn in range(rounds):
        reach, writes = dice.choice([12 * mtu, size // 2]), dice.choice([0, 0.3])
        for _ in range(24):
            length = dice.choice([dice.randrange(70), mtu, dice.randrange(10 * mtu)])
            at, start = dice.randrange(reach - length) & ~7, dice.randrange(size // 2 - length)
            if dice.random() < writes:
                near.qp.write(near.region[size - length :], far.region.address + size // 2, far.region.key)
            elif dice.random() < 0.1:
                near.qp.fetch_add(near.region[at % 64 : at % 64 + 8], counter, far.region.key, 1)
                memory[at % 64 : at % 64 + 8], value = value.to_bytes(8, "little"), (value + 1) % (1 << 64)
            else:
                near.qp.read(near.region[at : at + length], far.region.address + start, far.region.key)
                memory[at : at + length] = source[start : start + length]
        assert near.statuses(24) == [Status.SUCCESS] * 24
        assert near.region.read() == memory, f"round {turn}"
    return near


def test_reads_into_overlapping_buffers_end_as_they_would_in_order(simulate):
    near = mix(simulate(link=Link(loss=0.03, duplication=0.03, reordering=0.1)), rounds=6, seed=1, mtu=512)
    assert all(near.count(f"controller_{name}") for name in ("reordered", "duplicates", "sacks", "refused"))


@pytest.mark.full
@pytest.mark.parametrize("seed", range(2, 10))
@pytest.mark.parametrize("parameters", [None, NARROW, WIDE], ids=["256", "64", "512"])
def test_overlapping_reads_at_other_sizes(simulate, parameters, seed):
    link = Link(loss=0.02 * (seed % 5), duplication=0.02, reordering=0.1 * (seed % 3), delay_ns=500 * seed)
    options = {"memory_stalls": 0.1 * (seed % 2), "memory_latency": (0, 30, 100)[seed % 3], "seed": seed}
    simulation = simulate(parameters, link=link, clock_mhz=250 if parameters is WIDE else 156.25, **options)
    # Overlapping READs go back N. At 8% loss and an MTU of 4,096, a round takes up to 110,000 cycles.
    simulation.devices[0].registers.patience *= 3
    mix(simulation, rounds=10, seed=seed, mtu=256 << seed % 5, mode=MODES[seed % 4 > 0])


@pytest.mark.parametrize(("mode", "mtu"), [("standard", 1024), ("sack", 256)])
def test_responses_and_new_packets_share_a_connection_at_full_rate(simulate, mode, mtu):
    simulation, size = simulate(), 256 * mtu
    near, far = connected(simulation, size=2 * size, mtu=mtu, mode=mode)
    start = simulation.cycle
    near.qp.read(near.region[:size], far.region.address, far.region.key)
    near.qp.write(near.region[size:], far.region.address + size, far.region.key)
    assert near.statuses(2) == [Status.SUCCESS] * 2 and near.region.read() == far.region.read()
    assert near.count("controller_lookups") == near.count("rx_overflows") == 0
    assert simulation.cycle - start < 256 * (mtu + 150) // 32 + 2500


@pytest.mark.parametrize(
    "link", [Link(loss=0.01, **FAR), Link(reordering=0.03, jitter_ns=1000, **FAR)], ids=["loss", "reordering"]
)
def test_a_read_is_as_fast_as_a_write_on_a_rough_link(simulate, link):
    cycles = {}
    for operation in "write", "read":
        simulation = simulate(link=link)
        near, far = connected(simulation, size=1 << 20, mode="sack", timeout=5)
        start = simulation.cycle
        getattr(near.qp, operation)(near.region, far.region.address, far.region.key)
        assert near.statuses(1) == [Status.SUCCESS] and near.region.read() == far.region.read()
        cycles[operation] = simulation.cycle - start
    assert cycles["write"] >= 0.9 * cycles["read"]


def test_a_trackers_verdict_is_not_taken_for_another_connections(simulate):
    """The controller may answer one connection's response before another's duplicate, which came earlier."""
    simulation = simulate(endpoints=1)
    ends = [make_end(simulation.devices[0], mtu=MTU) for _ in range(2)]
    peers = [Puppet(simulation, end.qp, mode="sack") for end in ends]
    data = random.Random(1).randbytes(size := MTU + 4)
    for end in ends:
        end.qp.read(end.region[:size], 0, 0)
    peers[0].listen()

    def respond(which, index):
        opcode = Opcode.READ_RESPONSE_LAST if index else Opcode.READ_RESPONSE_FIRST
        psn = psn_add(ends[which].qp.psn, index)
        simulation.inject(0, peers[which].frame(opcode, data[MTU * index :][:MTU], psn=psn, msn=1))

    # A SEND waits for its receive to be read, so the packets behind it reach the controller close together.
    ends[1].qp.receive(ends[1].region[size : size + 8]), simulation.run(100)
    simulation.inject(0, peers[1].frame(Opcode.SEND_ONLY, bytes(8)))
    for which, index in [(0, 1), (1, 1), (1, 1), (0, 0)]:
        respond(which, index)
    assert ends[0].statuses(1) == [Status.SUCCESS] and ends[0].region.read(0, size) == data
