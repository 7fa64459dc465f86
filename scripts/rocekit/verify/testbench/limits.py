"""Tests that end whatever the Verilog does, and say why if they do not apply."""

import functools
import json
import os
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import cocotb
import pytest
from cocotb.triggers import Timer

from rocekit.verify.cocotb_runner import LEFT_OUT, NOT_REACHED
from rocekit.verify.testbench.checkers import check_buses
from rocekit.verify.testbench.given import Dut, subject

PERIOD_PS = 6400
"""Of the clock ``clk``."""
_CYCLES, _STEP = 100_000, 200
_allowed = 0

_Test = Callable[..., Coroutine[Any, Any, None]]


def bench_test(function: _Test) -> Any:
    """As ``cocotb.test``, but it fails after 100,000 cycles and those that it asks for with ``allow``.

    It also fails if either end of an AXI4 or AXI4-Lite port breaks a rule.
    """

    @functools.wraps(function)
    async def limited(dut: Dut, **options: object) -> None:
        global _allowed
        _allowed = _CYCLES
        _record(started=function.__name__ + "".join(f"/{name}={it}" for name, it in options.items()))
        cocotb.start_soon(_watch())
        cocotb.start_soon(check_buses(dut))
        try:
            await function(dut, **options)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    return cocotb.test(limited)


def long_test(function: _Test) -> Any:
    """As ``bench_test``, but ``scripts/test`` runs it only with ``--full``."""

    @functools.wraps(function)
    async def unless_brief(dut: Dut, **options: object) -> None:
        skip_unless(not subject().is_brief, LEFT_OUT)
        await function(dut, **options)

    return bench_test(unless_brief)


def allow(cycles: int) -> None:
    """The running test may take that much longer. Never call it in a loop that only the core can end."""
    global _allowed
    _allowed += cycles
    if signal.getitimer(signal.ITIMER_PROF)[0]:  # A bench may take long to make its stimulus.
        _wind()


def far_bits() -> int:
    """A test that counts far may sleep for 2 to this many cycles. Icarus is far slower than Verilator."""
    return 17 if cocotb.SIM_NAME == "Verilator" else 14


def skip_unless(applies: object, reason: str) -> None:
    """Ends the test as skipped. The reason says what it needs, as in "it needs 8 connections"."""
    if not applies:
        _record(skipped=reason)
        pytest.skip(reason)


def reached(condition: object, what: str) -> None:
    """For what random stimulus nearly always brings about. If it did not, the test runs with another seed.

    It fails if no seed does. Only the stimulus is judged here: a check of the hardware is an ``assert``.
    """
    if not condition:
        _record(skipped=f"{NOT_REACHED} {what}")
        pytest.skip(f"{NOT_REACHED} {what}")


async def _watch() -> None:
    cycles = 0
    while cycles < _allowed:
        _wind()
        await Timer(_STEP * PERIOD_PS, "ps")
        cycles += _STEP
    raise AssertionError(f"the test has not ended after {cycles:,} cycles: the core stalls")


def _wind() -> None:
    """A loop with no delay in it stops the simulator's time, and Python with it. Only a signal ends that."""
    signal.setitimer(signal.ITIMER_PROF, float(os.environ.get("ROCEKIT_STUCK_SECONDS", 120)))


def _record(**event: str) -> None:
    """cocotb's results leave out a skip's reason, and are lost if the simulator dies."""
    with Path(os.environ["ROCEKIT_JOURNAL"]).open("a", encoding="utf-8") as journal:
        print(json.dumps(event), file=journal)
