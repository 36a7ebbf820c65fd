"""Settings that the whole suite shares."""

import os
import zlib

import pytest

from support import assembly
from support.devices import runs_on_gpu
from tilekit.ir.verifier import verify
from tilekit.passes import contracts
from tilekit.programs.binaries import find_tool

_MOST_ASSEMBLED = 2  # For one test. Those with more kernels mostly vary one of them.


def pytest_addoption(parser):
    parser.addoption(
        "--assemble",
        choices=["one", "all", "none"],
        default="one",
        help="for how many architectures ptxas assembles the kernels that run on the CPU target",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped on the CPU target")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not runs_on_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def temporary_disk_cache(tmp_path_factory):
    """Keep the tests out of the user's cache, and the user's cache out of the tests."""
    os.environ["TILEKIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    """Verify the IR after every pass, so that a failure names the pass at fault."""
    contracts.observers.append(lambda name, kernel: verify(kernel, f"the pass {name}"))


@pytest.fixture(autouse=True)
def assembled_kernels(pytestconfig, request):
    """After a test, assemble the kernels that it ran on the CPU target. macOS has no ptxas."""
    with assembly.recording() as recipes:
        yield
    choice, architectures = pytestconfig.getoption("assemble"), assembly.ARCHITECTURES
    if choice == "one":  # The name chooses, so that a test fails the same way in every run.
        architectures = [architectures[zlib.crc32(request.node.name.encode()) % len(architectures)]]
        recipes = recipes[:_MOST_ASSEMBLED]
    if recipes and choice != "none" and find_tool("ptxas"):
        assembly.assemble_all(recipes, architectures)
