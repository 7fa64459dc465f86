"""Which modules mypyc compiles, and how. setup.py runs this file too, so it imports nothing of ours."""

import os
import sys
from pathlib import Path
from typing import Any

FAMILIES = ["congestion", "flow", "infiniband", "uet"]
"""Each is a folder of ``net/`` and of ``model/``, on which the core of the simulator does not depend."""

_CORE = ["net/*.py", "model/sack/*.py", "model/irn/*.py"]
_SHARED_MODELS = ["congestion/control", "congestion/ecn", "congestion/paths", "flow/buffer", "flow/pfc"]


def groups(spec: Path, sim: Path) -> dict[str, dict[str, Path]]:
    """The modules and files of the core and of each family, given the folders of the two packages."""

    def modules(patterns: list[str]) -> dict[str, Path]:
        paths = sorted(path for pattern in patterns for path in sim.glob(pattern) if path.stem != "__init__")
        return {".".join([sim.name, *path.relative_to(sim).with_suffix("").parts]): path for path in paths}

    core = {"rocekit_spec.psn": spec / "psn.py", "rocekit_spec.sack.codes": spec / "sack" / "codes.py"}
    core |= modules([*_CORE, *(f"model/{name}.py" for name in _SHARED_MODELS)])
    found = {"core": core}
    for family in FAMILIES:
        own = modules([f"net/{family}/*.py", f"model/{family}/*.py"])
        found[family] = {name: path for name, path in own.items() if name not in core}
    return found


def sources(spec: Path, sim: Path, families: list[str] = FAMILIES) -> dict[str, Path]:
    found = groups(spec, sim)
    return {name: path for group in ["core", *families] for name, path in found[group].items()}


def extensions(spec: Path, sim: Path, apart: list[str] | None = None) -> list[Any]:
    """One library of everything, which runs fastest; or one each for the core and the families ``apart``."""
    from mypyc.build import mypycify

    os.environ["MYPYPATH"] = os.pathsep.join([str(spec.parent), str(sim.parent)])
    options = ["--config-file=", "--follow-imports=silent", "--no-sqlite-cache"]
    files = [str(path) for path in sources(spec, sim, FAMILIES if apart is None else apart).values()]
    if apart is None:
        modules = mypycify(
            [*options, *files], opt_level="2", debug_level="0", group_name="rocekit_sim.native"
        )
    else:
        libraries: list[tuple[list[str], str | None]] = [
            ([str(path) for path in group.values()], f"rocekit_sim.native_{name}")
            for name, group in groups(spec, sim).items()
            if group and name in ("core", *apart)
        ]
        modules = mypycify([*options, *files], opt_level="1", debug_level="0", separate=libraries)
    if sys.platform != "win32":
        for module in modules:
            # A fused multiply-add rounds differently from Python, and the results must be the same.
            module.extra_compile_args = [
                *module.extra_compile_args,
                "-ffp-contract=off",
                "-fno-semantic-interposition",
                "-fno-plt",
            ]
    return modules


if __name__ == "__main__":
    from setuptools import setup

    built = extensions(Path("rocekit_spec"), Path("rocekit_sim"), sys.argv[1:] or None)
    setup(ext_modules=built, packages=[], script_args=["build_ext", "--build-lib", "built"])
    Path("built.txt").write_text("\n".join(module.name for module in built))
