"""Options and fixtures shared by tests/ and cocotb_tests/."""

import os
import signal
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests, marked `full`")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("--full"):
        os.environ["ROCEKIT_FULL"] = "1"  # For the long tests of a core's regression.


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="slow: run with --full"))


@pytest.fixture(scope="session")
def reference_data():
    """The folder of captures and traces that are too large, or not ours, to commit."""
    beside_checkout = Path(__file__).resolve().parent.parent / "shared" / "data"
    folder = Path(os.environ.get("ROCEKIT_REFERENCE_DATA") or beside_checkout)
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}: set ROCEKIT_REFERENCE_DATA to its folder")
    return folder
