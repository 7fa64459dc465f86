"""A Verilated congestion core, just out of reset."""

from typing import Any, Self

from rocekit.export import export
from rocekit.harness.scoreboard import Record
from rocekit.harness.script import Script
from rocekit.harness.verilated import VerilatedRig
from rocekit.toolflow.core import Core
from rocekit_spec.congestion.codes import SENDERS_AN_ENTRY, Control
from rocekit_spec.registers import Access

CYCLES_A_TICK = 10
"""Ticks of 64 ns at 156.25 MHz."""
_DRAIN_CYCLES = 200


class Session:
    """Its RAMs are clear and no time has passed. ``settings`` has the value of each such register."""

    def __init__(self, core: Core, parameters: Any, settings: dict[str, int] | None = None) -> None:
        self.core, self.parameters = core, parameters
        self.rig = VerilatedRig(export(core, parameters))
        resets = {
            register.name: register.reset for register in self.rig.registers.with_access(Access.SETTING)
        }
        self.settings = resets | (settings or {})
        self.rig.write(**self.settings)
        script = self.rig.script()
        script.run(
            getattr(parameters, "connections", 0) + SENDERS_AN_ENTRY * getattr(parameters, "entries", 0)
        )
        self.rig.play(script)

    def script(self) -> Script:
        """One in which time passes."""
        script = self.rig.script()
        script.tick_every(CYCLES_A_TICK)
        return script

    def push(self, script: Script, stream: str, **fields: int) -> None:
        script.push(stream, self.rig.streams[stream].layout.pack(**fields))

    def open_all(self, connections: int, control: Control) -> Script:
        script = self.script()
        for connection in range(connections):
            self.push(script, "open", connection=connection, control=control)
        script.until("open", connections)
        return script

    def finish(self, script: Script) -> Record:
        """Play the script, stop the time, and let the outputs drain."""
        script.tick_every(0)
        script.run(_DRAIN_CYCLES + getattr(self.parameters, "connections", 0) * 4)
        return Record.play(self.rig, script)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.rig.close()
