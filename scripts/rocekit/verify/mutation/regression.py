"""The size at which ``rocekit mutate`` and ``rocekit coverage`` run each core's regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rocekit.cores import CORES, PACC
from rocekit.export import Design, export
from rocekit.toolflow.core import Core
from rocekit.verify.cocotb_runner import require_cocotb, require_simulator
from rocekit.verify.regressions import REGRESSIONS
from rocekit_spec.errors import check_name
from rocekit_spec.parameters import Parameters

_ENDPOINT = (
    "connections=8 completion_queues=2 work_requests=4 saved_atomics=2 window=64 pages=4 engines=1 "
    "send_engines=1 queue_depth=4 receive_bytes=8192 send_bytes=8192 side_bytes=2048 parking_slots=4"
)
# Small, so that tables and buffers fill, but with every part that the regression tests.
_SIZES = {
    "controller": "connections=16 engines=2 send_engines=2 cache=4 send_cache=4 page_size=4 pages=7 "
    "window=16 work_requests=4",
    "pacc": "entries=16",
    "netcc": "entries=16",
    "lcc": "connections=4",
    "dcqcn": "connections=4",
    "pacer": "connections=8",
    "wire": "buffer_bytes=8192 buffer_packets=32 side_bytes=2048",
    "endpoint": f"{_ENDPOINT} width=64 regions=4",
    "nic": f"{_ENDPOINT} regions=8 address_bits=40 buffers=3 translations=4 tags=8 read_bytes=2048",
    "mac40g": "max_frame=1518 tx_buffer=2048 rx_buffer=4096",
    "pcs40g": "marker_spacing=128 ber_window_ns=25000",
    "cmac_adapter": "max_frame=1536 tx_buffer=2048 rx_buffer=4096",
    "switch": "ports=3 max_frame=256 queue_bytes=4608 spill_bytes=1024 round_trip_ns=0 routes=6",
    "ib_throttle": "flows=32",
    "ib_credits": "lanes=3 buffer_blocks=200",
    "ib_traffic": "entries=4",
    "ib_tap": "records=8",
}


def small(core: Core) -> Parameters:
    return core.parameters.parse(_SIZES.get(core.name, "").split())


SMALL_MARKER = small(PACC)


@dataclass(frozen=True)
class Suite:
    core: Core
    parameters: Parameters

    @cached_property
    def design(self) -> Design:
        return export(self.core, self.parameters)

    @property
    def modules(self) -> list[str]:
        return REGRESSIONS[self.core.name].modules


def choose_suites(names: Sequence[str] | None) -> list[Suite]:
    """By the names of their cores. None means all."""
    cores = [CORES[check_name(name, CORES, "core")] for name in dict.fromkeys(names or CORES)]
    require_cocotb()
    require_simulator("verilator")
    return [Suite(core, small(core)) for core in cores]
