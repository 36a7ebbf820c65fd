"""Settings that the whole suite shares."""

import os

import pytest

from support import assembly
from support.devices import runs_on_gpu
from tilekit.ir.verifier import verify
from tilekit.passes import contracts
from tilekit.programs.binaries import find_tool


def pytest_addoption(parser):
    parser.addoption(
        "--assemble",
        choices=["all", "none"],
        default="all",
        help="which kernels that run on the CPU target also go through ptxas",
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
def assembled_kernels(pytestconfig):
    """After a test, assemble the kernels that it ran on the CPU target. macOS has no ptxas."""
    with assembly.recording() as recipes:
        yield
    if recipes and pytestconfig.getoption("assemble") == "all" and find_tool("ptxas"):
        assembly.assemble_all(recipes)
