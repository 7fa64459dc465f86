"""Verilated cores and the parts around them, which the C++ files of this package implement."""

import ctypes
import functools
import os
import struct
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from rocekit.harness.build import build_harness
from rocekit.harness.script import Traffic
from rocekit_spec.errors import InputError

FASTEST_MBPS = 8_000_000
"""A byte then takes a picosecond, the least time that a link can count."""


def byte_ps(mbps: int) -> int:
    return round(FASTEST_MBPS / mbps)


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(path))


def _call(library: ctypes.CDLL, name: str, *arguments: object) -> int:
    function = getattr(library, name)
    function.restype = ctypes.c_int64
    return int(function(*(ctypes.c_int64(it) if isinstance(it, int) else it for it in arguments)))


class Part:
    """Something in a world. Its items are the settings and counts that its C++ declares with ``KNOB``."""

    def __init__(self, world: "World", handle: int) -> None:
        self.world, self.handle = world, handle

    def call(self, name: str, *arguments: object) -> int:
        """A function of harness.cpp, with this as its first argument."""
        if not self.world.closing.alive:
            raise InputError("the simulation has been closed")
        plain = (it.handle if isinstance(it, Part) else it for it in arguments)
        words = (it.encode() if isinstance(it, str) else it for it in plain)
        return _call(self.world.library, name, self.handle, *words)

    def __getitem__(self, name: str) -> int:
        return self._knob(name).value

    def set(self, **values: int) -> Self:
        for name, value in values.items():
            self._knob(name).value = value
        return self

    def put(self, data: bytes) -> None:
        self.call("part_put", self.world, bytes(data), len(data))

    def take(self) -> bytes:
        """Its output since this was last asked."""
        into = ctypes.create_string_buffer(self.call("part_waiting"))
        self.call("part_take", into)
        return into.raw

    def take_words(self, size: int) -> Traffic:
        """A stream's output."""
        records = list(struct.iter_unpack(f"<Q{size}s", self.take()))
        return Traffic([it[0] for it in records], [int.from_bytes(it[1], "little") for it in records])

    def take_frames(self) -> Iterator[bytes]:
        """A transmitter's output."""
        output, end = self.take(), 0
        while (start := end + 8) < len(output):
            end = start + int.from_bytes(output[end:start], "little")
            yield output[start:end]

    def _knob(self, name: str) -> ctypes.c_uint64:
        if not (address := self.call("part_knob", name)):
            raise KeyError(name)
        return ctypes.c_uint64.from_address(address)


class Node(Part):
    """A core. Its parts act in the order in which they were added."""

    def add(self, kind: str, *arguments: object, **knobs: int) -> Part:
        """harness.cpp lists the kinds, each with its arguments."""
        return Part(self.world, self.call(f"add_{kind}", *arguments)).set(**knobs)

    def add_stream(self, prefix: str, is_input: bool, signals: Sequence[tuple[str, int, int]]) -> Part:
        """``signals`` are the ports that carry a word: each one's name, lowest bit and width."""
        bits = max(low + width for _, low, width in signals)
        stream = self.add("stream", f"{prefix}_", is_input, -(-bits // 8))
        for signal in signals:
            stream.call("stream_field", self, *signal)
        return stream


class World(Part):
    """``clocks`` has the period of each clock port, in the unit of all times. The first counts cycles."""

    def __init__(self, clocks: Mapping[str, int], seed: int = 1) -> None:
        self.library = _load(build_harness())
        super().__init__(self, _call(self.library, "world_open", seed))
        self.closing = weakref.finalize(self, _call, self.library, "world_close", self.handle)
        for name, period in clocks.items():
            self.call("world_clock", name, period)

    def add_node(self, model: Path | None, *, noise_seed: int = 0, waveform: Path | None = None) -> Node:
        """``model`` is from ``build_model``. With a ``noise_seed``, what has no reset starts out random."""
        core = _call(_load(model), "model_open", noise_seed, os.fsencode(waveform or "")) if model else 0
        return Node(self, self.call("world_node", core))

    def reset(self, cycles: int) -> None:
        self.set(reset=1).run(cycles)
        self.set(reset=0)

    def run(self, cycles: int) -> None:
        self.call("world_run", max(cycles, 0))

    def close(self) -> None:
        self.closing()
