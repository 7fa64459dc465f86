"""The endpoint's registers, codes and queue entries, for a driver in C."""

from enum import IntEnum, IntFlag

from rocekit_spec.congestion.codes import Control
from rocekit_spec.endpoint import entries
from rocekit_spec.endpoint.codes import Command, Form, Rights, Routing, Status
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.registers import IDENTITY, RNR_CODE_0, VERSION, endpoint_registers
from rocekit_spec.layout import Field, Layout
from rocekit_spec.sack.codes import State, Work
from rocekit_spec.sack.parameters import TICKS_IN_A_CONTROLLER_TICK
from rocekit_spec.sack.registers import CLEAR_AND_START

_CODES: dict[str, type[IntEnum] | type[IntFlag]] = {
    "command": Command,
    "form": Form,
    "rights": Rights,
    "status": Status,
    "work": Work,
    "congestion": Control,
    "routing": Routing,
    "state": State,
}
_STRUCTURES = {
    "send_entry": (entries.SEND_ENTRY, entries.ENTRY_BYTES),
    "receive_entry": (entries.RECEIVE_ENTRY, entries.ENTRY_BYTES),
    "buffer": (entries.BUFFER, entries.BUFFER_BYTES),
    "completion_entry": (entries.COMPLETION_ENTRY, entries.COMPLETION_BYTES),
}
_CONSTANTS = {
    "SEND_ENTRY_FORM_SHIFT": entries.FORM_SHIFT,
    "INLINE_BYTES": entries.INLINE_BYTES,
    "LIST_ALIGNMENT": entries.LIST_ALIGNMENT,
    "PAGE_SHIFT": entries.PAGE_SHIFT,
    "UNSHARED_KEY": entries.UNSHARED_KEY,
    "KEY_TAG_BITS": entries.KEY_TAG_BITS,
    "DISJOINT_FROM_ALL": entries.DISJOINT_FROM_ALL,
    "MAX_QUEUE_ORDER": entries.MAX_QUEUE_ORDER,
    "MAX_COMPLETION_QUEUE_ORDER": entries.MAX_COMPLETION_QUEUE_ORDER,
    "RNR_CODE_0": RNR_CODE_0,
    "CLEAR_AND_START": CLEAR_AND_START,
    "TICKS_IN_A_CONTROLLER_TICK": TICKS_IN_A_CONTROLLER_TICK,
}
_WHOLE = (8, 16, 32, 64)


def c_header(parameters: EndpointParameters) -> str:
    """C99 and C++, for a little-endian host. It has no bit fields, whose order a compiler may choose."""
    lines = [
        "/* The registers and queue entries of rocekit_endpoint, for a little-endian host. Generated.",
        " * SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */",
        "#ifndef ROCEKIT_ENDPOINT_H",
        "#define ROCEKIT_ENDPOINT_H",
        "",
        "#ifdef __KERNEL__",
        "#include <linux/types.h>",
        "#else",
        "#include <stdint.h>",
        "#endif",
        "",
        f"#define ROCEKIT_IDENTITY {IDENTITY:#x}u",
        f"#define ROCEKIT_VERSION {VERSION}u",
        "#define ROCEKIT_DOORBELL(connection, posted) ((uint32_t)(uint16_t)(posted) << 16 | (connection))",
        "#define ROCEKIT_COMMAND(code, index) ((uint32_t)(code) << 24 | (index))",
        f"#define ROCEKIT_SEND_ENTRY_APART {entries.APART:#x}u /* in the opcode of a READ or an atomic */",
        *(f"#define ROCEKIT_{name} {value:#x}u" for name, value in _CONSTANTS.items()),
        "#define ROCEKIT_ARM(queue, seen) ((uint32_t)(uint16_t)(seen) << 16 | (queue))",
        "",
        "/* Byte offsets of the 32-bit registers. */",
    ]
    for it in endpoint_registers(parameters):
        lines.append(
            f"#define ROCEKIT_REG_{it.name.upper()} {it.address:#05x} /* {it.access.value}: {it.meaning} */"
        )
    for name, codes in _CODES.items():
        members = (
            f"    ROCEKIT_{name.upper()}_{key} = {int(code)}," for key, code in codes.__members__.items()
        )
        lines += ["", f"enum rocekit_{name} {{", *members, "};"]
    for name, (layout, size) in _STRUCTURES.items():
        lines += ["", *_structure(name, layout, size)]
    return "\n".join([*lines, "", "#endif", ""])


def _structure(name: str, layout: Layout, size: int) -> list[str]:
    """Fields that are no C type share a member ``bits``, and get a shift and a mask each."""
    members, macros = [], []
    sharing: list[Field] = []
    for field in layout.fields:
        sharing.append(field)
        width = sum(each.width for each in sharing)
        if width not in _WHOLE or (len(sharing) > 1 and _next_is_odd(layout, field)):
            continue
        if len(sharing) == 1:
            members.append(f"    uint{width}_t {field.name}; /* {field.meaning} */")
        else:
            members.append(f"    uint{width}_t bits;")
            for each in sharing:
                macro, shift = (
                    f"ROCEKIT_{name}_{each.name}".upper(),
                    sum(it.width for it in sharing[: sharing.index(each)]),
                )
                macros.append(f"#define {macro}_SHIFT {shift} /* {each.meaning} */")
                macros.append(f"#define {macro}_MASK {(1 << each.width) - 1 << shift:#x}u")
        sharing = []
    if spare := size - layout.width // 8:
        members.append(f"    uint8_t unused[{spare}];")
    return [f"struct rocekit_{name} {{", *members, "};", *macros]


def _next_is_odd(layout: Layout, field: Field) -> bool:
    later = layout.fields[layout.fields.index(field) + 1 :]
    return bool(later) and later[0].width not in _WHOLE
