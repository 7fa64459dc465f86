"""A server for the streamer, made of the controller's golden models. It has no I/O: frames go in and out."""

from collections import Counter
from random import Random

from rocekit_sim.model.sack.outputs import Ack
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.receiver import Receiver
from rocekit_sim.model.sack.sender import Sender
from rocekit_sim.model.streamer.datagrams import cm_frame, seal, split_tag, with_tag
from rocekit_sim.model.streamer.segmenter import Message
from rocekit_sim.model.wire.framer import build_frame
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.errors import MismatchError
from rocekit_spec.headers import PROBE_OPCODE, SACK_OPCODE, VLAN_TYPE, Syndrome, sack_syndrome
from rocekit_spec.psn import PSN_MASK, psn_add, psn_distance
from rocekit_spec.sack.codes import AckKind, SendKind, Verdict, Work
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings
from rocekit_spec.streamer import protocol
from rocekit_spec.streamer.parameters import StreamerParameters
from rocekit_spec.streamer.protocol import IMMEDIATE, NUMBER_BITS, Datagram, Dreq, Rej, Rep, Req
from rocekit_spec.wire import CONSUMES_RECEIVE, FULL_PAYLOAD, MTUS, UD_SEND, CmMessage, Opcode

_CONTROLLER = ControllerParameters()
_NUMBERS = 1 << NUMBER_BITS
_CREDIT_TIMEOUT = 4
"""66 us."""
_ADDRESS = protocol.Ip.destination, Datagram.opcode, Datagram.remote_id
_STARTS = {Opcode.WRITE_FIRST, Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_WITH_IMMEDIATE}


class Server:
    """Connects as the C receiver does, and raises ``MismatchError`` at a packet that breaks a rule.

    It takes ``slots`` messages, and more while ``consumes`` is set. Each goes to ``messages``, once and in
    order, also from one connection to the next. ``state`` is closed, connecting, open, closing or rejected.
    """

    def __init__(
        self,
        streamer: StreamerParameters,
        *,
        sack: bool = False,
        mtu: int = 4096,
        slots: int = 64,
        host: int = 100,
        vlan: int | None = None,
        seed: int = 1,
    ) -> None:
        self.streamer, self.sack, self.mtu, self.slots, self.vlan = streamer, sack, mtu, slots, vlan
        self.mac, self.ipv4 = 0x02_00_00_00_01_00 + host, streamer.ipv4 & ~0xFF | host
        self.messages: list[Message] = []
        self.state, self.consumes = "closed", True
        self.counts = Counter[str]()
        self.next_number: int | None = None
        self.rejection = self.peer_qp = self.qp = self.id = self.psn = self.now = self.stream = 0
        self._random, self._outbox = Random(f"{seed} {host}"), list[bytes]()
        self._tag = b"" if vlan is None else (VLAN_TYPE << 16 | vlan).to_bytes(4)

    def connect(self) -> bytes:
        """Starts afresh, as after a restart. Returns the REQ that it has sent, which may be repeated."""
        random = self._random
        self.state, self.id, self.qp = "connecting", random.getrandbits(32), random.randrange(2, 1 << 24)
        # The PSNs wrap early on, and the ring crosses a multiple of 2^32.
        self.psn, self._key = PSN_MASK - random.randrange(100), random.getrandbits(32)
        self._ring = bytearray(self.slots * self.streamer.message_bytes)
        self._address = (random.getrandbits(31) + 1 << 32) - random.randrange(len(self._ring))
        frame = self.cm(CmMessage.REQ)
        for span, value in [
            (Req.service, protocol.CM_SERVICE | self.streamer.port),
            (Req.qp, self.qp),
            (Req.psn, self.psn),
            (Req.pkey, 0xFFFF),
            (Req.mtu, MTUS.index(self.mtu) + 1 << 4),
            (Req.magic, protocol.MAGIC),
            (Req.key, self._key),
            (Req.address, self._address),
            (Req.ring_order, len(self._ring).bit_length() - 1),
            (Req.sack, self.sack),
        ]:
            span.write(frame, value)
        return self._post(frame)

    def disconnect(self) -> bytes:
        """Returns the DREQ, which it has sent."""
        self.state, frame = "closing", self.cm(CmMessage.DREQ)
        Dreq.qp.write(frame, self.peer_qp)
        return self._post(frame)

    def cm(self, message: CmMessage) -> bytearray:
        """A message of this connection, for ``seal``."""
        frame = cm_frame((self.mac, self.ipv4), (self.streamer.mac, self.streamer.ipv4), message)
        Datagram.pkey.write(frame, 0xFFFF)
        Datagram.transaction.write(frame, self._random.getrandbits(64))
        Datagram.local_id.write(frame, self.id)
        Datagram.remote_id.write(frame, 0 if message == CmMessage.REQ else self.id)
        return frame

    def packet(self, payload: bytes = b"", /, **fields: int) -> bytes:
        """A frame of this connection, but for the ``fields`` that are given."""
        header = {
            "peer_mac": self.streamer.mac,
            "peer_ip": self.streamer.ipv4,
            "qp": self.peer_qp,
            "pkey": 0xFFFF,
        }
        header |= {"has_vlan": self.vlan is not None, "vlan": self.vlan or 0, "source_port": 0xC000}
        return build_frame({"mac": self.mac, "ipv4": self.ipv4}, header | fields, payload)

    @property
    def next_psn(self) -> int:
        """Of its own requests: the oldest that the streamer has not acknowledged."""
        return self._sender.oldest_psn

    def poll(self, now_ns: int) -> list[bytes]:
        """Lets time pass, and gives the frames to send."""
        self.now = now_ns // _CONTROLLER.tick_ns
        if self.state == "open":
            for ack in self._receiver.on_timers(self.now):
                self._acknowledge(ack)
            self._give_credit()
        frames, self._outbox = self._outbox, []
        return frames

    def hear(self, frame: bytes) -> None:
        plain, tag = split_tag(frame)
        parsed = parse_frame({"mac": self.mac, "ipv4": self.ipv4}, frame)
        if parsed.outcome in ("rx_malformed", "rx_bad_icrc"):
            self.counts[parsed.outcome] += 1
        elif parsed.outcome == "rx_packets":
            _expect(tag == self._tag, "a packet has another VLAN tag than the REQ had")
            if self.state == "open" and parsed.header["qp"] == self.qp:
                self._take(parsed.header, parsed.payload)
        elif [it.read(plain) for it in _ADDRESS] == [self.ipv4, UD_SEND, self.id]:
            self._manage(plain)

    def _post(self, frame: bytearray) -> bytes:
        self._outbox.append(with_tag(seal(frame), self._tag))
        return self._outbox[-1]

    def _manage(self, frame: bytes) -> None:
        message = CmMessage(Datagram.message.read(frame))
        self.counts[message.name] += 1
        if message == CmMessage.REP and self.state == "connecting":
            self._open(frame)
        elif message == CmMessage.REJ:
            self.state, self.rejection = "rejected", Rej.reason.read(frame)
        elif message == CmMessage.DREQ and self.state != "connecting":
            self.state = "closed"
            self._post(self.cm(CmMessage.DREP))
        elif message == CmMessage.DREP:
            self.state = "closed"

    def _open(self, reply: bytes) -> None:
        self.state, self.peer_qp, self._first = "open", Rep.qp.read(reply), Rep.first.read(reply)
        if self.next_number is None or Rep.stream.read(reply) != self.stream:
            self.next_number, self.stream = self._first, Rep.stream.read(reply)
        port = Port(_CONTROLLER, ControllerSettings())
        self._receiver, self._sender = Receiver(port), Sender(port)
        self._receiver.open(sack=self.sack, psn=self.psn)
        self._sender.open(sack=self.sack, psn=Rep.psn.read(reply), timeout=_CREDIT_TIMEOUT)
        self._completed = self._credited = self._posted = self._cursor = 0
        self._endings: dict[int, tuple[int, int]] = {}
        self._contents: dict[int, int] = {}
        self._credits: dict[int, int] = {}
        self._post(self.cm(CmMessage.RTU))

    def _give_credit(self) -> None:
        sender, limit = self._sender, self._completed * self.consumes + self.slots
        if limit > self._credited and sender.wants_work():
            self._credited, self._credits[self._posted] = limit, (self._first + limit) % _NUMBERS
            sender.on_work(Work.SEND_WITH_IMMEDIATE, 0, self._posted)
            self._posted = (self._posted + 1) % (1 << 16)
        sender.on_timer(self.now)
        while sender.ready() and (chosen := sender.on_grant(self.now)).kind != SendKind.NOTHING:
            number = chosen.piece.cookie if chosen.piece else 0
            fields = {"opcode": chosen.opcode, "psn": chosen.psn, "ack_request": chosen.ack_request}
            fields |= {"placed": self.sack, "resent": self.sack and chosen.kind == SendKind.RESEND}
            self._outbox.append(self.packet(**fields, immediate=self._credits[number], receive=number))

    def _take(self, header: dict[str, int], payload: bytes) -> None:
        opcode, psn = header["opcode"], header["psn"]
        self.counts[Opcode(opcode).name if opcode < SACK_OPCODE else f"{opcode:#x}"] += 1
        if opcode in (Opcode.ACKNOWLEDGE, SACK_OPCODE):
            self._sender.on_ack(self.now, decode_ack(header))
            return
        _expect(header["placed"] == self.sack, "a request is not in the connection's mode")
        _expect(
            len(payload) == self.mtu if opcode in FULL_PAYLOAD else len(payload) <= self.mtu, "a wrong MTU"
        )
        # A NIC may write a repeated packet again, so it must bring the same bytes to the same place.
        content = hash((payload, *(header.get(name) for name in ("address", "dma_length", "immediate"))))
        is_same = opcode == PROBE_OPCODE or self._contents.setdefault(psn, content) == content
        _expect(is_same, "a packet that is sent again has changed")
        self._contents.pop(psn_add(psn, -_CONTROLLER.window), None)
        judged = self._receiver.on_packet(
            self.now, opcode, psn, bool(header["ack_request"]), bool(header["resent"])
        )
        if judged.verdict == Verdict.ACCEPTED and opcode not in (PROBE_OPCODE, Opcode.WRITE_ONLY):
            self._place(header, payload)
        for _ in range(judged.receives):
            self._complete(*self._endings.pop(min(self._endings, key=lambda at: psn_distance(psn, at))))
        for ack in judged.acks:
            self._acknowledge(ack)

    def _place(self, header: dict[str, int], payload: bytes) -> None:
        size = self.streamer.message_bytes
        if self.sack or header["opcode"] in _STARTS:
            _expect(header["key"] == self._key, "a WRITE has a wrong key")
            self._cursor, self._left = header["address"] - self._address, header["dma_length"]
        slot, offset = divmod(self._cursor, size)
        _expect(0 <= slot < self.slots and offset + self._left <= size, "a WRITE leaves its slot")
        number = self._completed + (slot - self._first - self._completed) % self.slots
        _expect(number < self._credited, "a WRITE goes to a slot that has not been credited")
        self._ring[self._cursor : self._cursor + len(payload)] = payload
        self._cursor, self._left = self._cursor + len(payload), self._left - len(payload)
        ends = header["opcode"] in CONSUMES_RECEIVE
        _expect(ends == (self._left == 0), "a WRITE is not as long as it said")
        if ends:
            placed = (header["receive"], header["offset"]) if self.sack else (number, offset)
            _expect(placed == (number, offset), "a WRITE names a wrong receive or offset")
            self._endings[header["psn"]] = header["immediate"], offset + len(payload)

    def _complete(self, immediate: int, length: int) -> None:
        marks = IMMEDIATE.unpack(immediate)
        number, start = (
            marks.pop("number"),
            (self._first + self._completed) % self.slots * self.streamer.message_bytes,
        )
        _expect(number == (self._first + self._completed) % _NUMBERS, f"message {number} is out of order")
        self._completed += 1
        # A message whose ACK was lost comes again on the next connection.
        if number == self.next_number:
            flags = {name: bool(flag) for name, flag in marks.items()}
            self.messages.append(Message(bytes(self._ring[start : start + length]), number, **flags))
            self.next_number = (number + 1) % _NUMBERS
        else:
            self.counts["repeated messages"] += 1

    def _acknowledge(self, ack: Ack) -> None:
        _expect(ack.kind <= AckKind.NAK_SEQUENCE, f"a packet draws a {ack.kind.name}")
        is_nak, is_sack = ack.kind == AckKind.NAK_SEQUENCE, ack.kind in (AckKind.SACK, AckKind.SACK_REST)
        fields = {
            "opcode": SACK_OPCODE if is_sack else Opcode.ACKNOWLEDGE,
            "psn": psn_add(ack.psn, is_nak - 1),
        }
        fields |= {"syndrome": Syndrome.NAK_SEQUENCE if is_nak else sack_syndrome(ack.age), "msn": ack.msn}
        self._outbox.append(
            self.packet(**fields, rest=ack.kind == AckKind.SACK_REST, base=ack.base, lost=ack.lost)
        )


def decode_ack(header: dict[str, int]) -> Ack:
    if header["syndrome"] >= Syndrome.RNR:
        _expect(header["syndrome"] == Syndrome.NAK_SEQUENCE, "the streamer refuses a credit")
        return Ack(AckKind.NAK_SEQUENCE, header["psn"], header["msn"])
    kind = AckKind.ACK if "rest" not in header else AckKind.SACK_REST if header["rest"] else AckKind.SACK
    return Ack(kind, psn_add(header["psn"], 1), header["msn"], header.get("base", 0), header.get("lost", 0))


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)
