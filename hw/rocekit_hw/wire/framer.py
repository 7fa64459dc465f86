"""From header words and payloads to Ethernet frames."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rocekit_hw.lib.bits import one_hot, one_hot_mux, wrap
from rocekit_hw.lib.fifo import Fifo
from rocekit_hw.lib.pipeline import pipeline
from rocekit_hw.lib.streams import stream_members
from rocekit_hw.wire.buffer import FrameBuffer
from rocekit_hw.wire.compose import SIZES, Composer
from rocekit_hw.wire.crc import Crc32
from rocekit_hw.wire.icrc import Covering, feed_icrc
from rocekit_hw.wire.lanes import PLACE_BITS, Rotating, beat_and_lane, header_beats, rotate, structure, up_to
from rocekit_spec.frames import FRAMER_COUNTS, LOCAL, WireParameters, framer_streams

_QUEUED_BEATS = 16  # More than the cycles from a beat's start until its credit is back.


class _Beat(Covering, Rotating):
    """A beat of a frame. A place is a number of 32-bit words: see ``lanes``."""

    index: Value  # The beat's number in its frame.
    last: Value
    start: Value  # The place of the payload.
    icrc: Value  # The place of the ICRC.
    stop: Value  # The byte after the payload.
    headers: Value  # This beat's part of them.
    is_spoilt: Value  # This beat of payload was marked bad.
    is_before_stop: Value
    is_at_stop: Value
    inside: Value  # A bit a byte: it is before `stop`.
    is_low: Value  # A bit a byte: it is below the payload's first lane.
    from_new: Value  # A bit a byte: it comes from this beat of payload.
    from_old: Value  # A bit a byte: it comes from the one before.
    icrc_lane: Value
    bad: Value  # Some beat so far was spoilt.
    first_half: Value  # One-hot: the word that has the ICRC's first two bytes, if this beat has them.
    second_half: Value


class Framer(wiring.Component):
    """Sends a beat a cycle, with no idle cycle between packets.

    The pipeline never stalls: a beat starts only if there will be room for it in the queue at the end. It
    waits there for the ICRC, which is put in as it leaves.

    Members
    -------
    header, payload, side, frames
        See ``framer_streams``. The header's length says how many beats of payload are taken; their ``keep``
        and ``last`` are ignored. A gap in them is a gap in the frame. ``user`` on any of them spoils the ICRC
        and marks the frame bad.
    local
        The source addresses.
    stamp
        Goes into a packet with ``has_stamp``, as its frame starts.
    bare_stamp
        Goes with ``header``: its stamp has only the time, and zeros where LCC's has its tick and version.
    count
        A pulse for each of ``FRAMER_COUNTS``.
    """

    def __init__(self, parameters: WireParameters) -> None:
        self._parameters = parameters
        streams = framer_streams(parameters)
        counts = data.StructLayout(dict.fromkeys(FRAMER_COUNTS, 1))
        others = {"local": In(structure(LOCAL.fields)), "stamp": In(32), "count": Out(counts)}
        super().__init__(stream_members(streams, *streams) | others | {"bare_stamp": In(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        width = self._parameters.width
        lanes = width // 32
        trailer = data.StructLayout(
            {"icrc": 32, "first_half": lanes, "second_half": lanes, "last": 1, "bad": 1}
        )
        m.submodules.composer = composer = Composer()
        m.submodules.icrc = icrc = Crc32(width, 4)
        m.submodules.beats = beats = Fifo(width, _QUEUED_BEATS, buffered=False)
        m.submodules.trailers = trailers = Fifo(trailer.size, _QUEUED_BEATS, buffered=False)
        m.submodules.others = others = FrameBuffer(width, 8 * self._parameters.side_bytes // width)
        wiring.connect(m, wiring.flipped(self.header), composer.header)
        wiring.connect(m, wiring.flipped(self.side), others.i)
        m.d.comb += [composer.local.eq(self.local), composer.stamp.eq(self.stamp)]
        m.d.comb += composer.bare_stamp.eq(self.bare_stamp)
        m.d.comb += self.count.tx_side_drops.eq(others.dropped)

        owed, has_credit = Signal(range(_QUEUED_BEATS + 1)), Signal(init=1)
        with pipeline(m, _Beat) as s:
            self._start_beats(m, s, composer, has_credit)
            # `has_credit` is a cycle old, so it falls a beat early, or the queue would overflow.
            m.d.sync += [owed.eq(owed + s.valid - beats.o.ready), has_credit.eq(owed < _QUEUED_BEATS - 1)]
            s = feed_icrc(m, self._add_payload(m, s), icrc)
            m.d.comb += [beats.i.valid.eq(s.valid), beats.i.payload.eq(s.data)]
            for _ in range(icrc.latency):
                s = s.following
            s.first_half = Mux(s.ends_cover, one_hot(s.icrc_lane, lanes), 0)
            s.second_half = Mux(s.last, one_hot(s.icrc_lane, lanes).rotate_left(1), 0)
            word = Cat(icrc.crc[0] ^ s.bad, icrc.crc[1:], s.first_half, s.second_half, s.last, s.bad & s.last)
            m.d.comb += [trailers.i.valid.eq(s.valid), trailers.i.payload.eq(word)]
        m.d.comb += trailers.o.ready.eq(beats.o.ready)
        self._send(m, beats, trailers.o.valid, trailer(trailers.o.payload), others.o)
        return m

    def _start_beats(self, m: Module, s: _Beat, composer: Composer, has_credit: Value) -> None:
        width = self._parameters.width
        coming, packet = composer.next.payload, Signal(SIZES, reset_less=True)
        coming_first = beat_and_lane(coming.start, width)[0]
        first, lane = beat_and_lane(packet.start, width)
        index, following, final, payload_stop = (
            Signal.like(beat_and_lane(packet.icrc, width)[0], name=name)
            for name in ("index", "following", "final", "payload_stop")
        )
        at, is_busy, is_last, needs_payload = Signal(header_beats(width)), Signal(), Signal(), Signal()

        s.valid = is_busy & has_credit & (~needs_payload | self.payload.valid)
        m.d.comb += [
            self.payload.ready.eq(is_busy & has_credit & needs_payload),
            composer.next.ready.eq(~is_busy | s.valid & is_last),
        ]
        with m.If(composer.next.ready):
            whole, part = coming.length[width.bit_length() - 4 :], coming.length[: width.bit_length() - 4]
            m.d.sync += [
                is_busy.eq(composer.next.valid),
                packet.eq(coming),
                [index.eq(0), following.eq(1), at.eq(1)],
                final.eq(beat_and_lane(coming.icrc + 1, width)[0]),
                payload_stop.eq(coming_first + whole + part.any()),
                is_last.eq(coming.icrc < width // 32 - 1),
                needs_payload.eq((coming_first == 0) & (coming.length != 0)),
            ]
        with m.Elif(s.valid):
            m.d.sync += [
                [index.eq(following), following.eq(following + 1), at.eq(at << 1)],
                is_last.eq(following == final),
                needs_payload.eq((following >= first) & (following < payload_stop)),
            ]

        s.index, s.at, s.last, s.start, s.icrc = index, at, is_last, packet.start, packet.icrc
        s.has_vlan, s.ipv6 = packet.has_vlan, packet.ipv6
        s.stop = wrap(Cat(0, 1, packet.start) + packet.length, PLACE_BITS + 2)
        s.headers = one_hot_mux(
            at, [composer.image[low : low + width] for low in range(0, len(composer.image), width)]
        )
        s.data, s.rotation, s.is_spoilt = (
            self.payload.payload.data,
            lane,
            needs_payload & self.payload.payload.user,
        )

    def _add_payload(self, m: Module, s: _Beat) -> _Beat:
        """A frame's beat has the bottom of a beat of payload, turned up, and the top of the one before."""
        width = self._parameters.width
        size, lanes = width // 8, width // 32
        s.data = s.data.rotate_left(16)
        turned = rotate(s, downwards=False)

        s = s.following
        first, lane = beat_and_lane(s.start, width)
        stop, stop_lane = s.stop[size.bit_length() - 1 :], s.stop[: size.bit_length() - 1]
        s.is_before_stop, s.is_at_stop = s.index < stop, s.index == stop
        s.inside = Cat(s.is_before_stop | s.is_at_stop & (stop_lane > byte) for byte in range(size))
        s.is_low = Cat(lane >= (byte + 2) // 4 for byte in range(size))
        s.from_new = Mux(s.index >= first, s.inside & ~s.is_low, 0)
        s.from_old = Mux(s.index > first, s.inside & s.is_low, 0)
        icrc_beat, s.icrc_lane = beat_and_lane(s.icrc, width)
        s.covered, s.ends_cover = s.index <= icrc_beat, s.index == icrc_beat

        s = turned
        old, was_spoilt = Signal(width, reset_less=True), Signal()
        s.bad = was_spoilt | s.is_spoilt
        with m.If(s.valid):
            m.d.sync += [old.eq(s.data), was_spoilt.eq(s.bad & ~s.last)]
        s.data = s.headers | Cat(
            Mux(s.from_new[at], s.data.word_select(at, 8), 0) | Mux(s.from_old[at], old.word_select(at, 8), 0)
            for at in range(size)
        )
        s.covered_words = Mux(s.ends_cover, up_to(s.icrc_lane, lanes), (1 << lanes) - 1)
        return s

    def _send(
        self, m: Module, beats: Fifo, is_waiting: Value, trailer: data.View, other: stream.Interface
    ) -> None:
        """Puts the ICRC in. A side frame goes between two packets, and no two go while a packet waits."""
        out, lanes = self.frames, range(len(trailer.first_half))
        beat, word = Signal.like(out.payload), Signal(out.payload.shape().size, reset_less=True)
        icrc = Cat(
            Cat(
                Mux(trailer.second_half[at], trailer.icrc[16:], 0),
                Mux(trailer.first_half[at], trailer.icrc[:16], 0),
            )
            for at in lanes
        )
        unused = Cat(trailer.second_half[: (pair + 1) // 2].any() for pair in range(2 * len(lanes)))
        kept_pairs = Signal.like(unused)
        m.d.comb += [
            kept_pairs.eq(~unused),
            beat.data.eq(beats.o.payload | icrc),
            beat.keep.eq(Cat(pair.replicate(2) for pair in kept_pairs)),
            beat.last.eq(trailer.last),
            beat.user.eq(trailer.bad),
        ]
        is_others_turn, is_inside, moving = Signal(), Signal(), Signal()
        m.d.comb += [
            moving.eq(~out.valid | out.ready),
            beats.o.ready.eq(moving & ~is_others_turn & is_waiting),
            other.ready.eq(moving & is_others_turn),
            out.payload.eq(word),
        ]
        with m.If(moving):
            m.d.sync += [
                out.valid.eq(Mux(is_others_turn, other.valid, is_waiting)),
                word.eq(Mux(is_others_turn, other.payload, beat)),
            ]
        with m.If(beats.o.ready):
            m.d.sync += is_inside.eq(~trailer.last)
        packet_ends, other_ends = beats.o.ready & trailer.last, other.valid & other.ready & other.payload.last
        is_between = packet_ends | ~is_inside & ~is_waiting
        m.d.sync += [
            is_others_turn.eq(Mux(is_others_turn, ~other_ends, is_between & other.valid)),
            self.count.tx_packets.eq(packet_ends),
            self.count.tx_side_frames.eq(other_ends),
        ]
