"""Path selection by the sender: on the wire, and over a fabric of hashed paths."""

from dataclasses import replace

import pytest

from rocekit.endpoint.simulation import FabricPath, Link
from rocekit.verify.endpoint.bench import CASES, over_paths
from rocekit_boards.verbs import Status
from rocekit_sim.model.congestion.paths import Explorer
from rocekit_spec.congestion.codes import STAMP_BITS
from rocekit_spec.congestion.paths import PathSettings
from rocekit_spec.endpoint.codes import Command
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError
from rocekit_spec.headers import FEEDBACK_OPCODE, PROBE_OPCODE, SACK_OPCODE, Syndrome
from rocekit_spec.sack.parameters import ControllerSettings
from rocekit_spec.wire import ECT_0, Opcode
from tests.rocekit.endpoint.ends import Puppet, connect, connected, header_of, make_end
from tests.rocekit.endpoint.sizes import NARROW
from tests.rocekit.endpoint.traffic import exchange

SENDER = {"mode": "sack", "routing": "sender"}
WINDOWED = ControllerSettings(repeat_ns=20_000, initial_rtt_ns=18_000, path_window=48)
"""A little over the bandwidth-delay product of the bench's paths."""
MARKED = 3


@pytest.fixture
def alone(simulate):
    """An end that chooses paths, and the puppet that is its peer."""
    simulation = simulate(endpoints=1)
    end = make_end(simulation.devices[0])
    return end, Puppet(simulation, end.qp, **SENDER)


def values(packets):
    return [packet["source_port"] & 0xFF for packet in packets]


def echoes(packets):
    return [(packet["source_port"] & 0xFF, packet["becn"]) for packet in packets]


def test_requests_take_the_echoed_values_and_then_new_ones(alone):
    end, peer = alone
    draw = Explorer({"lateness": 0}).draw
    end.qp.write(end.region[:4096], 0, 0)
    first = peer.listen()
    assert values(first) == [draw() for _ in range(4)]
    assert {it["source_port"] >> 8 for it in first} == {end.count("new_source_port") >> 8}
    assert all(it["ack_request"] and it["traffic_class"] == ECT_0 and not it["becn"] for it in first)
    assert all(0 < it["stamp"] < 1 << STAMP_BITS for it in first)

    for value, opcode, fields in [
        (0x11, Opcode.ACKNOWLEDGE, {}),
        (0x22, Opcode.ACKNOWLEDGE, {"becn": 1}),
        (0x33, SACK_OPCODE, {"base": first[2]["psn"]}),
        (0x44, Opcode.CNP, {}),
        (0x55, Opcode.ACKNOWLEDGE, {"syndrome": Syndrome.NAK_SEQUENCE, "psn": first[0]["psn"]}),
    ]:
        frame = peer.frame(opcode, **{"psn": first[0]["psn"], "source_port": 0xAB00 | value} | fields)
        peer.simulation.inject(0, frame)
    assert not peer.listen(200)
    end.qp.write(end.region[:4096], 0, 0)
    assert values(peer.listen()) == [0x11, 0x33, draw(), draw()]
    (probe,) = peer.listen(6000)
    assert (probe["opcode"], probe["has_stamp"], *values([probe])) == (PROBE_OPCODE, 0, draw())
    assert end.count("paths_explored") == 7


def test_an_ack_echoes_only_what_came_on_time(alone):
    end, peer = alone
    lateness, steps = end.count("lateness"), iter(range(100))

    def arrive(value, behind=0, **fields):
        fields |= {"source_port": 0xAB00 | value, "has_stamp": 1, "stamp": 50_000 - behind}
        answers = peer.say(Opcode.WRITE_ONLY, step=next(steps), **fields)
        return echoes(it for it in answers if it["opcode"] != Opcode.CNP)

    assert lateness == round(PathSettings.lateness / end.device.parameters.tick_ns)
    assert arrive(1) == [(1, 0)] and arrive(2, lateness) == [(2, 0)]
    assert arrive(3, lateness + 1) == [(2, 1)]
    assert arrive(4, lateness // 4 + 1, traffic_class=MARKED) == [(2, 1)]
    assert arrive(5, lateness // 4, traffic_class=MARKED) == [(5, 0)]
    end.device.registers["lateness"] = lateness + 1
    assert arrive(6, lateness + 1) == [(6, 0)]
    assert echoes(peer.say(PROBE_OPCODE, step=5, source_port=7)) == [(7, 0)]
    counts = end.device.counters()
    assert (counts["paths_late"], counts["paths_marked"]) == (1, 1)
    assert not counts["rate_foreign_stamps"] and not counts["rate_feedback_sent"]


def test_other_answers_go_the_way_of_the_newest_request_and_use_up_no_echo(alone):
    end, peer = alone
    place = {"address": end.region.address, "key": end.region.key}
    assert echoes(peer.say(Opcode.READ_REQUEST, dma_length=2048, source_port=1, **place)) == [(1, 0)] * 2
    assert echoes(peer.say(Opcode.FETCH_ADD, step=2, source_port=2, **place)) == [(2, 0)]
    (nak,) = peer.say(Opcode.SEND_ONLY, step=3, source_port=3)
    assert nak["syndrome"] & 0xE0 == Syndrome.RNR and echoes([nak]) == [(3, 0)]
    assert echoes(peer.say(Opcode.WRITE_ONLY, step=3, source_port=4)) == [(3, 0)]

    end.qp.reset()
    peer = Puppet(peer.simulation, end.qp, **SENDER)
    assert echoes(peer.say(Opcode.WRITE_ONLY, source_port=5)) == [(5, 0)]


def test_reads_keep_the_latest_echo_and_their_responses_give_the_way_back(alone):
    end, peer = alone
    end.qp.read(None, 0, 0), end.qp.read(None, 0, 0)
    reads = peer.listen()
    psn = reads[0]["psn"]
    assert [it["source_port"] for it in reads] == [end.count("new_source_port")] * 2
    assert not peer.say(Opcode.READ_RESPONSE_ONLY, psn=psn, msn=1, source_port=1)
    cnps = peer.say(Opcode.READ_RESPONSE_ONLY, psn=psn + 1, msn=2, source_port=1, traffic_class=MARKED)
    assert values(cnps) == [1] and end.statuses(2) == [Status.SUCCESS] * 2
    peer.say(Opcode.ACKNOWLEDGE, psn=psn + 1, msn=2, source_port=2)
    end.qp.read(None, 0, 0), end.qp.fetch_add(end.region[:8], 0, 0, 1)
    assert values(peer.listen()) == [2, 2] and not end.count("paths_explored")


def test_a_burst_loses_no_echo_while_its_acks_wait_for_memory(alone):
    end, peer = alone
    for step in range(16):
        place = {"address": end.region.address + 1024 * step, "key": end.region.key, "dma_length": 1024}
        frame = peer.frame(Opcode.WRITE_ONLY, bytes(1024), step=step, source_port=100 + step, **place)
        peer.simulation.inject(0, frame)
    assert echoes(peer.listen(2000)) == [(100 + step, 0) for step in range(16)]


@pytest.mark.parametrize("far_routing", ["sender", "ecmp"])
@pytest.mark.parametrize("congestion", ["none", "lcc"])
def test_only_lccs_stamps_draw_feedback_and_one_end_alone_may_choose_paths(simulate, congestion, far_routing):
    simulation = simulate()
    near, far = (make_end(device, 1 << 17) for device in simulation.devices)
    near.qp.connect(far.qp.address, congestion=congestion, **SENDER)
    far.qp.connect(near.qp.address, mode="sack", routing=far_routing)
    simulation.capture(1)
    near.qp.write(near.region, far.region.address, far.region.key)
    assert near.statuses(1) == [Status.SUCCESS] and far.region.read() == near.region.read()
    answers = simulation.take_sent(1)
    assert any(header_of(it)["opcode"] == FEEDBACK_OPCODE for it in answers) == (congestion == "lcc")
    assert not far.count("rate_foreign_stamps") and not near.count("rate_feedback_ignored")
    plain = len({it[34:36] for it in answers}) == 1 and not any(header_of(it)["becn"] for it in answers)
    assert plain == (far_routing == "ecmp")


def test_the_pacer_counts_the_stamp(simulate):
    """After a CNP the pacer sets the rate, so the wire carries as many bytes with the stamp as without."""

    def wire_bytes(routing):
        simulation = simulate(endpoints=1)
        end = make_end(simulation.devices[0], 1 << 18, mtu=256)
        peer = Puppet(simulation, end.qp, mode="sack", congestion="dcqcn", routing=routing)
        end.qp.write(end.region, 0, 0)
        peer.say(Opcode.CNP), peer.listen(800)
        before = simulation.hosts[0].wire_bytes
        simulation.run(6000)
        return simulation.hosts[0].wire_bytes - before

    # A stamp is 1.1% of such a packet.
    assert wire_bytes("sender") == pytest.approx(wire_bytes("ecmp"), rel=0.005)


def test_it_is_refused_without_sack_or_where_it_is_left_out(simulate):
    near, far = (make_end(device) for device in simulate().devices)
    with pytest.raises(InputError, match="must be one of ecmp, sender"):
        near.qp.connect(far.qp.address, mode="sack", routing="spray")
    with pytest.raises(InputError, match="needs mode = 'sack'"):
        near.qp.connect(far.qp.address, routing="sender")
    near.qp.connect(far.qp.address, **SENDER)
    with pytest.raises(InputError, match="refused OPEN"):
        near.device.registers.command(Command.OPEN, near.qp.connection, routing=1, sack=0)
    far.device.parameters = replace(far.device.parameters, path_selection=0)
    with pytest.raises(InputError, match="generate it with path_selection = 1"):
        far.qp.connect(near.qp.address, **SENDER)


@pytest.mark.full
def test_an_endpoint_without_it_works_and_refuses_it(simulate):
    near, far = connected(simulate(NARROW), mode="sack")
    near.qp.write(near.region[:8192], far.region.address, far.region.key)
    assert near.statuses(1) == [Status.SUCCESS] and not near.count("size_path_selection")
    with pytest.raises(InputError, match="refused OPEN"):
        near.device.registers.command(Command.OPEN, near.qp.connection, routing=1)


def test_one_connection_fills_four_paths_of_which_one_is_slow(simulate):
    case = CASES["multipath"]
    result = over_paths(EndpointParameters(), case.shares, 48, 1, routing="sender", settings=WINDOWED)
    assert result["of_paths"] >= case.target


@pytest.mark.parametrize("work", ["write", "read"])
def test_a_connection_leaves_a_path_that_drops_everything_both_ways(simulate, work):
    """The path that dies is the busiest. Blind spraying would go on giving it a quarter of the frames."""
    good = FabricPath(mbps=40_000)
    simulation = simulate(link=Link(delay_ns=3000, paths=[good] * 4))
    near, far = (make_end(device, 1 << 21, send_depth=128) for device in simulation.devices)
    connect(near, far, timeout=7, **SENDER)
    source = (far if work == "read" else near).region.read()
    for at in range(0, near.region.size, 1 << 14):
        getattr(near.qp, work)(near.region[at : at + (1 << 14)], far.region.address + at, far.region.key)

    def frames_after(messages, hosts=simulation.hosts):
        assert near.statuses(messages) == [Status.SUCCESS] * messages
        return [sum(host.paths[index]["frames"] for host in hosts) for index in range(4)]

    at_first = frames_after(16, [simulation.hosts[work == "read"]])
    dead = at_first.index(max(at_first))
    simulation.set_link(Link(delay_ns=3000, paths=[replace(good, loss=index == dead) for index in range(4)]))
    before = frames_after(64)
    frames = [now - then for now, then in zip(frames_after(48), before, strict=True)]
    assert simulation.hosts[work == "read"].paths[dead]["drops"] and frames[dead] < sum(frames) / 50
    assert near.region.read() == far.region.read() == source


def test_random_messages_over_rough_paths(simulate):
    paths = [
        FabricPath(mbps=10_000, mark_bytes=2048),
        FabricPath(mbps=20_000, delay_ns=8000),
        FabricPath(mbps=10_000),
    ]
    simulation = simulate(link=Link(loss=0.01, duplication=0.01, paths=paths), memory_stalls=0.1)
    for device in simulation.devices:
        device.registers["lateness"] = 94  # 6 us, which the longest path exceeds.
    routings = [("sender", "sender"), ("sender", "ecmp"), ("sender", "sender")]
    counts = exchange(simulation, 300, connections=6, congestion=("none", "dcqcn", "lcc"), routings=routings)
    assert counts["paths_explored"] and counts["paths_late"] and counts["cnps_sent"]
    assert not counts["rx_malformed"] and not counts["rx_bad_icrc"] and not counts["failures"]


@pytest.mark.parametrize(("version", "vlan"), [(4, None), (6, 7)])
def test_a_path_paces_marks_and_drops(simulate, version, vlan):
    narrow = FabricPath(mbps=10_000, mark_bytes=4096, queue_bytes=16_384)
    simulation = simulate(link=Link(paths=[narrow] * 2))
    near, far = (make_end(device) for device in simulation.devices)
    near.qp.connect(far.qp.address_over(version), congestion="dcqcn", vlan=vlan)
    far.qp.connect(near.qp.address_over(version), vlan=vlan)
    near.qp.write(near.region[:32_768], far.region.address, far.region.key)
    simulation.run(2000)
    (path,) = (it for it in simulation.hosts[0].paths if it["frames"])
    assert path["marks"] and path["drops"] and far.count("cnps_sent") == 1
    assert 8 < far.count("rx_packets") < 14 and not far.count("rx_malformed")
    with pytest.raises(InputError, match="mbps = 0"):
        FabricPath(mbps=0)
