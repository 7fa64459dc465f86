"""What each FPGA primitive in a mapped netlist costs."""

import re
from collections import Counter
from collections.abc import Mapping

from rocekit_spec.errors import ToolError

# A primitive's name, the resource that it takes, and how many.
_COSTS = [
    (r"LUT[1-6]|LUT6_2|INV", "logic_luts", 1),
    (r"CCU2C", "logic_luts", 2),
    (r"SRLC?(16|32)E|RAM(32|64)X1S", "memory_luts", 1),
    (r"RAM(32|64)X1D|RAM128X1S", "memory_luts", 2),
    (r"RAM(32|64)M|RAM128X1D|RAM256X1S", "memory_luts", 4),
    (r"RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW|RAM256X1D|RAM512X1S", "memory_luts", 8),
    (r"TRELLIS_DPR16X4", "memory_luts", 6),  # Four hold the bits, and the write port takes two more.
    (r"FD[RSCP]E(_1)?|LD[CP]E|TRELLIS_FF", "ffs", 1),
    (r"RAMB18E[12]|DP16KD|PDPW16KD", "block_rams", 1),
    (r"RAMB36E[12]", "block_rams", 2),
    (r"URAM288", "ultra_rams", 1),
    (r"DSP48E[12]|MULT18X18D", "dsps", 1),
    (r"CARRY[48]|MUXF[789]|PFUMX|L6MUX21|VCC|GND", "logic_luts", 0),  # Fixed logic beside the LUTs.
]


def count_resources(cells: Mapping[str, int]) -> Counter[str]:
    """The total of each resource in ``_COSTS``, from counts by primitive.

    An unknown primitive is an error, since leaving it out would flatter the design.
    """
    used: Counter[str] = Counter()
    for name, count in cells.items():
        for pattern, resource, cost in _COSTS:
            if re.fullmatch(pattern, name):
                used[resource] += cost * count
                break
        else:
            raise ToolError(f"Yosys used the primitive {name}, whose cost is unknown: add it to {__name__}")
    return used
