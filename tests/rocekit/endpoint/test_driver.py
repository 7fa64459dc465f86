"""The driver's promises, and its answers to mistakes."""

import dataclasses
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from rocekit.endpoint.simulation import Link
from rocekit.toolflow.toolchain import find_tool
from rocekit_boards.verbs import Address, Device, DeviceError, Operation, QueueFullError, Rights, Status
from rocekit_boards.verbs.memory import Allocator
from rocekit_spec.endpoint import entries
from rocekit_spec.endpoint.c_header import c_header
from rocekit_spec.endpoint.codes import Command
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.registers import OPTIONAL_ARGUMENTS, endpoint_registers
from rocekit_spec.errors import InputError
from rocekit_spec.psn import psn_add
from tests.rocekit.endpoint.ends import connect, connected, make_end

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def test_unsignaled_work_frees_its_entries_and_completes_silently(simulate):
    near, far = connected(simulate())
    for round_ in range(3):
        for index in range(32):
            near.qp.write(
                near.region[:8], far.region.address, far.region.key, id=round_, signaled=index == 31
            )
        with pytest.raises(QueueFullError, match="32 unfinished"):
            near.qp.write(None, 0, 0)
        assert near.cq.wait()[0].id == round_ and not near.cq.poll()


def test_a_small_completion_queue_wraps_and_cannot_overrun(simulate):
    device = simulate(endpoints=1, link=Link()).devices[0]
    cq, region = device.create_cq(4), device.register(64, Rights.WRITE)
    qp = device.create_qp(cq)
    qp.connect(qp.address)
    for index in range(6):
        qp.receive(None, id=index)
        qp.write(region[:8], region.address + 8, region.key, immediate=index)
        with pytest.raises(QueueFullError, match="completion queue"):
            qp.receive(None)
        received = {it.operation: it for it in cq.wait(2)}[Operation.RECEIVE_WRITE]
        assert (received.id, received.immediate, received.length) == (index, index, 8)
    with pytest.raises(InputError, match="no room"):
        device.create_qp(cq)


def test_receives_may_come_before_the_connection_and_a_wait_that_gives_up_loses_nothing(simulate):
    near, far = (make_end(device) for device in simulate().devices)
    far.qp.receive(far.region[:16])
    connect(near, far)
    near.qp.send(near.region[:16])
    with pytest.raises(DeviceError, match="2 completions"):
        far.cq.wait(2, patience=20)
    assert far.statuses(1) == [Status.SUCCESS] and far.count("not_ready") == 0
    far.device.registers.command(Command.QUERY, far.qp.connection)
    assert [far.count(name) for name in ("state", "expected_psn", "oldest_psn")] == [
        1,
        psn_add(near.qp.psn, 1),
        far.qp.psn,
    ]


def test_a_second_driver_closes_what_the_first_left_open(simulate):
    simulation = simulate()
    near, far = connected(simulation, timeout=1, retries=0)
    Device(simulation.hosts[1], memory=range(1 << 24, 1 << 25), mac=far.device.mac, ipv4=far.device.ipv4)
    near.qp.write(near.region[:8], far.region.address, far.region.key)
    assert near.statuses(1) == [Status.RETRIES_SPENT] and far.count("unknown_qp") == 1


def test_a_bus_that_reads_four_bytes_at_a_time_tears_no_completion(simulate):
    simulation = simulate()
    near, _ = connected(simulation)
    host = simulation.hosts[0]
    whole = host.read_memory

    def slowly(address, size):
        data = b""
        while len(data) < size:
            data += whole(address + len(data), 4)
            simulation.run(400 if len(data) == 4 else 0)
        return data

    host.read_memory = slowly
    for index in range(12):
        near.qp.write(None, 0, 0, id=index)
    assert [it.id for it in near.cq.wait(12, patience=30)] == list(range(12))


def test_other_traffic_passes_the_side_ports(simulate):
    simulation = simulate()
    arp = b"\xff" * 6 + bytes.fromhex("020000000001 0806") + bytes(range(46))
    simulation.send_side(0, arp)
    simulation.run(400)
    assert simulation.take_side(1) == [arp]


def test_mistakes_are_named_and_change_nothing(simulate):
    simulation = simulate()
    near, far = (make_end(device) for device in simulation.devices)
    device, qp, peer, region = near.device, near.qp, far.qp.address, near.region
    remote = far.region.address, far.region.key

    def refused(text, call, *arguments, **options):
        with pytest.raises(InputError, match=text):
            call(*arguments, **options)

    refused("not connected", qp.send, region[:8])
    refused("mode must be", qp.connect, peer, mode="irn")
    refused("needs mode = 'sack'", qp.connect, peer, congestion="lcc")
    refused("timeout = 32", qp.connect, peer, timeout=32)
    refused("vlan = 4096", qp.connect, peer, vlan=4096)
    refused("not an IPv4 or IPv6", dataclasses.replace, peer, ip="10.0.0")
    refused("not an Ethernet address", dataclasses.replace, peer, mac="02:00")
    refused("mtu = 1500", device.create_qp, near.cq, mtu=1500)
    refused("send_depth = 0", device.create_qp, near.cq, send_depth=0)
    refused("another device", device.create_qp, far.cq)
    refused("are free", device.register, 1 << 30)
    refused("last address", device.register, 64, Rights.READ, address=(1 << 64) - 1)
    connect(near, far)
    refused("connected before", qp.connect, peer)
    refused("outside a region", region.__getitem__, slice(0, region.size + 1))
    refused("inline only on an endpoint with buffers", qp.send, b"hello")
    refused("not bytes", qp.receive, b"hello")
    refused("another device", qp.send, far.region)
    refused("protection domain", qp.send, device.register(8, domain=1))
    refused("8 bytes", qp.fetch_add, region[:4], *remote, 1)
    refused("multiples of 8", qp.fetch_add, region[4:12], *remote, 1)
    refused("immediate", qp.send, None, immediate=1 << 32)
    qp.write(region[:8], *remote)
    refused("still use this region", region.close)
    refused("still uses this completion queue", near.cq.close)
    assert near.statuses(1) == [Status.SUCCESS]
    region.close(), qp.close(), near.cq.close()
    refused("has been closed", qp.receive, None)
    refused("has been closed", region.read)


def test_what_is_closed_can_be_had_again(simulate):
    device = simulate(endpoints=1).devices[0]
    cqs = [device.create_cq() for _ in range(device.parameters.completion_queues)]
    with pytest.raises(InputError, match="larger completion_queues"):
        device.create_cq()
    cqs[3].close()
    assert (device.create_cq().number, device.create_qp(cqs[0]).connection) == (3, 0)


def test_the_allocator_joins_what_comes_back():
    allocator = Allocator(SimpleNamespace(write_memory=lambda *_: None), range(10, 64 * 9))
    starts = [allocator.take(100) for _ in range(4)]
    assert starts == [64, 192, 320, 448]
    for start in starts[2], starts[0], starts[3], starts[1]:
        allocator.give_back(start, 100)
    assert allocator.take(512) == 64


def test_a_bus_with_no_endpoint_is_named():
    class Empty:
        def read_register(self, address):
            return 0xFFFFFFFF

    with pytest.raises(DeviceError, match="no endpoint"):
        Device(Empty(), memory=range(4096), mac="02:00:00:00:00:01", ipv4="10.0.0.1")


def test_a_gid_stands_for_its_ipv4_address(simulate):
    near, far = (make_end(device) for device in simulate().devices)
    near.qp.connect(Address(mac="02-00-00-00-00-02", ip="::ffff:10.0.0.2", qp=far.qp.number, psn=far.qp.psn))
    far.qp.connect(near.qp.address)
    near.qp.write(None, 0, 0)
    assert near.statuses(1) == [Status.SUCCESS]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("send_and_receive", ["b'hello' b'world'"]),
        ("remote_counter", ["-> 100", "-> 105", "-> 7", "REMOTE_ACCESS"]),
        ("lossy_link", ["standard: ", "sack: "]),
    ],
)
def test_the_examples(simulate, capsys, name, expected):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert all(text in printed for text in expected), printed


def opened_with(end, peer, **options):
    """The arguments of the OPEN that connects to that address."""
    with mock.patch.object(end.device.registers, "command", wraps=end.device.registers.command) as command:
        end.qp.connect(peer, **options)
    assert not any(end.count(f"new_{name}") for name in OPTIONAL_ARGUMENTS)
    return command.call_args.kwargs


def test_the_read_depths_are_agreed_each_way(simulate):
    first, second = simulate().devices
    near, far = (
        make_end(first, max_rd_atomic=15, max_dest_rd_atomic=2),
        make_end(second, max_dest_rd_atomic=5),
    )
    agreed = opened_with(near, far.qp.address), opened_with(far, near.qp.address)
    assert [(it["max_rd_atomic"], it["max_dest_rd_atomic"], it["rnr_timer"]) for it in agreed] == [
        (5, 2, 1),
        (2, 5, 1),
    ]
    for wrong in {"max_rd_atomic": 0}, {"max_rd_atomic": 16}, {"max_dest_rd_atomic": 9}:
        with pytest.raises(InputError, match="must be from 1 to"):
            make_end(first, **wrong)
    with pytest.raises(InputError, match="refused OPEN"):
        first.registers.command(Command.OPEN, near.qp.connection, max_dest_rd_atomic=9)


@pytest.mark.parametrize(("given", "argument"), [(None, 12), (3, 3), (0, 32)])
def test_another_stack_gets_one_read_at_a_time_and_the_usual_rnr_timer(simulate, given, argument):
    end = make_end(simulate(endpoints=1).devices[0])
    it = opened_with(end, Address(mac="02:00:00:00:00:63", ip="10.0.0.99", qp=9, psn=0), min_rnr_timer=given)
    assert (it["max_rd_atomic"], it["max_dest_rd_atomic"], it["rnr_timer"]) == (1, 8, argument)


@pytest.mark.skipif(not find_tool("c++"), reason="needs a C++ compiler")
def test_the_c_header_lays_out_what_python_does(tmp_path):
    parameters = EndpointParameters()
    (tmp_path / "rocekit_endpoint.h").write_text(c_header(parameters))
    checks = [f"ROCEKIT_REG_{it.name.upper()} == {it.address}" for it in endpoint_registers(parameters)]
    for name, size in ("send_entry", 64), ("receive_entry", 64), ("completion_entry", 8):
        checks.append(f"sizeof(struct rocekit_{name}) == {size}")
        for field, (low, mask) in getattr(entries, name.upper()).places.items():
            macro, struct = f"ROCEKIT_{name}_{field}".upper(), f"struct rocekit_{name}"
            if mask.bit_length() in (8, 16, 32, 64):
                checks.append(f"8 * offsetof({struct}, {field}) == {low}")
            else:
                checks.append(f"8 * offsetof({struct}, bits) + {macro}_SHIFT == {low}")
                checks.append(f"{macro}_MASK >> {macro}_SHIFT == {mask}")
    checks += [
        "ROCEKIT_DOORBELL(3, 0x10002) == 0x20003",
        "ROCEKIT_COMMAND(ROCEKIT_COMMAND_CLOSE, 5) == 0x2000005",
    ]
    lines = ["#include <stddef.h>", '#include "rocekit_endpoint.h"']
    lines += [f"typedef char check_{index}[{check} ? 1 : -1];" for index, check in enumerate(checks)]
    (tmp_path / "checks.c").write_text("\n".join(lines) + "\n")
    for language, standard in ("c", "c99"), ("c++", "c++11"):
        options = ["-x", language, f"-std={standard}", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
        subprocess.run([find_tool("c++").path, *options, "checks.c"], cwd=tmp_path, check=True)
