"""Gives the same work to an endpoint and to its model, and holds each completion against the model's."""

from collections import deque
from typing import Any

from rocekit_boards.verbs import Completion, Device, Operation, QueuePair, Region, Rights, Span
from rocekit_sim.model.endpoint import memory, queue_pair
from rocekit_spec.errors import MismatchError
from rocekit_spec.sack.codes import Work

_OPERATIONS = {work: Operation[work.name.partition("_WITH_")[0]] for work in Work}


class MirroredDevice:
    def __init__(self, device: Device, memory_bytes: int, base: int = 0) -> None:
        self.device, self.memory = device, memory.Memory(memory_bytes, base)

    def register(self, size: int, rights: Rights = Rights.NONE, fill: bytes = b"", **options: Any) -> Region:
        region = self.device.register(size, rights, **options)
        if fill:
            region.write(fill)
        self.adopt(region[:])
        if rights:
            entry = memory.Region(region.address, size, region.bus_address, rights, region.domain)
            self.memory.regions[region.key] = entry
        return region

    def adopt(self, span: Span) -> None:
        """The model takes these bytes as they are: flushed work may have left any part of itself."""
        self.memory.write(span.bus_address, span.read())

    def agrees(self, span: Span) -> bool:
        return span.read() == self.memory.read(span.bus_address, len(span))


class MirroredQp:
    """Make one for each end, every time that they connect. It is the ``id`` of all its work.

    The model gets each receive at once. The endpoint gets it from ``release``, so a SEND can meet RNR NAKs.
    """

    def __init__(self, side: MirroredDevice, qp: QueuePair) -> None:
        self.side, self.qp, self.peer = side, qp, self
        self.model = queue_pair.QueuePair(side.memory, qp.rights, qp.domain)
        self.withheld, self._untaken = deque[Span | None](), 0

    def pair(self, peer: "MirroredQp") -> None:
        self.peer, peer.peer = peer, self
        self.model.connect(peer.model)

    def post(
        self, work: Work, span: Span, address: int = 0, key: int = 0, *, relaxed: bool = False, **fields: Any
    ) -> None:
        """``fields`` are those of the model's ``Request``."""
        request = queue_pair.Request(work, span.bus_address, len(span), address, key, **fields)
        self.model.post(request)
        qp, options = self.qp, dict[str, Any](id=self, fence=request.fence)
        if work is Work.READ:
            qp.read(span, address, key, **options)
        elif work is Work.FETCH_ADD:
            qp.fetch_add(span, address, key, request.swap_add, **options)
        elif work is Work.COMPARE_SWAP:
            qp.compare_swap(span, address, key, request.compare, request.swap_add, **options)
        else:
            options["solicited"] = request.solicited
            options["immediate"] = request.immediate if work.name.endswith("IMMEDIATE") else None
            if _OPERATIONS[work] is Operation.SEND:
                qp.send(span, **options)
            else:
                qp.write(span, address, key, **options | ({"relaxed": True} if relaxed else {}))

    def receive(self, span: Span | None) -> None:
        self.model.post_receive(*((0, 0) if span is None else (span.bus_address, len(span))))
        self.withheld.append(span)

    def release(self) -> None:
        self.qp.receive(self.withheld.popleft(), id=self)
        self._untaken += 1

    def check(self, completion: Completion) -> None:
        """It must be the model's next, and its bytes must be in memory."""
        receives = completion.operation in (Operation.RECEIVE, Operation.RECEIVE_WRITE)
        queue = self.model.received if receives else self.model.sent
        if not queue:
            raise MismatchError(f"{completion}, which the model has not completed")
        wanted = queue.popleft()
        if completion.status is not wanted.status:
            raise MismatchError(f"{completion}; the other end is {self.peer.qp.status.name}")
        if not completion.ok:
            return
        assert wanted.opcode is not None and wanted.landing is not None
        operation = _OPERATIONS[wanted.opcode]
        if receives:
            operation = Operation.RECEIVE if operation is Operation.SEND else Operation.RECEIVE_WRITE
        elif wanted.opcode in queue_pair.TAKE_A_RECEIVE:
            if not self.peer._untaken:
                raise MismatchError(f"{completion}, before its receive was posted")
            self.peer._untaken -= 1
        found = completion.operation, completion.length, completion.immediate, completion.solicited
        if found != (expected := (operation, wanted.length, wanted.immediate, wanted.solicited)):
            raise MismatchError(f"a completion has {found}, where the model has {expected}")
        landing = wanted.landing
        side = self.side if landing.memory is self.side.memory else self.peer.side
        data = side.device.bus.read_memory(landing.address, landing.length)
        if not landing.allows(data):
            raise MismatchError(f"{completion}, with wrong bytes at {landing.address:#x}")
