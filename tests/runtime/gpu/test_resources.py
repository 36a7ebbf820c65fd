"""Long jobs leak nothing, and survive a full GPU.

Other processes may share the GPU, so these tests count the driver's objects, not its free memory.
"""

import collections
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector
from tilekit.runtime.gpu import driver
from tilekit.runtime.launch import modules

pytestmark = pytest.mark.gpu

RELEASES = {
    "cuModuleLoadDataEx": "cuModuleUnload",
    "cuMemAlloc": "cuMemFree",
    "cuMemAllocFromPoolAsync": "cuMemFreeAsync",
    "cuEventCreate": "cuEventDestroy",
}


@pytest.fixture
def assembled_kernels():
    """Replace the suite's fixture, which keeps a note of each compilation."""


@pytest.fixture
def held(monkeypatch):
    """For each driver function that acquires something, how many of its results are still held."""
    gc.collect()
    tk.kernel(scale)[4](vector(), vector(), 1.0)  # This unloads the modules of earlier tests.
    gc.collect()
    counts, bindings = collections.Counter(), driver.bindings()

    def count(name, kind, change):
        function = getattr(bindings, name)

        def counted(*args):
            status, *_ = result = function(*args)
            counts[kind] += 0 if status else change
            return result

        monkeypatch.setattr(bindings, name, counted)

    for acquire, release in RELEASES.items():
        count(acquire, acquire, 1)
        count(release, acquire, -1)
    return counts


def host_memory():
    """The count of Python's allocations, and the process's resident MiB."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([sys.getallocatedblocks(), pages // 256])


def test_100_000_launches_leak_nothing(held):
    kernel, arrays = tk.kernel(scale), [tk.to_device(vector(n)) for n in range(17, 117)]

    def launch(rounds):
        for _ in range(rounds):
            for x in arrays:
                kernel[tk.cdiv(len(x), 16)](x, x, 1.0)
            kernel[4](vector(), vector(), 1.0)  # Host arrays take the general path.

    launch(10)
    before, references, objects = host_memory(), sys.getrefcount(arrays[0]), held.copy()
    launch(1000)
    blocks, mebibytes = host_memory() - before
    assert blocks < 500 and mebibytes < 16
    assert (sys.getrefcount(arrays[0]), held) == (references, objects)
    assert arrays[0].copy_to_host().tolist() == vector(17).tolist()


def test_1000_dropped_kernels_leak_nothing(held):
    def launch_and_drop(count):
        for _ in range(count):
            kernel, x = tk.kernel(scale), tk.to_device(vector())
            for _ in range(3):  # The last is a replay.
                kernel[4](x, x, 2.0)
            assert x.copy_to_host()[1] == 8
        del kernel, x
        gc.collect()
        tk.kernel(scale)[4](vector(), vector(), 1.0)  # A load unloads what was dropped.

    launch_and_drop(100)
    before = host_memory()
    launch_and_drop(1000)
    blocks, mebibytes = host_memory() - before
    assert blocks < 1000 and mebibytes < 64
    assert not +held


def test_unloading_leaves_the_capture_of_another_thread_alone():
    torch = pytest.importorskip("torch")
    x, y = torch.ones(2, 64, device="cuda")
    graph, stream, kept = torch.cuda.CUDAGraph(), torch.cuda.Stream(), tk.kernel(scale)
    tk.kernel(scale)[4](y, y, 3.0)
    gc.collect()
    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph):
        x += 1
        pool.submit(tk.launch, stream, 4, kept, (y, y, 2.0)).result()
    graph.replay()
    torch.cuda.synchronize()
    assert (x[0], y[0]) == (2, 6) and not modules.has_dropped_modules(driver.current_device())


def test_code_that_is_dropped_while_it_runs_finishes():
    def count(out, steps):
        for _ in range(steps):
            tk.atomic_add(out, 0, 1)

    out, other = tk.to_device(vector(1, np.int32)), tk.to_device(vector())
    later, stream = tk.kernel(scale).compile(other, other, 1.0), tk.simt.stream()
    tk.launch(stream, 64, tk.kernel(count), (out, 1 << 22))
    gc.collect()
    later[4](other, other, 1.0)
    stream.synchronize()
    assert out.copy_to_host()[0] == 1 << 28
    assert not modules.has_dropped_modules(driver.current_device())


def test_a_launch_works_after_running_out_of_memory(held):
    kernel, out = tk.kernel(scale), vector()
    with pytest.raises(tk.TileError, match="out of memory"):
        tk.DeviceArray((2**44,), np.uint8)
    # A host array's copy keeps its strides, so this one needs 7 TiB. No element of it is read.
    sparse = np.lib.stride_tricks.as_strided(vector(), (1024,), (7 << 30,))
    with pytest.raises(tk.TileError, match="out of memory"):
        kernel[4](sparse, out, 2.0)
    kernel[4](vector(), out, 2.0)
    assert out[1] == 2
    assert not held["cuMemAlloc"] and not held["cuMemAllocFromPoolAsync"]
