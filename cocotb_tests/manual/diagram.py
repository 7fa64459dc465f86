"""Records what crosses a core's ports, and draws it as a timing diagram with a key."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

import cocotb
from cocotb.triggers import RisingEdge

from rocekit.verify.testbench.given import given, given_core

DRAWING = "diagram.md"
_CELL = 4


@dataclass
class Transfer:
    """One word, or the beats of one frame."""

    port: str
    cycles: list[int]
    text: str


class Recorder:
    """Each keyword names a stream to draw, and gives the function that describes its words or frames.

    A function that returns None leaves that word out.
    """

    def __init__(self, dut, **describers):
        self.dut, self.describers = dut, describers
        self.streams = given_core().streams(given())
        self.rows, self.buses, self.transfers = list(describers), {}, []
        self._cycle, self._open = 0, defaultdict(list)
        cocotb.start_soon(self._watch())

    def add_bus(self, name, sample, describe, *, after):
        """For ports that are no stream. ``sample`` gives None while they are idle."""
        self.rows.insert(self.rows.index(after) + 1 if after else 0, name)
        self.buses[name] = sample, describe

    def write(self):
        Path(DRAWING).write_text(draw(self.rows, self.transfers), encoding="utf-8")

    async def _watch(self):
        while True:
            await RisingEdge(self.dut.clk)
            self._cycle += 1
            for name in self.describers:
                self._sample_stream(self.streams[name])
            for name, (sample, describe) in self.buses.items():
                if (word := sample()) is not None:
                    self._open[name].append((self._cycle, word))
                elif self._open[name]:
                    self._close(name, describe)

    def _sample_stream(self, port):
        handshake = ["tvalid"] if port.is_monitor else ["tvalid", "tready"]
        if not all(getattr(self.dut, f"{port.prefix}_{it}").value for it in handshake):
            return
        # Bytes that a beat leaves out may be X.
        values = ((getattr(self.dut, name).value.resolve("zeros"), low) for name, low, _ in port.signals)
        word = sum(int(value) << low for value, low in values)
        self._open[port.name].append((self._cycle, word))
        describe, layout = self.describers[port.name], port.layout
        if not port.is_frames:
            self._close(port.name, lambda words: describe(layout.unpack(words[0])))
        elif layout.get(word, "last"):
            self._close(port.name, lambda words: describe(_frame(layout, words)))

    def _close(self, name, describe):
        cycles, words = zip(*self._open.pop(name), strict=True)
        if text := describe(words):
            self.transfers.append(Transfer(name, list(cycles), text))


def _frame(layout, words):
    """A bit of ``keep`` stands for a byte, or on PCIe for four."""
    data, keep = (field.width for field in layout.fields[:2])
    beats, lane = map(layout.unpack, words), data // 8 // keep
    return b"".join(
        it["data"].to_bytes(data // 8, "little")[: lane * it["keep"].bit_length()] for it in beats
    )


def draw(rows, transfers):
    """Markdown. Cycle 0 is the first transfer's, and ``~`` stands for cycles in which nothing changes."""
    transfers = sorted(transfers, key=lambda it: (it.cycles[0], rows.index(it.port)))
    lettered = list(zip(ascii_uppercase[: len(transfers)], transfers, strict=True))
    start = transfers[0].cycles[0]
    busy = {(it.port, cycle): (letter, it) for letter, it in lettered for cycle in it.cycles}
    columns = _columns(sorted({cycle for it in transfers for cycle in (it.cycles[0], it.cycles[-1])}))
    lines = {
        "cycle": ["  " if cycle is None else str(cycle - start).center(_CELL) for cycle in columns],
        "clk": ["~ " if cycle is None else "/‾\\_" for cycle in columns],
    }
    for row in rows:
        lines[row] = [_cell(busy, row, cycle, columns[at - 1]) for at, cycle in enumerate(columns)]
    margin = max(map(len, lines)) + 2
    wave = [(name.ljust(margin) + "".join(cells)).rstrip() for name, cells in lines.items()]
    key = [
        f"| {letter} | {' to '.join(str(n - start) for n in sorted({it.cycles[0], it.cycles[-1]}))} "
        f"| `{it.port}` | {it.text} |"
        for letter, it in lettered
    ]
    return "\n".join(
        ["```text", *wave, "```", "", "| | Cycle | Port | Carries |", "|---|---|---|---|", *key, ""]
    )


def _columns(edges):
    """The cycles to draw, with None for each run that is left out."""
    columns = edges[:1]
    for cycle in edges[1:]:
        between = range(columns[-1] + 1, cycle)
        columns += [*between, cycle] if len(between) <= 1 else [None, cycle]
    return columns


def _cell(busy, row, cycle, before):
    if cycle is None:
        return "~=" if (row, before + 1) in busy else "~-"
    if (row, cycle) not in busy:
        return "-" * _CELL
    letter, it = busy[row, cycle]
    head = f"<{letter}" if cycle == it.cycles[0] else ""
    return head.ljust(_CELL - 1, "=") + (">" if cycle == it.cycles[-1] else "=")
