"""Runs cocotb tests from pytest.

A core's bench is in ``rocekit.verify``, and the pytest functions here choose its sizes. A block's bench is
one file: cocotb tests, whose names do not start with ``test_``, and pytest functions that call ``run_block``
with the file's ``__name__``. ``COCOTB_RANDOM_SEED`` is the seed, and ``WAVES=1`` keeps a waveform.
"""

import dataclasses
import os
import re
import shutil
import tempfile
import warnings
from pathlib import Path

from rocekit.export import export, to_verilog
from rocekit.verify.cocotb_runner import LOG, WAVES, CocotbRunner, Subject
from rocekit.verify.regressions import REGRESSIONS


def run_core(core, parameters, *modules, **options):
    """The core's whole regression, or those modules. Its RAMs start full of X, or with Verilator of noise."""
    design = export(core, parameters)
    modules, ports = modules or REGRESSIONS[core.name].modules, [port.name for port in design.ports]
    subject = dataclasses.replace(Subject.of(design), is_brief=not os.environ.get("ROCEKIT_FULL"))
    _run(design.verilog, core.top, modules, subject, ports, unknown_rams=True, **options)


def run_block(component, module, *, streams=None, **options):
    """For a component that is no core. Its ports get flat names, as a core's do."""
    from rocekit_hw.bus.flat import FlatCore

    run_verilog(to_verilog(FlatCore(component, streams or {}), "block"), "block", module, **options)


def run_verilog(verilog, top, module, *, given=None, ports=(), **options):
    """``given`` is anything that pickles."""
    _run(verilog, top, [module], Subject(given), ports, **options)


def _run(
    verilog,
    top,
    modules,
    subject,
    ports,
    *,
    simulator="icarus",
    tests=None,
    may_skip=(),
    folder=None,
    unknown_rams=False,
):
    """``tests`` names those to run, or is None for all. Only those in ``may_skip`` may be skipped."""
    runner = CocotbRunner(
        verilog, top, simulator, ports, waves=os.environ.get("WAVES") == "1", unknown_rams=unknown_rams
    )
    seed = int(os.environ.get("COCOTB_RANDOM_SEED", 1))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(folder or scratch)
        outcomes = runner.run(modules, subject, folder, seed=seed, tests=tests)
        print((folder / LOG).read_text(errors="replace"))
        if runner.waves:
            _keep(folder / WAVES)
    failures = {it.name: it.failure for it in outcomes if it.failure}
    assert not failures, f"{failures}, with COCOTB_RANDOM_SEED={seed}"
    assert outcomes and {it.name.partition("/")[0] for it in outcomes} >= set(tests or ())
    skipped = {it.name: it.skipped for it in outcomes if it.skipped and it.name not in may_skip}
    assert not {name: reason for name, reason in skipped.items() if name.partition("/")[0] not in may_skip}


def _keep(waves):
    name = re.sub(r"\W+", "-", os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]).strip("-")
    kept = Path("build", "waves", f"{name}.fst").absolute()
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(waves, kept)
    # pytest shows a warning even if the test passes.
    warnings.warn(f"the waveform is {kept}", stacklevel=1)
