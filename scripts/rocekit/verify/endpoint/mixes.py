"""Many connections at once, some of them in trouble. Every healthy one must go on, as the model does."""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rocekit.endpoint.simulation import Host, Link, Simulation
from rocekit.verify.endpoint.mirror import MirroredDevice, MirroredQp
from rocekit_boards.verbs import Device, Operation, Rights, Status
from rocekit_sim.model.endpoint.queue_pair import TAKE_A_RECEIVE
from rocekit_spec.endpoint.entries import COMPLETION_BYTES, ENTRY_BYTES
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import MismatchError
from rocekit_spec.sack.codes import Work

SENDS, WRITES = (Work.SEND, Work.SEND_WITH_IMMEDIATE), (Work.WRITE, Work.WRITE_WITH_IMMEDIATE)
READS, ATOMICS = (Work.READ,), (Work.FETCH_ADD, Work.COMPARE_SWAP)
EVERYTHING = SENDS + WRITES + 2 * READS + ATOMICS
_STEP_CYCLES = 100
_LATEST_RECEIVE = 3000
_PAUSE_AT_FRAMES = 100
_HEADER_BYTES = 110
_DOOMED_RETRIES = 2


@dataclass(frozen=True, kw_only=True)
class Mix:
    """Each direction of a connection takes one of ``diets``, and keeps its queue full for ``cycles``.

    Of the ``connections``, some meet trouble at a random time:

    stuck
        Their receives stop coming.
    dying
        One end closes. The other must give up, if it has work.
    offending
        One end names a key that it was not given.
    reopening
        Both ends are reset under traffic and connect again, time after time.

    With ``pauses``, nothing is dropped: a MAC waits while the other endpoint is behind, as under PFC.
    A mix that ``overruns`` the receive path without them loses frames there, as it would on a lossy link.
    """

    connections: int
    cycles: int
    diets: tuple[tuple[Work, ...], ...] = (EVERYTHING, EVERYTHING, READS, ATOMICS, WRITES[:1], SENDS)
    modes: tuple[str, ...] = ("standard", "sack")
    congestion: tuple[str, ...] = ("none",)
    longest: int = 4096
    mtu: int = 1024
    depths: tuple[int, ...] = (1, 4, 16)
    read_depths: tuple[int, ...] = ()
    stuck: int = 0
    dying: int = 0
    offending: int = 0
    reopening: int = 0
    pauses: bool = False
    overruns: bool = False
    link: Link = Link()  # noqa: RUF009 - It is frozen.
    memory_latency: int = 100
    memory_stalls: float = 0
    parameters: EndpointParameters = EndpointParameters()  # noqa: RUF009
    clock_mhz: float = 156.25


class Bound:
    """How long a healthy connection's oldest work may take, in cycles.

    In a round, every connection sends one full request and one full response, and one of them goes there
    and back. A message may take two rounds for each of its packets, two more, and some timeouts.
    """

    def __init__(self, mix: Mix) -> None:
        bits = 8 * (mix.mtu + _HEADER_BYTES)
        packet = bits * mix.clock_mhz / mix.parameters.link_mbps / (1 - mix.memory_stalls)
        there_and_back = 6 * mix.memory_latency + 2 * mix.link.delay_ns * mix.clock_mhz / 1000
        self._mtu, self._round = mix.mtu, 2 * mix.connections * packet + there_and_back
        unit = 4.096 * mix.clock_mhz
        self.timeout_code = max(4, math.ceil(math.log2(2 * self._round / unit)))
        self.timeout: float = unit * 2**self.timeout_code
        self._timeouts = 4 if mix.link.loss or mix.link.corruption or mix.overruns else 1

    def __call__(self, length: int) -> int:
        packets = max(1, -(-length // self._mtu))
        return round(2 * (packets + 1) * self._round + self._timeouts * self.timeout)


class _Side(MirroredDevice):
    """Each connection has a part of ``arena``, and may write it only while it is open."""

    def __init__(self, host: Host, device: Device, mix: Mix, dice: random.Random) -> None:
        self.window_bytes, self.part_bytes = 4 * mix.longest, (4 + max(mix.depths)) * mix.longest
        size = mix.connections * self.part_bytes
        self.host, self.cq = host, device.create_cq(mix.connections * (4 * max(mix.depths) + 2))
        super().__init__(device, size + 2 * mix.longest + (4 << 20), self.cq.base)
        self.sources = self.register(2 * mix.longest, fill=dice.randbytes(2 * mix.longest))
        noise = dice.randbytes(65521) * (size // 65521 + 1)
        self.arena = self.register(size, Rights.ALL, noise[:size], address=dice.getrandbits(60) * 8)
        host.allow(self.cq.base, self.cq.size * COMPLETION_BYTES)


class _End:
    """One end of a connection. The peer's work lands in ``window``, and our results after it."""

    peer: "_End"
    mirror: MirroredQp

    def __init__(self, side: _Side, index: int, mix: Mix, dice: random.Random, depth: int) -> None:
        self.side, self.index, self.mix, self.dice = side, index, mix, dice
        self.part = side.arena[index * side.part_bytes : (index + 1) * side.part_bytes]
        self.window = side.arena[self.part.offset : self.part.offset + side.window_bytes]
        names = ("max_rd_atomic", "max_dest_rd_atomic") if mix.read_depths else ()
        options: dict[str, Any] = {name: dice.choice(mix.read_depths) for name in names}
        self.qp = side.device.create_qp(
            side.cq, send_depth=depth, receive_depth=2 * max(mix.depths), mtu=mix.mtu, **options
        )
        self.diet, self.longest = dice.choice(mix.diets), dice.choice([64, mix.longest, mix.longest])
        self.reuse = dice.choice([0, 0, 0.3])
        """The share of results that go to one buffer."""
        self.posted = self.since = 0
        self.receives_from: float = 0
        self.posting = True

    @property
    def has_room(self) -> bool:
        """Work keeps its place until it has been checked."""
        return len(self.mirror.model.sent) < self.qp.send_queue.size

    def allow(self, allowed: bool) -> None:
        queue = self.qp.receive_queue
        self.side.host.allow(self.part.bus_address, len(self.part), allowed)
        self.side.host.allow(queue.base, queue.size * ENTRY_BYTES, allowed)

    def post(self, spoilt_key: int = 0) -> None:
        dice, side, peer, mix = self.dice, self.side, self.peer, self.mix
        work = Work.WRITE if spoilt_key else dice.choice(self.diet)
        length = dice.choice([self.longest, dice.randrange(self.longest), min(self.longest, mix.mtu)])
        length = 8 if work in ATOMICS or spoilt_key else length
        offset = peer.window.offset + dice.randrange(dice.choice([64, *[len(peer.window) - length] * 3]))
        offset -= offset % 8 * (work in ATOMICS)
        target, fields = peer.side.arena[offset : offset + length], dict[str, Any](fence=dice.random() < 0.02)
        if work >= Work.READ:
            place = 0 if dice.random() < self.reuse else self.posted % self.qp.send_queue.size
            start = self.window.offset + len(self.window) + place * mix.longest
            buffer = side.arena[start : start + length]
            old = int.from_bytes(peer.side.memory.read(target.bus_address, 8), "little")
            fields |= {"swap_add": dice.getrandbits(64), "compare": old ^ dice.getrandbits(1)}
        else:
            start = dice.randrange(mix.longest)
            buffer = side.sources[start : start + length]
            fields |= {"immediate": dice.getrandbits(32), "solicited": dice.random() < 0.5}
            fields["relaxed"] = dice.random() < 0.3
        if work in TAKE_A_RECEIVE:
            peer.mirror.receive(target if work in SENDS else None)
        self.mirror.post(work, buffer, target.address, peer.side.arena.key ^ spoilt_key, **fields)
        self.posted += 1


class _Connection:
    """``trouble`` strikes at the cycle ``strikes``. From then on it is ``sick``, unless it reopens."""

    def __init__(
        self, sides: list[_Side], index: int, mix: Mix, dice: random.Random, trouble: str | None, bound: Bound
    ) -> None:
        self.mix, self.dice, self.trouble, self.bound = mix, dice, trouble, bound
        self.ends = [_End(side, index, mix, dice, dice.choice(mix.depths)) for side in sides]
        dice.shuffle(self.ends)
        self.sick, self.strikes = False, math.inf
        # An end that only receives never learns that its peer has gone.
        self.ends[1].posting = trouble != "dying" or dice.random() < 0.5
        self.connect()

    def __str__(self) -> str:
        return f"connection {self.ends[0].index} ({self.options}, {self.trouble or 'healthy'})"

    def connect(self) -> None:
        dice, mode = self.dice, self.dice.choice(self.mix.modes)
        control = dice.choice([name for name in self.mix.congestion if name != "lcc" or mode == "sack"])
        self.options: dict[str, Any] = {
            "mode": mode,
            "congestion": control,
            "timeout": self.bound.timeout_code,
        }
        if self.trouble in ("dying", "offending"):
            self.options["retries"] = _DOOMED_RETRIES
        for end, peer in self.ends, self.ends[::-1]:
            end.peer, end.mirror = peer, MirroredQp(end.side, end.qp)
            end.qp.psn = dice.choice([end.qp.psn, 0xFFFFFF - dice.randrange(100)])
            end.side.adopt(end.part)
            end.allow(True)
        self.ends[0].mirror.pair(self.ends[1].mirror)
        for end in self.ends:
            end.qp.connect(end.peer.qp.address, **self.options)


def progress(simulate: Callable[..., Simulation], mix: Mix, seed: int = 1) -> Counter[str]:
    """Returns both endpoints' counters, and the longest wait as ``percent_of_bound``.

    ``messages`` counts the work requests that succeeded, and each kind of operation has its own count too.
    """
    simulation = simulate(
        mix.parameters,
        link=mix.link,
        clock_mhz=mix.clock_mhz,
        memory_latency=mix.memory_latency,
        memory_stalls=mix.memory_stalls,
        seed=seed,
    )
    return _Run(simulation, mix, random.Random(seed)).finish()


class _Run:
    def __init__(self, simulation: Simulation, mix: Mix, dice: random.Random) -> None:
        self.simulation, self.mix, self.dice, self.bound = simulation, mix, dice, Bound(mix)
        self.sides = [
            _Side(host, device, mix, dice)
            for host, device in zip(simulation.hosts, simulation.devices, strict=True)
        ]
        troubles: list[str | None] = [
            name for name in ("stuck", "dying", "offending", "reopening") for _ in range(getattr(mix, name))
        ]
        troubles += [None] * (mix.connections - len(troubles))
        self.connections = [
            _Connection(self.sides, index, mix, dice, trouble, self.bound)
            for index, trouble in enumerate(troubles)
        ]
        self.owners = {end.qp: (each, end) for each in self.connections for end in each.ends}
        self.counts = Counter[str]()
        self.stop = simulation.cycle + mix.cycles
        for each in self.connections:
            if each.trouble:
                each.strikes = simulation.cycle + dice.randrange(mix.cycles // 2)
        for side in self.sides:
            side.device.registers.patience = self.bound(0) // 160
            side.device.registers["lossy"] = not mix.pauses
        simulation.on_wait = self._pause

    def finish(self) -> Counter[str]:
        due = self.connections
        while due:
            # A CLOSE takes time, in which nobody is fed or polled. So only one at a time.
            first = min(due, key=lambda connection: connection.strikes)
            if first.strikes <= self.simulation.cycle:
                self._strike(first)
            for connection in due:
                self._feed(connection)
            for _ in range(1 + self.mix.connections // 64):
                self.simulation.run(_STEP_CYCLES)
                self._pause()
            self._poll()
            due = [connection for connection in self.connections if self._is_busy(connection)]
        for connection in self.connections:
            for end in connection.ends:
                if not connection.sick and not end.side.agrees(end.window):
                    raise MismatchError(f"{connection} has left wrong bytes")
        for connection in [each for each in self.connections if each.sick]:
            for end in connection.ends:
                self._reset(end)
        self.simulation.run(2000)
        self._poll()
        self.simulation.check()
        return sum((Counter(side.device.counters()) for side in self.sides), self.counts)

    def _pause(self) -> None:
        if self.mix.pauses:
            for index, side in enumerate(reversed(self.sides)):
                self.simulation.pause(index, side.host.arriving > _PAUSE_AT_FRAMES)

    def _feed(self, connection: _Connection) -> None:
        now, dice = self.simulation.cycle, self.dice
        for end in connection.ends:
            if not end.qp.send_queue.pending:
                end.since = now
            while end.posting and now < self.stop and end.qp.connected and end.has_room:
                end.post()
        for end in connection.ends:
            if end.mirror.withheld and now < end.receives_from < math.inf:
                end.peer.since = now
            while end.mirror.withheld and now >= end.receives_from and end.qp.receive_queue.room:
                end.mirror.release()
                if dice.random() < 0.01:
                    end.receives_from = now + dice.randrange(_LATEST_RECEIVE)

    def _strike(self, connection: _Connection) -> None:
        first, second = connection.ends
        if connection.trouble == "offending" and not first.has_room:
            first.posting, connection.strikes = False, self.simulation.cycle + _STEP_CYCLES
            return
        connection.sick, connection.strikes = True, math.inf
        if connection.trouble != "reopening":
            self.stop = max(self.stop, self.simulation.cycle + self.mix.cycles // 2)
        if connection.trouble == "stuck":
            first.diet, first.posting = SENDS, True
            second.receives_from = math.inf
        elif connection.trouble == "offending":
            first.post(spoilt_key=1)
            first.posting = second.posting = False
        else:
            self._reset(first)
            first.receives_from, second.since = math.inf, self.simulation.cycle
        if connection.trouble == "reopening":
            self._reset(second)
            self._poll()
            connection.connect()
            connection.sick, first.receives_from = False, 0
            again = self.simulation.cycle + self.dice.randrange(self.mix.cycles // 2)
            connection.strikes = again if again < self.stop else math.inf

    def _reset(self, end: _End) -> None:
        """The driver's patience is the bound, so this raises if CLOSE takes longer."""
        end.qp.reset()
        end.allow(False)
        self.counts["closes"] += 1

    def _poll(self) -> None:
        for completion in self.sides[0].cq.poll() + self.sides[1].cq.poll():
            connection, end = self.owners[completion.qp]
            if not completion.ok and connection.sick and connection.trouble != "stuck":
                continue
            if completion.status is Status.FLUSHED and connection.sick and not end.qp.connected:
                continue
            if not completion.ok:
                raise MismatchError(f"{connection}: {completion}; the other end is {end.peer.qp.status.name}")
            completion.id.check(completion)
            self.counts[completion.operation.name.lower()] += 1
            if completion.operation not in (Operation.RECEIVE, Operation.RECEIVE_WRITE):
                self.counts["messages"] += 1
                end.since = self.simulation.cycle

    def _is_busy(self, connection: _Connection) -> bool:
        """Whether it has work that must end. Raises if that has taken too long."""
        now = self.simulation.cycle
        busy = now < self.stop or connection.strikes < math.inf
        for end in connection.ends:
            if connection.trouble == "stuck" and end.peer.receives_from == math.inf:
                continue
            sends, receives = end.qp.send_queue.pending, end.qp.receive_queue.pending
            if sends:
                # An end whose peer has gone has a timeout for each retry, and as long again for the probes.
                dying = connection.sick and connection.trouble != "stuck"
                allowed = self.bound(sends[0].buffers.size) + round(
                    dying * 2 * (_DOOMED_RETRIES + 1) * self.bound.timeout
                )
            elif receives and not connection.sick and not end.peer.qp.send_queue.pending:
                allowed = self.bound(0)
            else:
                continue
            waited, busy = now - (end.since if sends else end.peer.since), True
            if waited > allowed:
                what = f"{sends[0].operation.name} of {sends[0].buffers.size:,} bytes" if sends else "receive"
                raise MismatchError(f"{connection}: a {what} has waited {waited:,} cycles, at cycle {now:,}")
            if not connection.sick:
                self.counts["percent_of_bound"] = max(
                    self.counts["percent_of_bound"], 100 * waited // allowed
                )
        return busy
