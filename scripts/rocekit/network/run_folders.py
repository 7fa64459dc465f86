"""The folders under ``runs/``, in which a job of many runs keeps each of them."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from rocekit.files import Outputs
from rocekit_spec.errors import InputError

RUNS = "runs"
_NAME = re.compile(r"(.*-[0-9a-f]{12})(-[0-9a-f]{8})?")


def run_name(words: Iterable[object], bundle: Mapping[str, bytes], version: str) -> str:
    """The ``words`` are for people. The hash that follows them is of all that decides the result."""
    digest = hashlib.sha256(version.encode())
    for content in bundle.values():
        digest.update(hashlib.sha256(content).digest())
    stem = re.sub(r"[^A-Za-z0-9.]+", "-", " ".join(map(str, words))).strip("-.")
    return f"{stem[-60:]}-{digest.hexdigest()[:12]}"


class RunFolders:
    """``job`` is that of the comparison in ``folder``."""

    def __init__(self, folder: Path, job: str, inputs: Collection[Path]) -> None:
        self.path = folder / RUNS
        self._job, self._inputs = f"{job} run", inputs

    def check(self) -> None:
        if self.path.is_symlink() or self.path.is_file():
            raise InputError(f"{self.path} is a link or a file: move it, or write to another place")

    def stored(self) -> dict[str, str]:
        """Each run's name, with its stem. A link, or a folder that the user has named, is not one of them."""
        folders = [] if self.path.is_symlink() else self.path.glob("*")
        names = (it.name for it in folders if it.is_dir() and not it.is_symlink())
        return {name: match[1] for name in names if (match := _NAME.fullmatch(name))}

    def outputs(self, name: str) -> Outputs:
        return Outputs(self.path / name, self._job, inputs=self._inputs)

    def read(self, name: str, file: str) -> bytes:
        return (self.path / name / file).read_bytes()

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.outputs(name).write({})
            for folder in (self.path / name, self.path):
                with suppress(OSError):  # It may hold other runs, or the user's files.
                    folder.rmdir()
