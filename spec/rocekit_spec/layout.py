"""Bit layouts of stream words, from which the hardware, the benches and the port sheets are all made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NoReturn, cast


@dataclass(frozen=True)
class Field:
    name: str
    width: int
    meaning: str
    codes: type[IntEnum] | None = None


class Layout:
    """Fields packed from bit 0 upwards."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields
        self.places: dict[str, tuple[int, int]] = {}
        """Each field's lowest bit and its mask, before shifting."""
        self.width = 0
        for field in fields:
            self.places[field.name] = (self.width, (1 << field.width) - 1)
            self.width += field.width

    @property
    def padded_width(self) -> int:
        """The width of ``tdata``, which AXI4-Stream wants in whole bytes."""
        return -(-self.width // 8) * 8

    # These two run for every word of a soak. Written out for each layout, they are three times as fast.

    @cached_property
    def pack(self) -> Callable[..., int]:
        """Takes fields by name, and gives the word with those set and the others zero."""
        names = ", ".join(f"{name}=0" for name in self.places)
        word = " | ".join(f"{name} << {offset}" for name, (offset, _) in self.places.items())
        too_wide = " or ".join(f"{field.name} >> {field.width}" for field in self.fields)
        code = f"lambda *, {names}: _refuse(_locals()) if {too_wide} else {word}"
        return cast(Callable[..., int], eval(code, {"_refuse": self._refuse, "_locals": locals}))

    @cached_property
    def unpack(self) -> Callable[[int], dict[str, int]]:
        """Gives every field of a word, by name."""
        fields = ", ".join(f"{name!r}: word >> {at} & {mask}" for name, (at, mask) in self.places.items())
        return cast(Callable[[int], dict[str, int]], eval(f"lambda word: {{{fields}}}"))

    def _refuse(self, values: dict[str, int]) -> NoReturn:
        field = next(field for field in self.fields if values[field.name] >> field.width)
        raise ValueError(f"{field.name} = {values[field.name]} does not fit its {field.width} bits")

    def get(self, word: int, name: str) -> int:
        offset, mask = self.places[name]
        return word >> offset & mask


@dataclass(frozen=True)
class StreamPort:
    """One stream of a core. A monitor has no ``ready``: it cannot stall the core, and may be left open."""

    name: str
    is_input: bool
    layout: Layout
    meaning: str
    is_monitor: bool = False
    is_frames: bool = False
    """Each field, such as ``keep`` or ``last``, is a port of its own. Otherwise all lie in ``tdata``."""

    @property
    def prefix(self) -> str:
        return f"{'s' if self.is_input else 'm'}_axis_{self.name}"

    @property
    def signals(self) -> list[tuple[str, int, int]]:
        """The ports that carry a word: each one's name, its lowest bit in the word, and its width."""
        if not self.is_frames:
            return [(f"{self.prefix}_tdata", 0, self.layout.padded_width)]
        places = self.layout.places
        return [(f"{self.prefix}_t{it.name}", places[it.name][0], it.width) for it in self.layout.fields]


Streams = Mapping[str, StreamPort]
