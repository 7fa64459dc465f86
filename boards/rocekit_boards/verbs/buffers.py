"""The local bytes of one work request, and how its queue entry names them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rocekit_boards.verbs.bus import Bus
from rocekit_boards.verbs.memory import Region, Span
from rocekit_spec.endpoint.codes import Form
from rocekit_spec.endpoint.entries import BUFFER, BUFFER_BYTES, INLINE_BYTES, LIST_ALIGNMENT
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError

Buffer = Span | Region | Sequence[Span | Region] | bytes | None
"""None is a message of no bytes. ``bytes`` go inline."""


def list_bytes(parameters: EndpointParameters) -> int:
    """The room for one entry's list. It is a power of two, so that no list crosses a page."""
    if parameters.buffers < 2:
        return 0
    return max(1 << (parameters.buffers * BUFFER_BYTES - 1).bit_length(), LIST_ALIGNMENT)


@dataclass(frozen=True)
class Buffers:
    spans: tuple[Span, ...] = ()
    inline: bytes = b""
    keyed: bool = False
    """The hardware checks local keys. Otherwise it is given bus addresses."""

    @classmethod
    def of(cls, buffer: Buffer, parameters: EndpointParameters, *, filled: bool) -> "Buffers":
        """``filled`` says that the work writes them."""
        if isinstance(buffer, bytes) and not filled:
            if not parameters.buffers:
                raise InputError("bytes go inline only on an endpoint with buffers: put them in a region")
            if len(buffer) > INLINE_BYTES:
                raise InputError(
                    f"{len(buffer):,} bytes do not go inline, where {INLINE_BYTES} fit: put them in a region"
                )
            return cls(inline=buffer)
        parts = buffer if isinstance(buffer, list | tuple) else [] if buffer is None else [buffer]
        spans = []
        for part in parts:
            if not isinstance(part, Region | Span):
                raise InputError(f"work takes a region or a slice of one, not {type(part).__name__}")
            spans.append(part[:] if isinstance(part, Region) else part)
            if spans[-1].region.closed:
                raise InputError("the region has been closed")
        if len(spans) > max(parameters.buffers, 1):
            raise InputError(
                f"{len(spans)} buffers are too many for a request: generate the endpoint with more buffers"
            )
        buffers = cls(tuple(spans), keyed=bool(parameters.buffers))
        if len(buffers.extents) > 1 and not buffers.keyed:
            raise InputError("a buffer in several pages needs local keys: generate the endpoint with buffers")
        return buffers

    @cached_property
    def size(self) -> int:
        return len(self.inline) + sum(span.size for span in self.spans)

    @cached_property
    def extents(self) -> list[range]:
        """Their bus addresses, by their starts."""
        return sorted((it for span in self.spans for it in span.extents), key=lambda it: it.start)

    def name(self, bus: Bus, list_address: int) -> tuple[Form, int, int]:
        """Returns the entry's form, address and local key. A list is written to ``list_address``."""
        if not self.spans:
            return Form.INLINE if self.inline else Form.BUS_ADDRESS, 0, 0
        if len(self.spans) > 1:
            items = (
                BUFFER.pack(address=it.address, length=it.size, local_key=it.region.key) for it in self.spans
            )
            bus.write_memory(list_address, b"".join(it.to_bytes(BUFFER_BYTES, "little") for it in items))
            return Form.LIST, list_address, 0
        (span,) = self.spans
        if self.keyed:
            return Form.LOCAL_KEY, span.address, span.region.key
        return Form.BUS_ADDRESS, span.bus_address, 0
