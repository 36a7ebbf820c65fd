"""Finding a GPU, against a stand-in for the driver's bindings."""

import ctypes
import functools
import runpy
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import tilekit as tk
from support.launching import output_of, scale, start_python, vector
from tilekit.runtime import target
from tilekit.runtime.gpu import compiler, driver

pytest.importorskip("cuda.pathfinder")


def status(name):
    return SimpleNamespace(name=f"CUDA_ERROR_{name}") if name else 0


@pytest.fixture
def pretend(monkeypatch):
    def install(version=13000, failure=None):
        bindings = SimpleNamespace(
            cuDriverGetVersion=lambda: (0, version),
            cuInit=lambda flags: (status(failure),),
            cuGetErrorString=lambda status: (0, b"as the driver puts it"),
        )
        monkeypatch.delenv("TILEKIT_TARGET", raising=False)
        monkeypatch.setattr(driver, "bindings", lambda: bindings)
        for module, name in (driver, "why_no_gpu"), (target, "_say_once"):
            monkeypatch.setattr(module, name, functools.cache(getattr(module, name).__wrapped__))

    return install


def launch():
    tk.kernel(scale)[4](vector(), out := vector(), 2.0)
    assert out[-1] == 126


def test_without_a_gpu_kernels_run_on_the_cpu_and_say_so_once(pretend, capsys, monkeypatch):
    pretend(failure="NO_DEVICE")
    launch()
    launch()
    assert capsys.readouterr().err.count("CPU target") == 1
    monkeypatch.setenv("TILEKIT_TARGET", "cuda")
    with pytest.raises(tk.TileError, match="TILEKIT_TARGET=cuda needs a GPU, but .* sees no GPU"):
        launch()


@pytest.mark.parametrize(
    "fault, message",
    [
        ({"version": 11080}, "driver is too old"),
        ({"failure": "SYSTEM_DRIVER_MISMATCH"}, "SYSTEM_DRIVER_MISMATCH: as the driver puts it"),
        ({"failure": "NOT_INITIALIZED"}, "forked"),
        ({"failure": "OUT_OF_MEMORY"}, "out of memory"),
    ],
)
def test_an_unusable_driver_is_an_error_unless_the_cpu_is_asked_for(
    pretend, monkeypatch, capsys, fault, message
):
    pretend(**fault)
    with pytest.raises(tk.TileError, match=message):
        launch()
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    launch()
    assert capsys.readouterr().err == ""


def test_bindings_that_raise_for_a_missing_or_an_old_driver(pretend):
    def fail_with(message):
        def fail():
            raise RuntimeError(message)

        pretend()
        driver.bindings().cuDriverGetVersion = fail

    fail_with("Failed to dlopen libcuda.so.1")
    launch()
    fail_with('Function "cuGetProcAddress_v2" not found')
    with pytest.raises(tk.TileError, match="driver is too old"):
        launch()


def test_events_are_timed_through_the_function_of_cuda_12_0(pretend):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_float), *[ctypes.c_size_t] * 2)
    def elapsed(result, start, end):
        result[0] = (end - start) / 2
        return 0

    pretend(version=12000)
    addresses = {(b"cuEventElapsedTime", 12000): ctypes.cast(elapsed, ctypes.c_void_p).value}
    driver.bindings().cuGetProcAddress = lambda name, version, _: (0, addresses[name, version], 0)
    assert driver.elapsed_milliseconds(1 << 40, (1 << 40) + 3) == 1.5


def test_ptx_that_is_too_new_for_the_driver(pretend, monkeypatch):
    pretend(version=12040)
    driver.bindings().cuModuleLoadDataEx = lambda *args: (status("UNSUPPORTED_PTX_VERSION"), None)
    monkeypatch.setattr(compiler, "_jit_options", lambda *args: ())
    with pytest.raises(tk.TileError, match="sum needs PTX 8.5, .* for CUDA 12.4, is too old"):
        compiler.load_module(SimpleNamespace(symbol="sum", code=b".version 8.5", linked=()))


def test_free_threaded_python_is_refused(monkeypatch):
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", 1)
    with pytest.raises(ImportError, match="free-threaded"):
        runpy.run_path(tk.__file__)


@pytest.mark.parametrize(
    "setting, capability, message",
    [("", 75, "sm_75 is too old"), ("cuda:sm_90", 86, "asks for sm_90, but the GPU is sm_86")],
)
def test_a_gpu_that_is_too_old(monkeypatch, setting, capability, message):
    monkeypatch.setenv("TILEKIT_TARGET", setting)
    with pytest.raises(tk.TileError, match=message):
        target.target_of(SimpleNamespace(capability=capability, name="GPU"))


def test_threads_that_start_together_get_one_device(pretend, monkeypatch):
    pretend()
    both_inside = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(driver, "_devices", {})
    monkeypatch.setattr(driver, "Device", lambda ordinal: SimpleNamespace(turn=both_inside.wait()))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(driver.device, [0, 0])
    assert first is second is driver.device(0)


@pytest.mark.parametrize("setting", ["gpu", "cpu:90", "cpu:sm_70"])
def test_a_bad_target(monkeypatch, setting):
    monkeypatch.setenv("TILEKIT_TARGET", setting)
    with pytest.raises(tk.TileError, match=setting.rpartition(":")[2]):
        launch()


def test_importing_tilekit_loads_nothing_heavy():
    script = (
        "import sys, tilekit\n"
        "heavy = ('llvmlite', 'cuda.', 'torch', 'tilekit.codegen', 'tilekit.passes')\n"
        "print([name for name in sys.modules if name.startswith(heavy)])"
    )
    assert output_of(start_python("-c", script)) == "[]"
