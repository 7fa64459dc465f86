"""What ``claims`` and ``tune --scheme`` tell the user about their saved runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rocekit.console import note
from rocekit.network.interrupts import Interrupts

if TYPE_CHECKING:
    from rocekit.network.saved_runs import SavedRuns


@contextmanager
def resumable(
    job: str, folder: Path | None, jobs: int | None, scheduler: str | None
) -> Iterator["SavedRuns"]:
    from rocekit.network.saved_runs import SavedRuns

    runs = SavedRuns(job, folder, jobs=jobs, scheduler=scheduler)
    try:
        with Interrupts(None):
            yield runs
    except KeyboardInterrupt:
        count = len(runs.made | runs.reused)
        note(f"Stopped. {count:,} runs are in {runs.folder}, and the same command goes on from them.")
        raise
    if runs.reused:
        note(f"{len(runs.reused):,} of {len(runs.made | runs.reused):,} runs were already in {runs.folder}.")
