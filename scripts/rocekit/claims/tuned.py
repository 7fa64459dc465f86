"""The file of tuned settings: ``tune --scheme`` writes one, and the rows read the one that is bundled."""

import functools
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import tomli_w

from rocekit.claims.cells import FIRST_TUNING_SEED, Changes
from rocekit.claims.search import BUDGET, Found, search
from rocekit.claims.spaces import find_space
from rocekit.files import Outputs
from rocekit.network.saved_runs import SavedRuns
from rocekit_spec.errors import InputError

TUNED_FILE = "tuned.toml"
BUNDLED_TUNED = Path(__file__).parent / "bundled" / TUNED_FILE
_VERSION = 1


def tune_schemes(
    schemes: Sequence[str], runs: SavedRuns, *, budget: int = BUDGET, seed: int = FIRST_TUNING_SEED
) -> dict[str, dict[str, Found]]:
    """Search each scheme on each of its courses, and write ``tuned.toml`` beside the runs."""
    spaces = {scheme: find_space(scheme) for scheme in schemes}
    if seed < FIRST_TUNING_SEED:
        raise InputError(
            f"--seed {seed}: give {FIRST_TUNING_SEED} or more. Lower seeds are kept for reporting"
        )
    outputs = Outputs(runs.folder, "tune", [TUNED_FILE])
    found = {
        scheme: {
            it.name: search(space, it, runs, title=f"{scheme} on the {it.name}", budget=budget, seed=seed)
            for it in space.courses
        }
        for scheme, space in spaces.items()
    }
    options = " ".join(f"--scheme {scheme}" for scheme in spaces)
    data: dict[str, object] = {
        "version": _VERSION,
        "command": f"rocekit tune {options} --budget {budget} --seed {seed}",
    }
    for scheme, courses in found.items():
        data[scheme] = {
            course: {key: value for key, value in asdict(it).items() if value is not None}
            for course, it in courses.items()
        }
    outputs.write({TUNED_FILE: tomli_w.dumps(data).encode()})
    return found


@functools.cache
def tuned_settings(scheme: str, course: str = "fabric") -> Changes:
    data = tomllib.loads(BUNDLED_TUNED.read_text())
    if data.get("version") != _VERSION or course not in data.get(scheme, {}):
        raise InputError(
            f"{BUNDLED_TUNED} is not of version {_VERSION}, or lacks {scheme} on the {course}: "
            "install rocekit again, or write that file with `rocekit tune --scheme`"
        )
    return dict(data[scheme][course]["settings"])
