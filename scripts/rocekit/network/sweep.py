"""Sweeps: every combination of some settings, each kept as it finishes, and one comparison at the end."""

import hashlib
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from rocekit.files import Outputs, locked
from rocekit.native import source_hash
from rocekit.network.changes import MAX_RUNS
from rocekit.network.interrupts import Interrupts
from rocekit.network.plugins import Checker, changed_module, watching
from rocekit.network.progress import of_many
from rocekit.network.run_folders import RUNS, RunFolders, run_name
from rocekit.network.workers import DEPENDENCIES_FILE, run_bundles, watched_results
from rocekit_sim.report.comparison import ComparedRun
from rocekit_sim.report.names import FLOWS_FILE, SUMMARY_FILE, comparison_names
from rocekit_sim.scenario.loading import load_scenario, split_plugin
from rocekit_sim.scenario.simulation import check
from rocekit_spec.errors import InputError


class Sweep:
    """A run's folder is named by a hash of its inputs and of the simulator, so only a true match is reused.

    A plugin's run adds a hash of what the plugin read. ``pending`` lists the runs that the folder lacks.
    ``job`` names the command in the folder's record. A ``brief`` sweep writes only each run's summary.
    """

    def __init__(
        self,
        source: str | None,
        fixed: Mapping[str, object],
        varied: Mapping[str, Sequence[object]],
        folder: Path,
        *,
        job: str = "sweep",
        pdf: bool = False,
        brief: bool = False,
    ) -> None:
        count = math.prod(len(values) for values in varied.values())
        if count > MAX_RUNS:
            raise InputError(
                f"--vary makes {count:,} runs with its seeds, and a sweep holds {MAX_RUNS:,}. Split it"
            )
        self.folder = Path(folder)
        self.compared_in: Path | None = None
        """The folder that has the comparison, once it is written."""
        self._job, self._pdf, self.brief = job, pdf, brief
        self.points = [
            dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())
        ]
        self._scenarios = [load_scenario(source, {**fixed, **point}) for point in self.points]
        shared: dict[bytes, bytes] = {}  # One copy of a large flow file serves every run.
        self._bundles = [
            {name: shared.setdefault(content, content) for name, content in scenario.bundle().items()}
            for scenario in self._scenarios
        ]
        version = source_hash(everything=True)
        self._names = [
            run_name(point.values(), bundle, version)
            for point, bundle in zip(self.points, self._bundles, strict=True)
        ]
        self._inputs = {path for scenario in self._scenarios for path in scenario.inputs()}
        plugins = [split_plugin(scenario.settings.cc) for scenario in self._scenarios]
        self._plugins = [plugin[0].absolute() if plugin else None for plugin in plugins]
        self._folders = RunFolders(self.folder, job, self._inputs)
        self._done: dict[int, str] = {}
        self._find_done()

    @property
    def pending(self) -> list[int]:
        return [index for index in range(len(self.points)) if index not in self._done]

    def check(self) -> Outputs:
        """Refuse now what is in the way, or wrong with the first pending run. Most mistakes are in all."""
        outputs = Outputs(self.folder, self._job, comparison_names(pdf=self._pdf), inputs=self._inputs)
        self._folders.check()
        if self.pending:
            self._check(self.pending[0])
        return outputs

    def run(
        self,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        on_run: Callable[[], None] = lambda: None,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> list[ComparedRun]:
        """Make the pending runs, write the comparison, and remove the runs that it does not show.

        After Ctrl-C or SIGTERM it compares the runs that finished, and raises ``KeyboardInterrupt``.
        """
        outputs = self.check()
        self._folders.path.mkdir(parents=True, exist_ok=True)
        with (
            Interrupts(None),
            locked(self._folders.path),
        ):  # Another sweep would take these runs for old ones.
            self._find_done()
            wanted = set(self._names)
            for name in self._others():
                self._folders.outputs(name).check([SUMMARY_FILE] if name in wanted else [])
            try:
                failures = self._simulate(jobs, scheduler, on_run, on_progress)
            except KeyboardInterrupt:
                self._compare(outputs, is_partial=True)
                raise
            if runs := self._compare(outputs, is_partial=False):
                self._folders.remove(self._others())
        if failures:
            index = min(failures)
            point = ", ".join(f"{name}={value}" for name, value in self.points[index].items())
            try:
                self._check(index)  # This names the user's own files, not a worker's copies.
            except InputError as error:
                failures[index] = error
            raise InputError(
                f"{len(failures)} of {len(self.points)} runs failed. With {point}: {failures[index]}"
            )
        return runs

    def _compare(self, outputs: Outputs, *, is_partial: bool) -> list[ComparedRun]:
        read = self._folders.read
        plugged = [name for index, name in self._done.items() if self._plugins[index]]
        if changed := changed_module(read(name, DEPENDENCIES_FILE) for name in plugged):
            raise InputError(f"{changed} changed during the sweep, so its runs differ: run it again")
        runs = [
            ComparedRun(self.points[index], f"{RUNS}/{name}", json.loads(read(name, SUMMARY_FILE)))
            for index, name in sorted(self._done.items())
        ]
        if runs and not self.brief:
            # It brings matplotlib, which a refusal does not need.
            from rocekit_sim.report.comparison_page import comparison_files

            place = outputs.partial_place() if is_partial else self.folder
            files = comparison_files(
                self._scenarios[0].settings.name or "Sweep",
                runs,
                lambda run: (self.folder / run.folder / FLOWS_FILE).read_bytes(),
                missing=[self.points[index] for index in self.pending],
                root="../" * (place != self.folder),
                pdf=self._pdf,
            )
            outputs.write_partial(files) if is_partial else outputs.write(files)
            self.compared_in = place
        return runs

    def _simulate(
        self,
        jobs: int | None,
        scheduler: str | None,
        on_run: Callable[[], None],
        on_progress: Callable[[float], None],
    ) -> dict[int, InputError]:
        """Returns the failures."""
        pending, failures = self.pending, {}
        work = [(self._bundles[index], self._plugins[index]) for index in pending]
        task, advance = partial(watched_results, brief=self.brief), of_many(len(work), on_progress)
        for place, result in run_bundles(task, work, jobs=jobs, scheduler=scheduler, on_progress=advance):
            index = pending[place]
            if isinstance(result, InputError):
                failures[index] = result
            else:
                name = self._names[index]
                if DEPENDENCIES_FILE in result:
                    name += f"-{hashlib.sha256(result[DEPENDENCIES_FILE]).hexdigest()[:8]}"
                self._folders.outputs(name).write(result, copies=self._scenarios[index].copies())
                self._done[index] = name
            advance(place, 1.0)
            on_run()
        return failures

    def _check(self, index: int) -> None:
        plugin = self._plugins[index]
        with watching(plugin) if plugin else nullcontext():
            check(self._scenarios[index])

    def _find_done(self) -> None:
        checker, stored = Checker(), defaultdict(list)
        for name, stem in self._folders.stored().items():
            stored[stem].append(name)
        self._done = {}
        for index, (stem, plugin) in enumerate(zip(self._names, self._plugins, strict=True)):
            for name in stored[stem]:
                files = self._folders.outputs(name).unchanged()
                if (DEPENDENCIES_FILE if plugin else SUMMARY_FILE) in files and (
                    not plugin or checker.still_true(self._folders.read(name, DEPENDENCIES_FILE), plugin)
                ):
                    self._done[index] = name

    def _others(self) -> list[str]:
        return sorted(self._folders.stored().keys() - self._done.values())
