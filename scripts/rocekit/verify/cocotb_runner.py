"""Builds Verilog, and runs cocotb benches on it. Only the simulator's process imports them."""

import dataclasses
import hashlib
import json
import logging
import os
import pickle
import re
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from unittest import mock
from xml.etree import ElementTree

from filelock import FileLock

from rocekit.export import waivers
from rocekit.files import atomic_path, cache_dir
from rocekit.toolflow.design import Design
from rocekit.toolflow.toolchain import KNOWN_TOOLS, require_tool
from rocekit.verify.backdoor import find_counters, with_noisy_rams, with_unknown_rams
from rocekit_spec.errors import ToolError
from rocekit_spec.network import Network

SIMULATORS = {"icarus": ("iverilog",), "verilator": ("verilator", "c++", "make")}
"""The tools that each needs."""
WAVES, LOG = "waves.fst", "simulation.log"
NOT_REACHED, DIED = "the stimulus did not reach", "the simulator died"
LEFT_OUT = "it is long, and this run is brief"

_DRAWS, _SEEDS_APART = 4, 1000
_PACKAGES = ("cocotb", "cocotb_bus", "cocotbext.axi", "cocotbext.eth", "cocotbext.pcie", "pytest", "scapy")
_CPP = "rocekit.cpp"
# cocotb's own is SystemVerilog, and Icarus must read the core as Verilog-2005.
_DUMP = 'module rocekit_dump; initial begin $dumpfile("{file}"); $dumpvars(0, {top}); end endmodule\n'
_NO_COMPRESSORS = (
    "Verilator needs the headers of lz4 and zlib to write FST. If it came from conda-forge, run `micromamba "
    "install -p {} -c conda-forge lz4-c zlib`, or else `apt install liblz4-dev zlib1g-dev`"
)


class BuildError(ToolError):
    """The simulator refused the Verilog."""


@dataclass(frozen=True)
class Subject:
    """What a bench is told. ``given`` is a core's parameters, or for a block anything that pickles."""

    given: object = None
    core: str = ""
    network: Network = field(default_factory=Network)
    inputs: Sequence[str] = ()
    ports: Sequence[str] = ()
    counters: Mapping[str, str] = field(default_factory=dict)
    """The path of each counter's register. The runner fills it in."""
    is_brief: bool = False
    """Each ``long_test`` is left out."""

    @classmethod
    def of(cls, design: Design) -> Self:
        inputs = [port.name for port in design.ports if port.is_input]
        return cls(
            design.parameters, design.core.name, design.network, inputs, [it.name for it in design.ports]
        )


@dataclass(frozen=True)
class Outcome:
    """Of one test. It passed if it has neither a ``failure`` nor a reason to be ``skipped``."""

    name: str
    seed: int
    failure: str | None = None
    skipped: str | None = None
    seconds: float = 0
    traceback: str = ""

    @property
    def fell_short(self) -> bool:
        return (self.skipped or "").startswith(NOT_REACHED)


def require_cocotb() -> None:
    missing = [it for it in _PACKAGES if not (find_spec(it.partition(".")[0]) and find_spec(it))]
    cure = "run `pip install 'rocekit[verify]'`, which installs rocekit's `verify` extra"
    if missing:
        raise ToolError(f"the benches need {', '.join(missing).replace('.', '-')}: {cure}")
    if [int(part) for part in version("cocotb").split(".")[:2]] < [2, 1]:
        raise ToolError(f"the benches need cocotb 2.1 or later, and this is {version('cocotb')}: {cure}")


def require_simulator(simulator: str) -> None:
    for name in SIMULATORS[simulator]:
        tool = require_tool(name)
        if advice := KNOWN_TOOLS[name].advice(tool):
            raise ToolError(f"{name} is {tool.version}: {advice}")


@dataclass(frozen=True)
class CocotbRunner:
    """With the names of the ``ports``, Verilator hides all other signals from the bench, and is faster."""

    verilog: str
    top: str
    simulator: str = "icarus"
    ports: Sequence[str] = ()
    build_arguments: Sequence[str] = ()
    waves: bool = False
    cpp: str = ""
    """C++ to link into Verilator's program."""
    unknown_rams: bool = False
    """RAMs start full of X, or with Verilator of noise."""
    counters: Mapping[str, str] | None = None
    """As ``find_counters`` gives them, for Verilog in which it would not."""

    def run(
        self, modules: Sequence[str], subject: Subject, folder: Path, *, seed: int = 1, **options: Any
    ) -> list[Outcome]:
        """The simulator runs in ``folder``, and leaves ``LOG`` and any ``WAVES`` there.

        A test whose stimulus fell short is run again with another seed. The options are ``_simulate``'s.
        """
        outcomes = self._simulate(modules, subject, folder, seed=seed, **options)
        for at, outcome in enumerate(outcomes):
            for draw in range(1, _DRAWS):
                if outcome.fell_short:
                    again: dict[str, Any] = options | {
                        "tests": [outcome.name],
                        "seed": seed + draw * _SEEDS_APART,
                    }
                    with tempfile.TemporaryDirectory(prefix="rocekit-cocotb-") as scratch:
                        (outcome,) = self._simulate(modules, subject, Path(scratch), **again)
                        with (folder / LOG).open("ab") as log:
                            log.write(Path(scratch, LOG).read_bytes())
            if outcome.fell_short:
                outcome = dataclasses.replace(
                    outcome, failure=f"with {_DRAWS} seeds, {outcome.skipped}", skipped=None
                )
            outcomes[at] = outcome
        return [it for it in outcomes if it.skipped != LEFT_OUT]

    def list_tests(self, modules: Sequence[str], subject: Subject) -> list[str]:
        """The names that the outcomes would have."""
        with tempfile.TemporaryDirectory(prefix="rocekit-cocotb-") as scratch:
            with suppress(ToolError):  # No test runs, so there are no results.
                self._simulate(modules, subject, Path(scratch), environment={"COCOTB_LIST_TESTS": "1"})
            log = Path(scratch, LOG).read_text(errors="replace")
        names = re.findall(rf"^(?:{'|'.join(map(re.escape, modules))})\.(\S+)$", log, re.MULTILINE)
        if not names:
            raise ToolError(f"the simulator could not list the tests:\n{log[-2000:]}")
        return names

    def _simulate(
        self,
        modules: Sequence[str],
        subject: Subject,
        folder: Path,
        *,
        seed: int = 1,
        tests: Sequence[str] | None = None,
        stop_at_failure: bool = False,
        plusargs: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> list[Outcome]:
        build, log = self.build(), folder / LOG
        with tempfile.TemporaryDirectory(prefix="rocekit-cocotb-") as scratch:
            given, journal, results = (Path(scratch, it) for it in ("given", "journal", "results.xml"))
            given.write_bytes(pickle.dumps(dataclasses.replace(subject, counters=self._counters)))
            journal.touch()
            variables = {"ROCEKIT_GIVEN": str(given), "ROCEKIT_JOURNAL": str(journal), **(environment or {})}
            variables["COCOTB_MAX_FAILURES"] = str(int(stop_at_failure))
            variables["COCOTB_REWRITE_ASSERTION_FILES"] = "*regression.py test_*.py */verify/*.py"
            status = 0
            with self._cocotb(variables) as runner:
                try:
                    runner.test(
                        test_module=modules,
                        hdl_toplevel=self.top,
                        hdl_toplevel_lang="verilog",
                        build_dir=build,
                        test_dir=folder,
                        results_xml=str(results),
                        test_filter=rf"\.({'|'.join(map(re.escape, tests))})(/|$)" if tests else None,
                        seed=seed,
                        waves=self.waves,
                        # With -n, Icarus ends at a $stop or Ctrl-C, and does not wait at its prompt.
                        test_args=["-n"] if self._is_icarus else ["--trace-file", WAVES] * self.waves,
                        plusargs=list(plusargs),
                        log_file=log,
                    )
                except RuntimeError as error:
                    status = -signal.SIGPROF if str(error).endswith(f" {-signal.SIGPROF}") else 1
            outcomes = read_outcomes(journal, results, log, status, seed)
        failures = [at for at, it in enumerate(outcomes) if it.failure]
        return outcomes[: failures[0] + 1] if stop_at_failure and failures else outcomes

    def build(self) -> Path:
        """The folder of the program, from the cache if it was built before."""
        from cocotb_tools.config import libs_dir

        require_simulator(self.simulator)
        top, ports = self.top, [] if self._is_icarus else self.ports
        spoil = with_unknown_rams if self._is_icarus else with_noisy_rams
        sources = {f"{top}.v": spoil(self.verilog) if self.unknown_rams else self.verilog}
        if self._is_icarus:
            arguments = ["-g2005", *["-s", "rocekit_dump"] * self.waves]
            sources |= {"rocekit-dump.v": _DUMP.format(file=WAVES, top=top)} if self.waves else {}
        else:
            arguments = ["--no-public-flat-rw"] * bool(ports) + (_fst_arguments() if self.waves else [])
            public = "".join(f'public_flat_rw -module "{top}" -var "{name}"\n' for name in ports)
            for path in self._counters.values():
                *_, module, name = top, *path.split(".")
                public += f'public_flat_rw -module "*{module}" -var "{name}"\n'
            sources = {f"{top}.vlt": waivers(top) + public} | sources
            if self.cpp:
                sources[_CPP] = self.cpp
                arguments.append(_CPP)
        arguments += self.build_arguments
        tool = require_tool(SIMULATORS[self.simulator][0])
        # Verilator's program links to cocotb's library, and Icarus's names its own modules, by their paths.
        key = hashlib.sha256(repr((tool, version("cocotb"), libs_dir, arguments, sources)).encode())
        folder = cache_dir() / "cocotb" / f"{top}-{self.simulator}-{key.hexdigest()[:20]}"
        program = folder / ("sim.vvp" if self._is_icarus else top)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not program.exists():
                self._compile(sources, arguments, program)
        return folder

    @cached_property
    def _counters(self) -> Mapping[str, str]:
        return find_counters(self.verilog, self.top) if self.counters is None else self.counters

    @property
    def _is_icarus(self) -> bool:
        return self.simulator == "icarus"

    def _compile(self, sources: Mapping[str, str], arguments: Sequence[str], program: Path) -> None:
        # With every signal kept, optimising the C++ costs more time than it saves.
        flags = f"OPT_FAST={'-O1' if self.ports else '-O0'} OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"
        with (
            tempfile.TemporaryDirectory(prefix="rocekit-cocotb-") as scratch,
            self._cocotb({"MAKEFLAGS": flags}) as runner,
        ):
            work = Path(scratch).resolve()
            for name, text in sources.items():
                (work / name).write_text(text, encoding="utf-8")
            try:
                runner.build(
                    sources=[work / name for name in sources if name != _CPP],
                    hdl_toplevel=self.top,
                    build_args=arguments,
                    build_dir=work,
                    timescale=("1ns", "1ps"),
                    waves=self.waves and not self._is_icarus,
                    log_file=work / LOG,
                )
            except RuntimeError:
                lines = (work / LOG).read_text(errors="replace").replace(f"{work}/", "").splitlines()
                if self.waves and re.search(r"(lz4|zlib)\.h|find -l(lz4|z)\b", "\n".join(lines)):
                    raise ToolError(_NO_COMPRESSORS.format(_verilator_prefix())) from None
                first = next((at for at, it in enumerate(lines) if "error" in it.lower()), 0)
                said = "\n".join(lines[first : first + 12])
                raise BuildError(f"{self.simulator} could not compile {self.top}.v:\n{said}") from None
            with atomic_path(program) as draft:
                shutil.copy(work / program.name, draft)

    @contextmanager
    def _cocotb(self, variables: Mapping[str, str]) -> Iterator[Any]:
        """cocotb's runner. It would let the environment overrule its arguments, and exit under pytest."""
        from cocotb_tools.runner import get_runner

        overruling = ("COCOTB_", "PYTEST_", "WAVES", "GUI")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(overruling)}
        # A conda Verilator calls its own compiler, which lies beside it.
        beside = require_tool(SIMULATORS[self.simulator][0]).path.parent
        kept["PATH"] = os.pathsep.join([*os.get_exec_path(), str(beside)])
        with mock.patch.dict(os.environ, kept | dict(variables), clear=True):
            runner = get_runner(self.simulator)
            runner.log.setLevel(logging.ERROR)
            yield runner


def _verilator_prefix() -> Path:
    return require_tool("verilator").path.resolve().parents[1]


def _fst_arguments() -> list[str]:
    """conda's compiler does not look for lz4 and zlib in its own prefix."""
    prefix = _verilator_prefix()
    linking = f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib"
    is_conda = (prefix / "conda-meta").is_dir()
    return ["--trace-fst", *["-CFLAGS", f"-idirafter{prefix}/include", "-LDFLAGS", linking] * is_conda]


def read_outcomes(journal: Path, results: Path, log: Path, status: int, seed: int) -> list[Outcome]:
    """From the files that a simulator has left, and its exit status."""
    events = [json.loads(line) for line in journal.read_text(encoding="utf-8").splitlines()]
    if not results.exists():
        return [_death(events, status, log, seed)]
    return _outcomes(results, [it["skipped"] for it in events if "skipped" in it], seed)


def _outcomes(results: Path, reasons: list[str], seed: int) -> list[Outcome]:
    outcomes = []
    for case in ElementTree.parse(results).iter("testcase"):
        failure, skipped, traceback = None, None, ""
        for fault in case.findall("failure") + case.findall("error"):
            failure, traceback = fault.get("message") or fault.get("type") or "failed", fault.text or ""
        if case.findall("skipped"):
            skipped = reasons.pop(0) if reasons else "no reason was given"
        outcomes.append(
            Outcome(case.attrib["name"], seed, failure, skipped, float(case.attrib["time"]), traceback)
        )
    return outcomes


def _death(events: list[dict[str, str]], status: int, log: Path, seed: int) -> Outcome:
    """The test in which the simulator died. cocotb then has no results of the others."""
    said = "\n".join(log.read_text(errors="replace").strip().splitlines()[-12:])
    started = [it["started"] for it in events if "started" in it]
    if not started:
        raise ToolError(f"the simulator ended before its first test:\n{said}")
    cause = "time stands still, as in a combinational loop" if status == -signal.SIGPROF else DIED
    return Outcome(started[-1], seed, cause, traceback=said)
