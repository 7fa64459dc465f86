"""``rocekit test`` from a wheel, outside the checkout: each core at three sizes, and with a planted bug.

Simulators' builds are kept in rocekit's cache, so a run that was cut short soon catches up.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rocekit.cores import CORES
from tests.rocekit.pcie import sizes as nic_sizes
from tests.rocekit.verify.planting import spoil_data

ROOT = Path(__file__).resolve().parents[3]
NIC = "connections=2 mtu=64 tick_ns=1000 link_mbps=1", "connections=2048 mtu=8192 tick_ns=5 link_mbps=400000"
MARKER = "entries=16 width=64 tick_ns=128 link_mbps=100000", "entries=4096 framer=0 rtt_ns=50000"
# The smallest, or near it; then a large or an odd one.
SIZES = {
    "controller": (
        "connections=2 engines=1 send_engines=1 cache=2 send_cache=2 page_size=4 pages=0 window=8 "
        "work_requests=2 pending_reports=1 tick_ns=128 tag_bits=1 address_bits=16",
        "connections=16777216 engines=33 send_engines=33 cache=256 send_cache=4096 page_size=64 pages=301 "
        "window=4096 work_requests=1024 pending_reports=4 tick_ns=1000 tag_bits=32 address_bits=64",
    ),
    "pacc": MARKER,
    "netcc": MARKER,
    "lcc": NIC,
    "dcqcn": NIC,
    "pacer": NIC,
    "wire": (
        "width=64 buffer_bytes=8192 buffer_packets=32 side_bytes=2048",
        "width=512 buffer_bytes=262144 buffer_packets=1024 side_bytes=65536",
    ),
    "endpoint": (
        "width=64 connections=4 regions=2 completion_queues=2 address_bits=16 work_requests=2 "
        "saved_atomics=2 window=64 pages=0 engines=1 send_engines=1 queue_depth=4 "
        "receive_bytes=8192 send_bytes=8192 side_bytes=2048 link_mbps=100 tick_ns=32 parking_slots=4 "
        "path_selection=0",
        "width=512 connections=2048 regions=4096 address_bits=64 pages=101 engines=3 link_mbps=100000 "
        "tick_ns=250 host_latency_ns=1500 buffers=5 completion_events=1",
    ),
    "nic": (nic_sizes.SMALL, nic_sizes.PLAIN),
    "streamer": (
        "width=64 message_bytes=512 buffer_bytes=8192 drop=1",
        "width=512 external=1 link_mbps=100000",
    ),
    "mac40g": (
        "max_frame=1518 tx_buffer=2048 rx_buffer=4096",
        "max_frame=12287 tx_buffer=65536 rx_buffer=262144",
    ),
    "pcs40g": ("marker_spacing=128 ber_window_ns=1000", "marker_spacing=1024 ber_window_ns=77777"),
    "cmac_adapter": (
        "max_frame=1536 tx_buffer=2048 rx_buffer=4096",
        "max_frame=4164 tx_buffer=131072 rx_buffer=262144",
    ),
    "switch": (
        "width=64 link_mbps=100 round_trip_ns=0 tick_ns=16 queues=1 queue_bytes=2048 max_frame=128 "
        "decoupling=0 spill_bytes=0 routes=1",
        "ports=3 width=512 link_mbps=100000 tick_ns=256 interval_ns=4096 queues=3 queue_bytes=100001 "
        "max_frame=9001 spill_bytes=1000 routes=64 netcc_ports=4",
    ),
    "ib_marker": ("data_bits=64 seed=65535", "data_bits=512 seed=77"),
    "ib_throttle": ("flows=16", "flows=65536"),
    "ib_credits": ("lanes=1 buffer_blocks=1", "lanes=15 buffer_blocks=32768"),
    "ib_traffic": ("data_bits=64 entries=2 tick_ns=1", "data_bits=512 entries=1024 tick_ns=1024"),
    "ib_tap": ("data_bits=64 records=2", "data_bits=512 snap_bytes=255 records=1001 ethernet=1"),
}
# These lack the parts that most of their tests are of: a pool and misses, or a second queue.
FEW_APPLY = {("controller", "small"): 37, ("switch", "small"): 10}


def options(sizes):
    return [f"--set={it}" for it in sizes.split()]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel is built from a copy, so that no file of the checkout can be found through it."""
    folder = tmp_path_factory.mktemp("wheel")
    source, site = folder / "source", folder / "site"
    for name in "boards", "hw", "scripts", "sim", "spec":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "LICENSE", "README.md", "pyproject.toml", "setup.py":
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, source], check=True)
    subprocess.run([*pip, "install", *offline, "--target", site, *folder.glob("*.whl")], check=True)
    shutil.rmtree(source)
    return site


@pytest.fixture
def rocekit(installed, tmp_path):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        check = f"import rocekit.cli as cli; assert cli.__file__.startswith({str(installed)!r}); cli.main()"
        command = [sys.executable, "-c", check, *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    return run


def test_every_core_has_two_other_sizes():
    assert SIZES.keys() == CORES.keys()
    for name, core in CORES.items():
        assert len({core.parameters.parse(sizes.split()) for sizes in ("", *SIZES[name])}) == 3


@pytest.mark.full
@pytest.mark.parametrize("size", ["default", "small", "large"])
@pytest.mark.parametrize("core", SIZES)
def test_it_passes(rocekit, core, size):
    sizes = dict(zip(["small", "large"], SIZES[core], strict=True)).get(size, "")
    status, report = rocekit("test", core, *options(sizes))
    assert [it for it in report["tests"] if it["failure"]] == [] and status == 0
    least = FEW_APPLY.get((core, size), len(report["tests"]) // 2 + 1)
    assert sum(not it["skipped"] for it in report["tests"]) >= least


@pytest.mark.full
@pytest.mark.parametrize("core", SIZES)
def test_a_planted_bug_fails(rocekit, core, tmp_path):
    rocekit("generate", core, *options(SIZES[core][0]), "--name=mine", "-o", "generated")
    (tmp_path / "bug.v").write_text(spoil_data((tmp_path / "generated" / "mine.v").read_text()))
    status, report = rocekit("test", core, "--verilog=bug.v", "--simulator=icarus", "--stop")
    first, *_, last = report["tests"]
    assert status == 1 and not report["passed"] and last["failure"] and not first["failure"]
