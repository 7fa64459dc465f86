"""State that a bench cannot reach by a core's ports: the first contents of RAMs, and counters' high bits."""

import re
from collections import Counter

from rocekit.toolflow.verilog import ZEROED_RAM

_RAM = re.compile(r"^  reg \[(\d+):0\] (\S+ ?) \[(\d+):0\];\n(?!  initial )", re.MULTILINE)
_MODULE = re.compile(r"^module \\?(\S+) ?\(.*?^endmodule", re.MULTILINE | re.DOTALL)
_SELF_CHECKED = re.compile(r"(marker\w*\.notices|atomics\.recent\.latest)$")
"""Any value will do in these RAMs, but X does not. PACC and NetCC compare a bit of theirs with its own copy.
The endpoint's holds pointers, each of which counts only if the entry that it names points back.
"""


def with_unknown_rams(verilog: str) -> str:
    """Each RAM that would start as zeros is full of X."""
    bare = ZEROED_RAM.sub("", verilog)
    return _MODULE.sub(lambda it: with_noisy_rams(it[0]) if _SELF_CHECKED.search(it[1]) else it[0], bare)


def with_noisy_rams(verilog: str) -> str:
    """The same for a simulator that has no X. The noise is the same in every run."""
    rams = 0

    def fill(declaration: re.Match[str]) -> str:
        nonlocal rams
        rams += 1
        words, name, last = int(declaration[1]) // 32 + 1, declaration[2], declaration[3]
        row = f"_noisy_row_{rams}"
        noise = f"(({row} + 32'd{rams}) * ({row} + 32'h2545f491) * 32'h9e3779b1)"
        loop = f"for ({row} = 0; {row} <= {last}; {row} = {row} + 1)"
        value = f"{{{words}{{{noise} ^ {noise} >> 16}}}}"
        return f"{declaration[0]}  integer {row};\n  initial {loop} {name}[{row}] = {value};\n"

    return _RAM.sub(fill, ZEROED_RAM.sub("", verilog))


def find_counters(verilog: str, top: str) -> dict[str, str]:
    """Each counter, with the path of its register below the top.

    A module's name is its own path, and a counter has a register for its pulse beside it.
    """
    found = [
        (name, f"{module[1].removeprefix(f'{top}.')}.{name}")
        for module in _MODULE.finditer(verilog)
        if module[1].startswith(f"{top}.")
        for name in re.findall(r"^  reg (\w+)_pulse\b", module[0], re.MULTILINE)
        if f"  reg [31:0] {name} " in module[0]
    ]
    uses = Counter(name for name, _ in found)
    return {name: path for name, path in found if uses[name] == 1}
