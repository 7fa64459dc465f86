"""The NIC design: its Vivado project, and under Verilator all of it but the vendor's two blocks."""

import dataclasses
import json
import random
import re

import pytest
from amaranth import ClockSignal, Module
from amaranth.lib import wiring
from typer.testing import CliRunner

from rocekit.board import build as flow
from rocekit.cli import app
from rocekit.harness.build import build_model, can_verilate
from rocekit.harness.world import World
from rocekit.pcie.cards import Card, Slot
from rocekit.pcie.simulation import Host
from rocekit.toolflow.verilog import to_verilog
from rocekit_boards.description.boards import BOARDS
from rocekit_boards.design.nic import NicDesign
from rocekit_boards.pcie import Nic
from rocekit_boards.platforms.pcie_block import block_stub
from rocekit_boards.verbs import Rights
from rocekit_hw.bus.flat import FlatCore
from rocekit_spec.errors import InputError
from rocekit_spec.pcie.streams import PCIE_STREAMS
from tests.rocekit.board.building import check_pins
from tests.rocekit.pcie.sizes import SMALL


@pytest.mark.full
def test_the_project_has_the_pcie_block_its_pins_and_only_safe_crossings(monkeypatch, tmp_path):
    monkeypatch.setattr(flow, "find_tool", lambda name: None)
    options = ["--board", "rk-xcku5p", "--design", "nic", "-o", str(tmp_path), "--json"]
    done = CliRunner().invoke(app, ["board", "build", *options, *(f"--set={it}" for it in SMALL.split())])
    assert done.exit_code == 0 and "has never been built" in done.stderr, done.stderr
    assert {it["kind"] for it in json.loads(done.stdout)["crossings"]} == {"synchroniser", "reset", "memory"}
    check_pins(tmp_path)
    verilog, pins = ((tmp_path / f"rocekit_board.{it}").read_text() for it in ("v", "xdc"))
    assert re.search(r'LOC AB2 \[get_ports "pcie_0__rx__p\\\[0', pins) and re.search(
        r"period 10\.0.*pcie_clk", pins
    )
    used = re.findall(r"\.(\w+)\(", re.search(r"rocekit_pcie \w+ \(.*?\n  \);", verilog, re.S)[0])
    assert sorted(used) == sorted(re.findall(r"\] (\w+)", block_stub()))
    script = (tmp_path / "pcie.tcl").read_text()
    assert all(it in script for it in ("never been through Vivado", "WIDTH {X4}", "freq {125}", "{256_bit}"))
    assert 'source "pcie.tcl"' in (tmp_path / "rocekit_board.tcl").read_text()


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="4 or 8 lanes"):
        dataclasses.replace(BOARDS["rk-xcku5p"].nic, lanes=2)
    with pytest.raises(InputError, match="no design for ecp5-evn called 'nic'"):
        flow.configure(BOARDS["ecp5-evn"], design="nic")
    with pytest.raises(InputError, match="no effect on the nic design"):
        flow.configure(BOARDS["rk-xcku5p"], design="nic", logic=["mine.v"])


class LoopedBack(wiring.Component):
    def __init__(self, parameters):
        self.design = NicDesign(parameters)
        super().__init__({name: it for name, it in self.design.signature.members.items() if name != "port"})

    def elaborate(self, platform):
        m, port = Module(), self.design.port
        m.submodules.design = self.design
        m.d.comb += [port.rx_lanes.eq(port.tx_lanes), port.rx_clk.eq(ClockSignal())]
        inner = {path: value for path, _, value in self.design.signature.flatten(self.design)}
        for path, member, value in self.signature.flatten(self):
            m.d.comb += inner[path].eq(value) if member.flow is wiring.In else value.eq(inner[path])
        return m


@pytest.mark.full
@pytest.mark.skipif(not can_verilate(), reason="needs Verilator")
def test_messages_cross_both_clocks_and_the_port_before_and_after_a_pcie_reset():
    parameters = flow.configure(BOARDS["rk-xcku5p"], design="nic", assignments=SMALL.split()).nic
    world = World({"clk": 6400, "pcie_clk": 10**12 // parameters.pcie_clock_hz})
    node = world.add_node(
        build_model("looped", to_verilog(FlatCore(LoopedBack(parameters), PCIE_STREAMS), "looped"))
    )
    card = Card(node, parameters.nic, Slot(lanes=parameters.lanes))
    card.pcie.call("part_clock", 1)
    host = Host(card, range(1 << 20, 2 << 20), lambda: world.run(200))
    node.call("pin_set", "uart_rx", 1)
    world.reset(16)
    for _ in range(2):
        node.call("pin_set", "pcie_rst", 1)
        world.run(2000)
        node.call("pin_set", "pcie_rst", 0)
        nic = Nic(
            host, memory=host.addresses, side_slots=2, mac="02:00:00:00:00:01", ipv4="10.0.0.1", patience=2000
        )
        nic.device.registers.wait_until(lambda nic=nic: nic.bar["link"], "the link")
        assert node.call("pin_get", "leds") & 0b1010 == 0b1010
        region = nic.device.register(60_000, Rights.ALL, address=12_345, paged=True)
        region.write(random.randbytes(30_000))
        qp = nic.device.create_qp(nic.device.create_cq(), mtu=1024)
        qp.connect(qp.address)
        qp.write(region[:30_000], region.address + 30_000, region.key)
        assert qp.send_queue.cq.wait(1)[0].ok and region[:30_000].read() == region[30_000:].read()
        counts = nic.device.counters()
        assert not counts["controller_resent"] + counts["rx_malformed"] + counts["rx_side_frames"]
        card.check()
        # The next reset comes while frames are under way.
        qp.write(region[:30_000], region.address + 30_000, region.key)
        world.run(1500)
