"""A port's receive buffer: it holds each frame until it is whole, and reads its headers."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from rocekit_hw.flow.control_frames import is_feedback, is_pause
from rocekit_hw.lib.bits import encode
from rocekit_hw.lib.fifo import Fifo
from rocekit_hw.lib.streams import stream_member
from rocekit_hw.switch.headers import SETUP_BYTES, is_link_local, parse_headers
from rocekit_hw.switch.layouts import Layouts
from rocekit_spec.flow.parameters import LEAST_FRAME
from rocekit_spec.frames import frame_port
from rocekit_spec.switch.parameters import SwitchParameters

HEADER_BYTES = 64
_SHORTEST = 58
"""A RoCE packet with no payload, as a framer gives it to the MAC that pads it."""
_WAITING_FRAMES = 16


class Receiver(wiring.Component):
    """Every frame gets a descriptor on ``received`` and its beats on ``beats``, even one to be discarded.

    Members
    -------
    header
        The frame's first bytes, in the cycle in which ``got_pause`` or ``got_advice`` pulses.
    bad, unknown
        Pulse for a frame that is damaged, and for a link-local one that means nothing here.
    """

    def __init__(self, parameters: SwitchParameters) -> None:
        self._parameters = parameters
        self._layouts = Layouts(parameters)
        streams = {
            "frames": stream_member(frame_port("frames", True, parameters.width, "")),
            "received": Out(stream.Signature(self._layouts.received)),
            "beats": Out(stream.Signature(parameters.width)),
        }
        pulses = dict.fromkeys(["got_pause", "got_advice", "bad", "unknown"], Out(1))
        super().__init__(streams | pulses | {"header": Out(8 * HEADER_BYTES)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        parameters, frames = self._parameters, self.frames
        width, most = parameters.width, -(-parameters.max_frame // parameters.beat_bytes)
        depth = 1 << (most + 32).bit_length()
        m.submodules.beats = beats = Fifo(width, depth + 1)
        m.submodules.descriptors = descriptors = Fifo(self._layouts.received, _WAITING_FRAMES + 1)
        wiring.connect(m, beats.o, wiring.flipped(self.beats))
        wiring.connect(m, descriptors.o, wiring.flipped(self.received))
        # `ready` is a register, so it falls while there is still room for what comes meanwhile.
        m.d.sync += frames.ready.eq((beats.level < depth - 2) & (descriptors.level < _WAITING_FRAMES - 3))

        count, ended, is_damaged = Signal(range(most + 1)), Signal(), Signal()
        length = Signal(range(most * parameters.beat_bytes + 1))
        taken = frames.valid & frames.ready
        # An overlong frame is cut short. It could otherwise fill the buffer, which only its end can empty.
        m.d.comb += [beats.i.valid.eq(taken & (count < most)), beats.i.payload.eq(frames.payload.data)]
        m.d.sync += ended.eq(taken & frames.payload.last)
        # A signal, since Amaranth builds an expression again for each of its bits that is used.
        last_kept = Signal(len(frames.payload.keep))
        m.d.comb += last_kept.eq(frames.payload.keep & ~(frames.payload.keep >> 1))
        with m.If(taken):
            last_byte = encode(last_kept)
            m.d.sync += [
                count.eq(Mux(frames.payload.last, 0, count + (count < most))),
                length.eq(Mux(count < most, Cat(last_byte, count) + 1, most * parameters.beat_bytes)),
                is_damaged.eq(frames.payload.user | (count == most)),
            ]
        header = Signal(8 * (SETUP_BYTES if parameters.marked_ports else HEADER_BYTES))
        m.d.comb += self.header.eq(header)
        for beat in range(len(header) // width):
            with m.If(count == beat):
                m.d.sync += header.word_select(beat, width).eq(frames.payload.data)

        is_bad = is_damaged | (length < _SHORTEST) | (length > parameters.max_frame)
        is_whole = ended & ~is_bad & (length >= LEAST_FRAME)
        is_local = is_link_local(self.header)
        m.d.comb += [
            self.bad.eq(ended & is_bad),
            self.got_pause.eq(is_whole & is_pause(self.header)),
            self.got_advice.eq(is_whole & is_feedback(self.header) & parameters.has_feedback),
            self.unknown.eq(ended & ~is_bad & is_local & ~self.got_pause & ~self.got_advice),
            descriptors.i.valid.eq(ended),
            descriptors.i.payload.length.eq(Mux(length > parameters.max_frame, parameters.max_frame, length)),
            descriptors.i.payload.discard.eq(is_bad | is_local),
        ]
        parse_headers(m, header, descriptors.i.payload, parameters)
        return m
