"""The parser and the framer, as the commands see them."""

from rocekit.core import Core, later
from rocekit_spec.frames import WireParameters, wire_registers, wire_streams

WIRE = Core(
    name="wire",
    summary="A RoCEv2 parser and framer with ICRC",
    parameters=WireParameters,
    component=later("rocekit_hw.wire.core:Wire"),
    streams=wire_streams,
    registers=wire_registers,
    bench=later("rocekit.wire.bench:bench"),
)

CORES = [WIRE]
