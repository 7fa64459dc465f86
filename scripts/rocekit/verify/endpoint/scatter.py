"""Random work on lists of buffers in scattered pages, judged by plain bytes and not by the model."""

import random
from collections import Counter, deque
from collections.abc import Sequence
from typing import cast

from rocekit.endpoint.simulation import Host, Simulation
from rocekit_boards.verbs import Completion, Device, Operation, QueuePair, Region, Rights, Span
from rocekit_spec.endpoint.entries import COMPLETION_BYTES, ENTRY_BYTES, INLINE_BYTES
from rocekit_spec.wire import MTUS

_DEPTH = 8
_POOL_BYTES = 40_000


def joined(spans: bytes | Sequence[Span]) -> bytes:
    return spans if isinstance(spans, bytes) else b"".join(span.read() for span in spans)


def allow(spans: Sequence[Span], allowed: bool = True) -> None:
    for span in spans:
        for extent in span.extents:
            cast(Host, span.region.bus).allow(extent.start, len(extent), allowed)


class Side:
    """Each target is used once, and may be written only from its posting to its completion."""

    def __init__(self, host: Host, device: Device, dice: random.Random, arena_bytes: int) -> None:
        self.host, self.device, self.dice = host, device, dice
        self.most = max(device.parameters.buffers, 1)
        kinds = [bool(device.parameters.translations), False]
        self.pools = [self._register(_POOL_BYTES, Rights.READ, paged) for paged in kinds]
        for pool in self.pools:
            pool.write(dice.randbytes(_POOL_BYTES))
        self.arenas = {self._register(arena_bytes, Rights.ALL, paged): 0 for paged in kinds}
        self.cq = device.create_cq(1024)
        host.allow(self.cq.base, self.cq.size * COMPLETION_BYTES)

    def _register(self, size: int, rights: Rights, paged: bool) -> Region:
        return self.device.register(size, rights, address=self.dice.getrandbits(60) * 8, paged=paged)

    def create_qp(self, mtu: int) -> QueuePair:
        qp = self.device.create_qp(self.cq, send_depth=_DEPTH, receive_depth=2 * _DEPTH, mtu=mtu)
        for index in range(qp.receive_queue.size):
            self.host.allow(qp.receive_queue.base + index * ENTRY_BYTES + 16, 16)
        return qp

    def cut(self, length: int) -> list[int]:
        """Into parts of any size, also of no bytes, and often tiny ones at either end."""
        dice = self.dice
        near_ends = [min(dice.randrange(40), length), max(length - dice.randrange(40), 0)]
        count = dice.choice([1, self.most, dice.randint(1, self.most)])
        cuts = sorted(dice.choice([dice.randint(0, length), *near_ends]) for _ in range(count - 1))
        return [stop - start for start, stop in zip([0, *cuts], [*cuts, length], strict=True)]

    def _near_a_boundary(self, region: Region, start: int, length: int) -> int:
        """Half of all buffers cross into another page."""
        ahead = -(region.address + start + self.dice.randint(0, length)) % 4096
        return start + self.dice.choice([ahead, self.dice.randrange(64)])

    def source(self, length: int) -> Span:
        pool = self.dice.choice(self.pools)
        start = self._near_a_boundary(pool, self.dice.randrange(_POOL_BYTES - length - 4096), length)
        return pool[start : start + length]

    def target(self, length: int, *, aligned: bool = False) -> Span:
        arena = self.dice.choice([*self.arenas])
        start = self._near_a_boundary(arena, self.arenas[arena], length)
        start += -start % 8 * aligned
        self.arenas[arena] = start + length
        allow([span := arena[start : start + length]])
        return span


class Flow:
    """One direction of a connection."""

    def __init__(self, near: Side, far: Side, qp: QueuePair, peer: QueuePair) -> None:
        self.near, self.far, self.qp, self.peer = near, far, qp, peer
        self.word, self.total = far.target(8, aligned=True), 0
        self.sends, self.receives = (deque[tuple[list[Span], bytes]]() for _ in range(2))

    def post(self, dice: random.Random) -> None:
        near, far, qp = self.near, self.far, self.qp
        edges = [0, 1, qp.mtu - 1, qp.mtu, qp.mtu + 1, 4096]
        length = dice.choice(
            [dice.choice(edges), dice.randrange(70), dice.randrange(1500), dice.randrange(9000)]
        )
        kind = dice.choices(["send", "write", "read", "add"], [4, 4, 4, 1])[0]
        source: bytes | list[Span]
        if length <= INLINE_BYTES and dice.random() < 0.5 and near.device.parameters.buffers:
            source = dice.randbytes(length)
        else:
            source = [near.source(part) for part in near.cut(length)]
        data = joined(source)
        if kind == "send":
            into = [far.target(part) for part in far.cut(length + dice.choice([0, 0, 9, 300]))]
            self.peer.receive(into, id=self)
            qp.send(source, id=self)
            self.receives.append((into, data))
            self.sends.append(([], b""))
        elif kind == "write":
            target = far.target(length)
            qp.write(source, target.address, target.region.key, id=self)
            self.sends.append(([target], data))
        elif kind == "read":
            remote, into = far.source(length), [near.target(part) for part in near.cut(length)]
            qp.read(into, remote.address, remote.region.key, id=self)
            self.sends.append((into, remote.read()))
        else:
            target, add = near.target(8, aligned=True), dice.getrandbits(48)
            qp.fetch_add(target, self.word.address, self.word.region.key, add, id=self)
            self.sends.append(([target], self.total.to_bytes(8, "little")))
            self.total += add

    def complete(self, completion: Completion) -> None:
        assert completion.ok, f"{completion}; the ends are {self.qp.status.name} and {self.peer.status.name}"
        receives = completion.operation is Operation.RECEIVE
        into, data = (self.receives if receives else self.sends).popleft()
        assert not receives or completion.length == len(data)
        assert joined(into) == data.ljust(sum(map(len, into)), b"\0"), f"{completion}: {[*map(len, into)]}"
        allow(into, False)


def scatter(simulation: Simulation, messages: int, *, connections: int = 6, seed: int = 1) -> Counter[str]:
    """Returns the sum of both endpoints' counters."""
    dice = random.Random(seed)
    sides = [
        Side(host, device, dice, min(4000 * messages + (1 << 16), 6 << 20))
        for host, device in zip(simulation.hosts, simulation.devices, strict=True)
    ]
    flows: list[Flow] = []
    for index in range(connections):
        qps = [side.create_qp(MTUS[-2 * (index // 2) % len(MTUS) - 1]) for side in sides]
        for qp, peer in qps, qps[::-1]:
            qp.connect(peer.address, mode=("sack", "standard")[index % 2], timeout=5)
        flows += [Flow(sides[at], sides[1 - at], qps[at], qps[1 - at]) for at in (0, 1)]
    idle = 0
    while messages or any(flow.sends or flow.receives for flow in flows):
        for flow in dice.sample(flows, 2):
            for _ in range(
                min(messages, flow.qp.send_queue.room, flow.peer.receive_queue.room, dice.randrange(6))
            ):
                flow.post(dice)
                messages -= 1
        simulation.run(dice.randrange(20, 200))
        completions = [completion for side in sides for completion in side.cq.poll()]
        for completion in completions:
            completion.id.complete(completion)
        idle = 0 if completions else idle + 1
        assert idle < 2000, "nothing completes any more"
    simulation.run(5000)
    simulation.check()
    return sum((Counter(device.counters()) for device in simulation.devices), Counter())
