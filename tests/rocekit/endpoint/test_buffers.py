"""Paged regions, local keys, lists of buffers and inline data. These need a build of their own."""

import random

import pytest

from rocekit.verify.endpoint.scatter import joined, scatter
from rocekit_boards.verbs import Rights, Status
from rocekit_spec.endpoint.codes import Command
from rocekit_spec.endpoint.entries import ENTRY_BYTES
from rocekit_spec.errors import InputError
from rocekit_spec.wire import Opcode
from tests.rocekit.endpoint.ends import MODES, Puppet, connected, make_end
from tests.rocekit.endpoint.sizes import NARROW_VERBS, VERBS, WIDE_VERBS
from tests.rocekit.endpoint.test_messages import ROUGH, assert_was_rough
from tests.rocekit.endpoint.traffic import exchange

pytestmark = pytest.mark.full


def paged(end, size, rights=Rights.ALL, **options):
    region = end.device.register(size, rights, paged=True, address=0x7F00_0000_0F00, **options)
    region.write(random.Random(region.key).randbytes(size))
    return region


def set_region(region, device, **changes):
    """Behind the driver's back."""
    arguments = {"domain": region.domain, "rights": region.rights, "local_rights": 3, "start": region.address}
    arguments |= {"length": region.size, "base": region.bus_address}
    arguments |= {"key_tag": region.key & 255, "key_upper": region.key >> 8}
    device.registers.command(Command.SET_REGION, (region.key >> 8) % VERBS.regions, **arguments | changes)


def test_scattered_work_on_a_clean_link(simulate):
    counts = scatter(simulate(VERBS), 600)
    assert counts["send_page_misses"] and counts["receive_page_misses"] and not counts["failures"]


def test_the_same_traffic_suits_an_endpoint_without_buffers(simulate):
    assert not scatter(simulate(), 200)["failures"]


@pytest.mark.parametrize(("seed", "latency", "stalls"), [(2, 30, 0.2), (3, 0, 0), (4, 300, 0.02)])
def test_scattered_work_on_a_rough_link(simulate, seed, latency, stalls):
    simulation = simulate(VERBS, link=ROUGH, memory_latency=latency, memory_stalls=stalls, seed=seed)
    counts = scatter(simulation, 800, seed=seed)
    assert counts["packets_parked"] and counts["controller_sacks"] and not counts["failures"]


@pytest.mark.parametrize(
    ("parameters", "clock_mhz"), [(NARROW_VERBS, 156.25), (WIDE_VERBS, 250)], ids=["64", "512"]
)
def test_scattered_work_at_other_widths(simulate, parameters, clock_mhz):
    counts = scatter(simulate(parameters, link=ROUGH, clock_mhz=clock_mhz, memory_stalls=0.1), 600)
    assert counts["packets_parked"] and not counts["failures"]


def test_work_under_local_keys_equals_the_model(simulate):
    assert_was_rough(exchange(simulate(VERBS, link=ROUGH, memory_stalls=0.1), 1000, connections=10))


SPOILT = {
    "key": lambda region: {"key_tag": region.key + 1 & 255},
    "upper key": lambda region: {"key_upper": region.key >> 8 ^ 1 << 20},
    "domain": lambda region: {"domain": 1},
    "end": lambda region: {"length": region.size - 1},
    "start": lambda region: {"start": region.address + 1},
    "removed": lambda region: {"local_rights": 0},
}


def spoilt_buffers(end, fault, listed, rights):
    bad = end.device.register(2000)
    set_region(bad, end.device, **{"local_rights": rights} if fault == "rights" else SPOILT[fault](bad))
    return bad, [end.region[100:1500], bad, end.region[2000:2001]] if listed else bad


@pytest.mark.parametrize("fault", [*SPOILT, "rights"])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("work", ["write", "read"])
def test_a_bad_local_key_fails_its_work_in_its_turn(simulate, work, listed, fault):
    near, far = connected(simulate(VERBS), mode="sack")
    bad, buffers = spoilt_buffers(near, fault, listed, Rights.WRITE if work == "write" else Rights.READ)
    before = near.region.read(), far.region.read(10)
    near.qp.write(near.region[:10], far.region.address, far.region.key)
    getattr(near.qp, work)(buffers, far.region.address + 10, far.region.key)
    near.qp.write(near.region[:10], far.region.address + 10, far.region.key)
    assert near.statuses(3) == [Status.SUCCESS, Status.LOCAL_PROTECTION, Status.FLUSHED]
    assert (near.region.read(), far.region.read(10)) == before and not any(bad.read())
    assert near.count("tx_packets") == 1


@pytest.mark.parametrize("fault", [*SPOILT, "rights"])
@pytest.mark.parametrize(("listed", "mode"), [(False, "standard"), (True, "sack")])
def test_a_receive_with_a_bad_local_key_draws_a_nak(simulate, mode, listed, fault):
    near, far = connected(simulate(VERBS), mode=mode)
    bad, buffers = spoilt_buffers(far, fault, listed, Rights.READ)
    before = far.region.read(10)
    far.qp.receive(far.region[:10]), far.qp.receive(buffers)
    near.qp.send(near.region[:10]), near.qp.send(near.region[:2000])
    assert near.statuses(2) == [Status.SUCCESS, Status.REMOTE_OPERATION]
    assert far.statuses(2) == [Status.SUCCESS, Status.LOCAL_PROTECTION]
    assert far.region.read(10) == before and not any(bad.read())


@pytest.mark.parametrize(
    ("offset", "spoilt"),
    [(32, b"\0"), (32, b"\x09"), (32, b"\x01"), (4, b"\x15"), (8, b"\x10"), (0, b"\x27"), (0, b"\x35")],
    ids=["empty", "long", "short", "sum", "misaligned", "atomic", "inline READ"],
)
def test_a_senseless_list_fails_in_its_turn(simulate, offset, spoilt):
    simulation = simulate(VERBS)
    near, far = connected(simulation)
    for _ in range(3):
        near.qp.write([near.region[:4], near.region[9:13]], far.region.address, far.region.key)
    simulation.hosts[0].write_memory(near.qp.send_queue.base + ENTRY_BYTES + offset, spoilt)
    assert near.statuses(3) == [Status.SUCCESS, Status.BAD_WORK_REQUEST, Status.FLUSHED]


def test_inline_data_is_not_read_again_and_is_limited(simulate):
    simulation = simulate(VERBS)
    near, far = connected(simulation)
    took = []
    for data in near.region[:32], near.region[:32], bytes(range(32)):
        start = simulation.cycle
        near.qp.write(data, far.region.address, far.region.key)
        while not near.cq.poll():
            simulation.run(1)
        took.append(simulation.cycle - start)
    assert far.region.read(0, 32) == bytes(range(32)) and took[2] < took[1] - 100
    with pytest.raises(InputError, match="33 bytes do not go inline"):
        near.qp.send(bytes(33))
    near.qp.write(bytes(32), far.region.address, far.region.key)
    simulation.hosts[0].write_memory(near.qp.send_queue.base + 3 * ENTRY_BYTES + 4, b"\x21")
    assert near.statuses(1) == [Status.BAD_WORK_REQUEST]


@pytest.mark.parametrize("work", ["write", "read", "send"])
@pytest.mark.parametrize("side", [0, 1])
def test_nothing_touches_a_region_once_it_has_been_removed_under_traffic(simulate, work, side):
    simulation = simulate(VERBS)
    ends = near, far = connected(simulation, mode="sack", timeout=3, retries=1)
    others = connected(simulation)
    ours, theirs = regions = [paged(end, 600_000) for end in ends]
    far.qp.receive(theirs)
    near.qp.send(ours) if work == "send" else getattr(near.qp, work)(ours, theirs.address, theirs.key)
    simulation.run(3000)
    gone, kept = regions[side], regions[1 - side]
    ends[side].device.registers.command(Command.SET_REGION, (gone.key >> 8) % VERBS.regions, rights=0)
    secret = b"not theirs" * 60_000
    gone.write(secret)
    statuses = near.statuses(1)
    if side == 0:
        assert statuses == [Status.LOCAL_PROTECTION]
    elif work != "read":  # A READ that was admitted is answered before its region goes.
        assert statuses[0] in (Status.REMOTE_ACCESS, Status.REMOTE_OPERATION, Status.RETRIES_SPENT)
    assert gone.read() == secret and b"not theirs" not in kept.read()
    others[0].qp.write(others[0].region[:3000], others[1].region.address, others[1].region.key)
    assert others[0].statuses(1) == [Status.SUCCESS]


def test_a_page_is_looked_up_once_and_a_new_region_does_not_inherit_it(simulate):
    simulation = simulate(VERBS)
    near, far = connected(simulation)
    old = paged(far, 6 * 4096)
    for _ in range(3):
        near.qp.write(near.region[: old.size], old.address, old.key)
    assert (
        near.statuses(3) == [Status.SUCCESS] * 3 and far.count("receive_page_misses") == len(old.pages) == 7
    )
    assert old.read() == near.region.read(0, old.size)
    listed, spare = far.count("new_base_0"), far.device.register(8 * 4096)
    first = -(-spare.bus_address // 4096) * 4096
    old.close()
    gone = [simulation.hosts[1].read_memory(page, 4096) for page in old.pages]
    pages = range(first, first + 7 * 4096, 4096)
    simulation.hosts[1].write_memory(listed, b"".join(page.to_bytes(8, "little") for page in pages))
    new = far.device.register(old.size, Rights.ALL, at=first + old.address % 4096, address=old.address)
    set_region(new, far.device, paged=1, base=listed)
    near.qp.write(near.region[1 : 1 + new.size], new.address, new.key)
    assert near.statuses(1) == [Status.SUCCESS] and new.read() == near.region.read(1, new.size)
    assert gone == [simulation.hosts[1].read_memory(page, 4096) for page in old.pages]


@pytest.mark.parametrize("side", [0, 1])
def test_an_unreadable_page_list_fails_one_connection_and_is_not_remembered(simulate, side):
    simulation = simulate(VERBS)
    ends = near, far = connected(simulation, timeout=1, retries=1)
    others = connected(simulation)
    ours, theirs = [paged(end, 5000) for end in ends]
    before, listed = theirs.read(), ends[side].count("new_base_0")
    simulation.hosts[side].break_memory(reads=range(listed, listed + 64))
    near.qp.write(ours, theirs.address, theirs.key)
    assert near.statuses(1) == [(Status.MEMORY_ERROR, Status.RETRIES_SPENT)[side]]
    far.cq.poll()
    assert ends[side].qp.status is Status.MEMORY_ERROR and theirs.read() == before
    simulation.hosts[side].break_memory()
    others[0].qp.write(ours, theirs.address, theirs.key)
    assert others[0].statuses(1) == [Status.SUCCESS] and theirs.read() == ours.read()


@pytest.mark.parametrize("mode", MODES)
def test_atomics_see_writes_through_another_mapping_of_their_page(simulate, mode):
    near, far = connected(simulate(VERBS), mode=mode)
    first = paged(far, 4096)
    second = far.device.register(4096, Rights.ALL, at=[first.pages[1]], address=0x5000)
    results, wanted = near.device.register(64), []
    for index, back in enumerate((0, 8, 100, 256, 0, 3)):
        # These WRITEs begin in the page before, so the word lies in their second piece.
        data = near.region[50 * index : 50 * index + back + 8]
        near.qp.write(data, first.address + 256 - back, first.key)
        near.qp.fetch_add(results[8 * index : 8 * index + 8], second.address, second.key, 1)
        wanted.append(data.read()[-8:])
    assert near.statuses(12) == [Status.SUCCESS] * 12 and results.read(0, 48) == b"".join(wanted)


def test_a_parked_beat_of_a_receive_is_checked_again_and_spread_over_its_buffers(simulate):
    for removes in False, True:
        simulation = simulate(VERBS, endpoints=1)
        simulation.set_link(None)
        end = make_end(simulation.devices[0])
        peer, region = Puppet(simulation, end.qp, mode="sack"), end.device.register(100)
        into = [region[at : at + 5] for at in (50, 0, 20, 70)]
        end.qp.receive(into)
        peer.say(Opcode.SEND_ONLY, bytes(range(1, 21)), step=1)
        assert end.count("packets_parked") == 1 and not any(region.read())
        if removes:
            set_region(region, end.device, local_rights=0)
        peer.say(Opcode.WRITE_ONLY)
        assert end.statuses(1) == [Status.LOCAL_PROTECTION if removes else Status.SUCCESS]
        assert joined(into) == (bytes(20) if removes else bytes(range(1, 21)))
