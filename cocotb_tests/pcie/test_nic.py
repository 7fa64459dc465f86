"""The NIC's regression with four states, at a small size."""

import pytest

from cocotb_tests.runner import run_core
from rocekit.cores import NIC
from rocekit.verify.mutation.regression import small


@pytest.mark.full
def test_nic():
    run_core(NIC, small(NIC))
