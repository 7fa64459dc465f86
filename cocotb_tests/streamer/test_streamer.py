import pytest

from cocotb_tests.runner import run_core
from rocekit.cores import STREAMER
from rocekit_spec.streamer.parameters import StreamerParameters

DROPS = "drops_a_frame_only_if_the_buffer_cannot_hold_it"
FLUSHES = "flushes_a_message_that_does_not_fill"
ERRORS = "no_memory_error_passes_for_good_data"
CNP = "a_cnp_halves_its_rate"
RATES = "cnps_set_its_rate_as_the_model_does"


def test_defaults():
    run_core(STREAMER, StreamerParameters(), simulator="verilator", may_skip=[DROPS, ERRORS])


@pytest.mark.full
def test_narrow_and_dropping_in_four_states():
    parameters = StreamerParameters(width=64, message_bytes=512, buffer_bytes=4096, drop=1)
    run_core(STREAMER, parameters, simulator="icarus", may_skip=[FLUSHES, ERRORS, CNP, RATES])


@pytest.mark.full
@pytest.mark.parametrize(("width", "drop"), [(512, 0), (128, 1)])
def test_behind_axi(width, drop):
    parameters = StreamerParameters(
        width=width,
        drop=drop,
        external=1,
        base=1 << 33,
        address_bits=40,
        buffer_bytes=1 << 16,
        message_bytes=8192,
    )
    run_core(STREAMER, parameters, simulator="verilator", may_skip=[FLUSHES, RATES] if drop else [DROPS])
