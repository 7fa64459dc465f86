"""The controller's regression."""

import pytest

from cocotb_tests.runner import run_core
from cocotb_tests.sack.sizes import DEFAULT, NO_POOL, ON_CHIP, TINY_CONTROLLER
from rocekit.cores import CONTROLLER


@pytest.mark.parametrize("parameters", [DEFAULT, TINY_CONTROLLER], ids=["default", "tiny"])
@pytest.mark.parametrize("part", ["receiver", "sender", "random"])
def test_controller(parameters, part):
    bench = f"rocekit.verify.sack.{part}_regression"
    run_core(CONTROLLER, parameters, bench, simulator="verilator", may_skip=["random_reads"])


@pytest.mark.parametrize("part", ["receiver", "sender"])
def test_it_never_shows_an_x(part):
    run_core(CONTROLLER, TINY_CONTROLLER, f"rocekit.verify.sack.{part}_regression")


def test_with_no_pool():
    run_core(CONTROLLER, NO_POOL, tests=["mixed"])


def test_read_records():
    run_core(CONTROLLER, ON_CHIP, tests=["random_reads"])
