"""Long runs of the driver on one looped endpoint. The regressions of ``endpoint`` and ``nic`` share them."""

import random
from collections import Counter
from dataclasses import replace
from typing import Any

from rocekit.endpoint.simulation import Link
from rocekit.harness.beats import Frame
from rocekit.verify.endpoint import network_scenarios
from rocekit.verify.endpoint.looped import HURRIED_TICK, Looped
from rocekit.verify.endpoint.mixes import EVERYTHING, Mix, progress
from rocekit.verify.endpoint.scatter import scatter
from rocekit.verify.testbench.limits import skip_unless
from rocekit.verify.testbench.registers import any_size
from rocekit_boards.verbs import CompletionQueue, QueuePair, Rights, Status
from rocekit_sim.model.wire.framer import build_frame
from rocekit_spec.endpoint.entries import ENTRY_BYTES
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.wire import MTUS, Opcode

_ROUGH = Link(loss=0.02, duplication=0.02, corruption=0.005, reordering=0.1)


def needs(sizes: EndpointParameters, scenario: str) -> None:
    """Call it before the driver starts."""
    least = {"connections": 4, "regions": 4, "address_bits": 21} if scenario.endswith("mix") else {}
    if scenario == "scattered_work":
        least = {"regions": 8, "address_bits": 21}
    if scenario == "good_paths_are_used_again":
        least = {"path_selection": 1}
    for name, value in least.items():
        skip_unless(getattr(sizes, name) >= value, f"it needs {name} of {value} or more")


def _mix(looped: Looped, **changes: Any) -> None:
    sizes = looped.device.parameters
    clock_mhz = 1000 * HURRIED_TICK / sizes.tick_ns
    # One link carries both directions, and the bench disturbs it.
    slower = replace(sizes, link_mbps=max(round(min(sizes.width, 128) * clock_mhz / 4), 100))
    mix = Mix(
        connections=min(sizes.connections // 2, 4),
        cycles=1_600_000 // max(sizes.width, 128),
        diets=(EVERYTHING,),
        longest=704,
        mtu=256,
        depths=(2, 8),
        overruns=True,
        parameters=slower,
        clock_mhz=clock_mhz,
    )
    progress(looped.simulation, replace(mix, **changes), random.getrandbits(32))


def clean_mix(looped: Looped) -> None:
    _mix(looped, longest=2504, mtu=1024, congestion=("none", "dcqcn", "lcc"), read_depths=(1, 2))


def rough_mix(looped: Looped) -> None:
    _mix(looped, link=_ROUGH, modes=("sack",))


def troubled_mix(looped: Looped) -> None:
    _mix(looped, link=replace(_ROUGH, loss=0.005, reordering=0.01), offending=1, reopening=1)


def stalled_mix(looped: Looped, longest_stall: int) -> None:
    """For a bench that stops the ports itself. Short messages fill a queue of descriptors soonest."""
    _mix(looped, longest=304, cycles=48 * longest_stall, depths=(8,), memory_latency=longest_stall)


def scattered_work(looped: Looped) -> None:
    scatter(looped.simulation(link=Link(reordering=0.02)), 30, connections=2, seed=random.getrandbits(32))


def _pair(looped: Looped, cq: CompletionQueue, **options: Any) -> list[QueuePair]:
    qps = [looped.device.create_qp(cq, send_depth=4, receive_depth=2, **options) for _ in range(2)]
    for queue in (it.receive_queue for it in qps):
        looped.allow(queue.base, queue.size * ENTRY_BYTES)
    return qps


def any_headers(looped: Looped) -> None:
    """Each connection's packets carry its own fields. A packet with one wrong bit in them is a stranger's."""
    device, loop, cq = looped.device, looped.loop, looped.create_cq(16)
    region, strangers = device.register(8400, Rights.ALL, address=random.getrandbits(60) * 8), Counter[str]()
    region.write(random.randbytes(region.size))
    looped.allow(region.bus_address + 4200, 4200)
    for number in range(10):
        mtu, mode, version = MTUS[number % len(MTUS)], ("standard", "sack")[number % 2], random.choice([4, 6])
        options: dict[str, Any] = {"pkey": random.getrandbits(15) | 0x8001, "dscp": random.getrandbits(6)}
        options |= {"vlan": random.choice([None, random.getrandbits(12)]), "priority": random.getrandbits(3)}
        if mode == "sack" and device.parameters.path_selection and number % 4 == 1:
            options["routing"] = "sender"
        (near, far), msn, size = (
            _pair(looped, cq, mtu=mtu),
            random.getrandbits(24),
            mtu + random.randint(1, 99),
        )
        for qp, peer in (near, far), (far, near):
            qp.connect(peer.address_over(version), mode=mode, first_msn=msn, **options)
        first, source, target = len(loop.packets), region[:size], region[4200 : 4200 + size]
        near.write(source, target.address, region.key)
        assert cq.wait()[0].ok and target.read() == source.read()
        tag = 0 if options["vlan"] is None else options["priority"] << 13 | options["vlan"]
        for packet in loop.packets[first:]:
            found = [packet[it] for it in ("pkey", "vlan", "ipv6")] + [packet["traffic_class"] >> 2]
            assert found == [options["pkey"], tag, version == 6, options["dscp"]]
        # A probe or a resend may follow the last answer.
        request, answer = loop.packets[first], [it for it in loop.packets[first:] if "msn" in it][-1]
        assert (request["qp"], request["psn"], request["length"]) == (far.number, near.psn, mtu)
        assert (answer["qp"], answer["msn"]) == (near.number, (msn + 1) % (1 << 24))

        address, request = f"ipv{version}", request | {"opcode": Opcode.WRITE_ONLY}
        for _ in range(4):
            wrong_ip = loop.local | {address: loop.local[address] ^ 1 << random.randrange(32 << version - 4)}
            wrong_qp = far.number ^ 1 << random.randrange(device.parameters.connection_bits, 24)
            for counter, local, change in (
                ("wrong_peer", wrong_ip, {}),
                ("wrong_peer", loop.local, {"has_vlan": 1, "vlan": tag ^ 1 << random.randrange(12)}),
                ("wrong_pkey", loop.local, {"pkey": options["pkey"] ^ 1 << random.randrange(15)}),
                ("unknown_qp", loop.local, {"qp": wrong_qp}),
            ):
                loop.inject(Frame(build_frame(local, request | change, bytes(4))))
                strangers[counter] += 1
        looped.run(400)
        assert {it: device.registers[it] for it in strangers} == strangers
        near.close()
        far.close()
    looped.check()


def violations(looped: Looped) -> None:
    """Work that just fits its region succeeds. One byte, bit or right short, it fails and writes nothing."""
    device, cq, domain = looped.device, looped.create_cq(16), random.getrandbits(16)
    own, denied = device.register(64, domain=domain), 0
    looped.allow(own.bus_address, own.size)
    for kind, right in ("write", Rights.WRITE), ("read", Rights.READ), ("fetch_add", Rights.ATOMIC):
        for fault in "", "key", "before", "past", "far", "right", "own right", "domain":
            size, step = 8 * (any_size(9) + 1), 8 if right is Rights.ATOMIC else 1
            region = device.register(
                size,
                Rights.ALL & ~right if fault == "right" else Rights.ALL,
                domain=domain ^ (fault == "domain") << random.randrange(16),
                address=random.getrandbits(60) * 8 + 8,
            )
            looped.allow(region.bus_address, size, not fault)
            rights = Rights.ALL & ~right if fault == "own right" else Rights.ALL
            near, far = _pair(looped, cq, domain=domain, rights=rights)
            mode = random.choice(["standard", "sack"])
            near.connect(far.address, mode=mode)
            far.connect(near.address, mode=mode)
            address = region.address + {"before": -step, "past": size - 8 + step}.get(fault, size - 8)
            address ^= (fault == "far") << random.randrange(13, 64)
            key = region.key ^ (fault == "key") << random.randrange(32)
            getattr(near, kind)(own[:8], address, key, *[1] * (right is Rights.ATOMIC))
            assert cq.wait()[0].status is (Status.REMOTE_ACCESS if fault else Status.SUCCESS), (kind, fault)
            denied += bool(fault)
            for each in near, far, region:
                each.close()
    assert (device.registers["access_denied"], device.registers["failures"]) == (denied, 2 * denied)
    looped.check()


SCENARIOS = {
    it.__name__: it
    for it in (
        any_headers,
        violations,
        clean_mix,
        rough_mix,
        troubled_mix,
        scattered_work,
        network_scenarios.cnps_set_the_rate,
        network_scenarios.marks_draw_cnps,
        network_scenarios.lcc_measures_and_obeys,
        network_scenarios.good_paths_are_used_again,
        network_scenarios.it_gives_up_after_its_retries,
    )
}
