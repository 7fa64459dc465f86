"""What a looped endpoint does about marks, late packets and a silent peer, judged from its wire."""

import random
from collections import Counter
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from rocekit.endpoint.simulation import Link
from rocekit.harness.beats import Frame
from rocekit.harness.scoreboard import Word
from rocekit.verify.congestion.reaction import Reaction
from rocekit.verify.endpoint.looped import HURRIED_TICK, Looped
from rocekit_boards.verbs import CompletionQueue, QueuePair, Region, Rights, Status
from rocekit_sim.model.congestion.paths import Explorer
from rocekit_sim.model.wire.framer import build_frame
from rocekit_spec.congestion.codes import RATE_FRACTION, SCAN_CYCLES, STAMP_BITS
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.congestion.paths import MARKED_SHIFT
from rocekit_spec.congestion.streams import FEEDBACK
from rocekit_spec.headers import FEEDBACK_OPCODE, Syndrome
from rocekit_spec.wire import ECT_0, Opcode

_MTU, _HALF = 256, 4096
_MARKED = 3
_STAMP_SLACK = 100
"""Ticks by which the wait for memory may move a packet."""


class _Pair(NamedTuple):
    looped: Looped
    cq: CompletionQueue
    near: QueuePair
    far: QueuePair
    region: Region

    def write(self, size: int = _HALF) -> None:
        self.near.write(self.region[:size], self.region.address + _HALF, self.region.key)

    def towards(self, qp: QueuePair, opcode: int | None = None) -> list[Word]:
        packets = self.looped.loop.packets
        return [it for it in packets if it["qp"] == qp.number and opcode in (None, it["opcode"])]

    def close(self) -> None:
        """The next pair may get the same numbers."""
        self.looped.run(500)
        for each in self.near, self.far, self.region, self.cq:
            each.close()
        self.looped.loop.packets.clear()


def _connect(looped: Looped, **options: Any) -> _Pair:
    device = looped.device
    cq, region = looped.create_cq(32), device.register(2 * _HALF, Rights.ALL)
    looped.allow(region.bus_address + _HALF, _HALF)
    near, far = (device.create_qp(cq, send_depth=16, receive_depth=2, mtu=_MTU) for _ in range(2))
    for qp, peer in (near, far), (far, near):
        qp.connect(peer.address, **options)
    return _Pair(looped, cq, near, far, region)


def _set(looped: Looped, prefix: str, settings: dict[str, int]) -> None:
    for name, value in settings.items():
        looped.device.registers[prefix + name] = value


def _on_data(changes: Word, header: Word) -> Word:
    return changes if header["length"] else {}


def cnps_set_the_rate(looped: Looped) -> None:
    reaction, loop = Reaction(), looped.loop
    _set(looped, "rate_", reaction.settings)
    pair = _connect(looped, mode=random.choice(["standard", "sack"]), congestion="dcqcn")
    for _ in range(reaction.most_bytes // _HALF + 1):
        pair.write()
    looped.device.registers.wait_until(lambda: len(pair.towards(pair.far)) > 12, "the first packets")
    cnps, header = [], pair.towards(pair.near)[0] | {"opcode": Opcode.CNP}
    for wait in reaction.waits:
        loop.inject(Frame(build_frame(loop.local, header, b"")))
        cnps.append(looped.ports.ticks)
        looped.run(wait * HURRIED_TICK)
    scan = SCAN_CYCLES * looped.device.parameters.connections // HURRIED_TICK
    reaction.check(cnps, [(it["tick"], it["wire_bytes"]) for it in pair.towards(pair.far)], scan)
    counts = [looped.device.registers[it] for it in ("cnps_received", "rate_cnps", "rate_cuts")]
    assert counts == [len(cnps)] * 3


def marks_draw_cnps(looped: Looped) -> None:
    """One for a mark, and no second until the interval is over."""
    loop, registers = looped.loop, looped.device.registers
    marking = {"traffic_class": random.getrandbits(8), "priority": random.getrandbits(3)}
    _set(looped, "cnp_", marking)
    vlan, interval = random.getrandbits(12), random.randint(1500, 2000)
    registers["rate_cnp_interval"] = interval
    pair = _connect(looped, congestion="dcqcn", vlan=vlan)
    for marked, wanted, wait in (0, 0, 0), (1, 1, 0), (1, 1, 2 * interval), (1, 2, 0):
        loop.alter = partial(_on_data, {"traffic_class": ECT_0 | _MARKED * marked})
        pair.write(8)
        assert pair.cq.wait()[0].ok
        looped.run(100)
        cnps = [(it["traffic_class"], it["vlan"]) for it in pair.towards(pair.near, Opcode.CNP)]
        assert cnps == [(marking["traffic_class"], marking["priority"] << 13 | vlan)] * wanted
        looped.run(wait * HURRIED_TICK + 1)
    assert [registers[it] for it in ("rate_marks", "rate_notifications", "cnps_sent")] == [3, 2, 2]


def lcc_measures_and_obeys(looped: Looped) -> None:
    """The feedback must give the rate on the wire. Then it is forged, to give a crowded link's share."""
    loop, one = looped.loop, 1 << RATE_FRACTION
    # The core's own defaults follow its link and tick, and would change how soon the rate has risen.
    usual = LccSettings().registers(NicParameters(link_mbps=40_000, tick_ns=64))
    chosen = {"link_rate": 8 * one, "span": 400, "full_bytes": 8000, "flight_time": 2000}
    _set(looped, "rate_", usual | chosen)
    pair = _connect(looped, mode="sack", congestion="lcc")
    for _ in range(messages := 8):
        pair.write()
    for share in 0, random.randint(3 * one, 5 * one):

        def forge(header: Word, share: int = share) -> Word:
            if header["opcode"] != FEEDBACK_OPCODE or not share:
                return {}
            body = FEEDBACK.unpack(header["feedback"]) | {"rate": share, "crowded": 1}
            return {"feedback": FEEDBACK.pack(**body)}

        loop.alter = forge
        looped.run(1200 * HURRIED_TICK)
        start = looped.ports.ticks
        looped.run(1200 * HURRIED_TICK)
        first, *later = (it for it in pair.towards(pair.far) if it["tick"] > start)
        rate = one * sum(it["wire_bytes"] for it in later) / (later[-1]["tick"] - first["tick"])
        told = [it["feedback"] for it in pair.towards(pair.near, FEEDBACK_OPCODE)]
        assert abs(FEEDBACK.get(told[-1], "rate") / rate - 1) < 0.08
        assert abs(rate / (share or 8 * one) - 1) < 0.05
    assert all(pair.cq.wait()[0].ok for _ in range(messages))
    looped.run(500)
    stamped = [it for it in pair.towards(pair.far) if it["length"]]
    ages = [it["tick"] - it["stamp"] - stamped[0]["tick"] + stamped[0]["stamp"] for it in stamped]
    assert all(it["has_stamp"] for it in stamped)
    assert all((age + _STAMP_SLACK) % (1 << STAMP_BITS) <= 2 * _STAMP_SLACK for age in ages)
    sent = len(pair.towards(pair.near, FEEDBACK_OPCODE))
    counts = [looped.device.registers[f"rate_feedback_{it}"] for it in ("sent", "heard", "ignored")]
    assert counts == [sent, sent, 0]


def good_paths_are_used_again(looped: Looped) -> None:
    """An ACK echoes a request's path, unless that came late. A request takes an echo, or else explores."""
    loop, registers = looped.loop, looped.device.registers
    registers["lateness"] = lateness = random.randint(8, 4000)
    draw, echoed, counts = Explorer({"lateness": 0}).draw, list[int](), Counter[str]()
    pair, newest = _connect(looped, mode="sack", routing="sender"), 0
    edges = [(marked, is_late) for marked in (0, 1) for is_late in (0, 1)]
    for edge in [None, *random.sample([None, *edges] * 3, 15)]:
        marked, is_late = edge or (0, 0)
        stamp = (newest - (lateness >> MARKED_SHIFT * marked) - is_late) % (1 << STAMP_BITS)
        forged = {"stamp": stamp, "traffic_class": ECT_0 | _MARKED * marked} if edge else {}
        loop.alter, first = partial(_on_data, forged), len(loop.packets)
        pair.write(_MTU * (1 if edge else random.randint(1, 3)))
        assert pair.cq.wait()[0].ok
        looped.run(400)
        asked, waiting = list[tuple[int, bool]](), len(echoed)
        for packet in loop.packets[first:]:
            value = packet["source_port"] & 0xFF
            if packet["qp"] == pair.far.number:
                # An echo of this message's own may still be on its way in.
                explores = waiting <= 0 and echoed[:1] != [value]
                assert value == (draw() if explores else echoed.pop(0))
                counts["paths_explored"] += explores
                asked.append((value, bool(is_late and packet["length"])))
                newest = packet["stamp"] if packet["length"] and not edge else newest
                waiting -= 1
            elif packet["opcode"] == Opcode.ACKNOWLEDGE:
                path, is_refused = asked.pop(0)
                assert packet["becn"] == is_refused and (is_refused or value == path)
                echoed += [value] * (not is_refused)
        assert not asked
        counts["paths_marked" if marked else "paths_late"] += is_late
    assert {it: registers[it] for it in counts} == counts


def it_gives_up_after_its_retries(looped: Looped) -> None:
    """Against a peer that is not ready, and one that is silent."""
    for silent, retries in [(it, retries) for it in (0, 1) for retries in random.sample(range(7), 2)]:
        limit = {"retries": retries, "timeout": 3} if silent else {"rnr_retries": retries, "min_rnr_timer": 1}
        pair = _connect(looped, **limit)
        looped.loop.link = Link(loss=silent)
        pair.near.send(pair.region[:8])
        least = (4096 << 3 if silent else 10_000) // looped.device.parameters.tick_ns
        looped.run(retries * least * HURRIED_TICK + 1)
        assert pair.cq.wait()[0].status is (Status.RETRIES_SPENT if silent else Status.RNR_RETRIES_SPENT)
        tries, answers = pair.towards(pair.far), pair.towards(pair.near)
        assert len(tries) == retries + 1
        assert [it["syndrome"] for it in answers] == [Syndrome.RNR | 1] * len(tries) * (not silent)
        gaps = [later["tick"] - it["tick"] for it, later in pairwise(tries)]
        assert all(least - _STAMP_SLACK <= it <= 2 * least + 4 * _STAMP_SLACK for it in gaps)
        pair.close()
