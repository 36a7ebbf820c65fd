"""This passes with Numba installed, when `njit` is Numba's own, and without it."""

import os
import subprocess
import sys

PROGRAM = """
import importlib.util
import multiprocessing
import numba
import numpy as np
from numba import cuda, float32, njit, prange, vectorize
from numba.core.errors import NumbaPerformanceWarning
from numba.cuda.cudadrv.devicearray import DeviceNDArray

@njit
def triangle(n):
    total = 0
    for i in prange(n):
        total += i
    return total

@vectorize([float32(float32)], target="cuda")
def halve(x):
    return x / 2

@cuda.jit(numba.void(float32[:]))
def fill(out):
    out[cuda.grid(1)] = triangle(cuda.grid(1) + 2)

def work():
    assert importlib.util.find_spec("numba.cuda.absent") is None
    assert cuda.jit(triangle, device=True, debug=None, nopython=True).__name__ == "triangle"
    out = cuda.device_array(3, np.float32)
    fill[1, 3](out)
    assert isinstance(out, DeviceNDArray) and numba.typeof(out).ndim == 1
    print(numba.cuda.__name__, triangle(4), halve(out).copy_to_host().tolist())

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
"""


def test_a_program_runs_without_an_edit_and_so_do_its_children(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tilekit.simt", tmp_path / "program.py"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed == "tilekit.simt 6 [0.5, 1.5, 3.0]\n"
