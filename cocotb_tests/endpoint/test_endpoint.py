"""The endpoint's regression with four states, and the manual's example on the same bench."""

import runpy
from pathlib import Path

import pytest
from cocotb.task import bridge

from cocotb_tests.runner import run_core
from rocekit.cores import ENDPOINT
from rocekit.verify.endpoint.regression import Bench
from rocekit.verify.regressions import REGRESSIONS
from rocekit.verify.testbench.limits import bench_test
from tests.rocekit.endpoint.sizes import NARROW, NARROW_VERBS

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "send_and_receive.py"
OPTIONAL = "lists_in_scattered_pages_and_inline_data_arrive_through_loss", "an_armed_queue_gives_one_event"
PATHS = "the_driver_runs/scenario=good_paths_are_used_again"


@bench_test
async def the_example_runs_unchanged(dut):
    bench = Bench(dut)
    await bench.reset()
    device = await bridge(bench.device)()
    await bridge(runpy.run_path(str(EXAMPLE))["run"])(device, device)
    assert bench.completions() == 3


@pytest.mark.full
@pytest.mark.parametrize("parameters", [NARROW, NARROW_VERBS], ids=["plain", "verbs"])
def test_endpoint(parameters):
    may_skip = [*OPTIONAL * (not parameters.buffers), *[PATHS] * (not parameters.path_selection)]
    run_core(ENDPOINT, parameters, *REGRESSIONS["endpoint"].modules, __name__, may_skip=may_skip)
