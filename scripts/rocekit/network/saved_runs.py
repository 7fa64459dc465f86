"""Runs that a job asks for as it goes: each is made once, saved as it finishes, and found again later."""

import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rocekit.console import progress_by_share
from rocekit.files import cache_dir, file_digest
from rocekit.native import source_hash
from rocekit.network.interrupts import Interrupts
from rocekit.network.progress import of_many
from rocekit.network.run_folders import RunFolders, run_name
from rocekit.network.sources import unused_modules
from rocekit.network.workers import Files, run_bundles
from rocekit_sim.scenario.loading import Scenario
from rocekit_spec.errors import InputError, ToolError

Result = dict[str, Any]
Task = Callable[[Files], Result]
"""A function of a module, which a worker calls with a scenario's bundle. JSON must hold its result."""

FORMAT = 1
RESULT_FILE = "result.json"


class SavedRuns:
    """In ``folder``, or in the cache under the name ``job``. No run is ever removed.

    A run's name has a hash of its scenario, its task and the sources that it depends on, so only a true match
    is reused. A scenario may not have a plugin, whose own reading is not watched here.
    """

    def __init__(
        self, job: str, folder: Path | None = None, *, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        self.folder = Path(folder) if folder else cache_dir() / job
        self.made: set[str] = set()
        self.reused: set[str] = set()
        self._jobs, self._scheduler = jobs, scheduler
        self._folders = RunFolders(self.folder, "saved", ())
        self._folders.check()
        self._sources = source_hash(everything=True)

    def results(self, task: Task, scenarios: Sequence[Scenario], title: str) -> list[Result | InputError]:
        """Each scenario's result, or why it was refused. ``title`` heads the progress bar."""
        bundles = [scenario.bundle() for scenario in scenarios]
        names = self._names(task, scenarios, bundles)
        found: dict[str, Result | InputError] = {
            name: result for name in names if (result := self._read(name)) is not None
        }
        self.reused |= found.keys() - self.made
        if pending := {name: it for name, it in zip(names, bundles, strict=True) if name not in found}:
            found |= self._simulate(task, pending, title)
        return [found[name] for name in names]

    def _names(self, task: Task, scenarios: Sequence[Scenario], bundles: list[Files]) -> list[str]:
        unused = [unused_modules(scenario.settings) for scenario in scenarios]
        sources = {it: source_hash(everything=True, without=it) for it in set(unused)}
        # This process still runs the old code, whose results would be saved under the new name.
        if source_hash(everything=True) != self._sources:
            raise ToolError("rocekit's sources changed while it ran: give the same command again")
        maker = f"{FORMAT} {task.__name__} {file_digest(Path(inspect.getfile(task)))}"
        return [
            run_name([it.name, it.recovery, it.cc, it.seed], bundle, f"{maker} {sources[modules]}")
            for it, bundle, modules in zip((one.settings for one in scenarios), bundles, unused, strict=True)
        ]

    def _read(self, name: str) -> Result | None:
        folder = self._folders.path / name
        if folder.is_symlink() or folder.is_file():
            raise InputError(f"{folder} is a link or a file: move it, or write to another place")
        if not folder.is_dir() or RESULT_FILE not in self._folders.outputs(name).unchanged():
            return None
        saved = json.loads(self._folders.read(name, RESULT_FILE))
        return saved["result"] if saved["format"] == FORMAT else None

    def _simulate(self, task: Task, pending: dict[str, Files], title: str) -> dict[str, Result | InputError]:
        names, bundles = list(pending), list(pending.values())
        for name in names:
            self._folders.outputs(name).check([RESULT_FILE, *pending[name]])
        found: dict[str, Result | InputError] = {}
        with Interrupts(None), progress_by_share(f"{title}: simulating {len(names):,} runs") as show:
            advance = of_many(len(names), show)
            for index, result in run_bundles(
                task, bundles, jobs=self._jobs, scheduler=self._scheduler, on_progress=advance
            ):
                name = names[index]
                found[name] = result if isinstance(result, InputError) else self._save(name, pending, result)
                advance(index, 1.0)
        return found

    def _save(self, name: str, bundles: dict[str, Files], result: Result) -> Result:
        """Returns the result as a later job will read it."""
        content = json.dumps({"format": FORMAT, "result": result})
        self._folders.outputs(name).write({**bundles[name], RESULT_FILE: content.encode()})
        self.made.add(name)
        return dict(json.loads(content)["result"])
