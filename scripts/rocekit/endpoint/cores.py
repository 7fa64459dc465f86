"""The endpoint, as the commands see it."""

from rocekit.controller.cores import CONTROLLER
from rocekit.core import Core, later
from rocekit_spec.endpoint.c_header import c_header
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.registers import endpoint_registers
from rocekit_spec.endpoint.streams import endpoint_streams

ENDPOINT = Core(
    name="endpoint",
    summary="A RoCEv2 endpoint, between Ethernet frames and host memory",
    parameters=EndpointParameters,
    component=later("rocekit_hw.endpoint.endpoint:Endpoint"),
    streams=endpoint_streams,
    registers=endpoint_registers,
    bench=later("rocekit.endpoint.bench:bench"),
    memory_regions=lambda parameters: CONTROLLER.memory_regions(parameters.controller),
    extra_files=lambda parameters: {"h": c_header(parameters)},
)

CORES = [ENDPOINT]
