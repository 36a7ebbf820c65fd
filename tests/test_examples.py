"""Each example checks its own results, so running it is the test."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.devices import has_gpu, runs_on_gpu

ROOT = Path(__file__).parents[1]
FRAMEWORK_EXAMPLES = {"cupy_graphs", "dask_blocks", "gpt", "jax_call"}
EXAMPLES = sorted({path.stem for path in ROOT.glob("examples/*.py")} - FRAMEWORK_EXAMPLES)


def run_example(name, capfd, *arguments):
    importlib.import_module(name).main(*arguments)
    return capfd.readouterr().out


def run_script(name, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    command = [sys.executable, ROOT / "examples" / f"{name}.py"]
    return subprocess.check_output(command, env=environment, text=True, timeout=200)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, capfd):
    assert "match" in run_example(name, capfd)


@pytest.mark.skipif(has_gpu() and not runs_on_gpu(), reason="its tensors would be on the GPU")
def test_gpt(capfd):
    pytest.importorskip("torch")
    tiny = importlib.import_module("gpt").TINY
    assert "the losses match" in run_example("gpt", capfd, tiny, "aot_eager", 2, 2)


@pytest.mark.gpu
def test_cupy_graphs(capfd):
    pytest.importorskip("cupy")
    assert "match CuPy" in run_example("cupy_graphs", capfd)


def test_jax_call():
    pytest.importorskip("jax")
    platforms = {} if runs_on_gpu() else {"JAX_PLATFORMS": "cpu"}
    assert "match JAX" in run_script("jax_call", XLA_PYTHON_CLIENT_PREALLOCATE="false", **platforms)


def test_dask_blocks_on_worker_processes():
    pytest.importorskip("distributed")
    assert "match NumPy" in run_script("dask_blocks", TILEKIT_TARGET="cpu")
