"""Autotuning, `install`, and launches inside `torch.compile`."""

import subprocess
import sys

import numpy as np
import pytest

import tilekit.triton as triton
import tilekit.triton.language as tl
from support.devices import runs_on_gpu


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr, TWICE: tl.constexpr, DTYPE: tl.constexpr = None):
    tl.static_assert(BLOCK <= 64)
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + places, places < n).to(DTYPE or tl.float32) * (2 if TWICE else 1)
    tl.store(total + places, tl.load(total + places, places < n) + values, places < n)


def tuned(configs, **options):
    kernel = triton.autotune(configs, ["n"], restore_value=["total"], **options)(accumulate)
    return triton.heuristics({"TWICE": lambda args: args["n"] % 2 == 0})(kernel)


def grid(args):
    return (triton.cdiv(args["n"], args["BLOCK"]),)


def test_tuning_skips_what_does_not_fit_and_times_equal_code_once():
    times = [[3.0], [1.0]]

    def do_bench(launch, quantiles):
        launch()
        return times.pop(0)

    settings = [(128, 4), (16, 64), (16, 4), (16, 8), (32, 4)]
    configs = [triton.Config({"BLOCK": block}, num_warps=warps) for block, warps in settings]
    x, total = np.arange(40, dtype=np.float32), np.ones(40, np.float32)
    kernel = tuned(configs, do_bench=do_bench, cache_results=True)
    kernel[grid](x, total, 40)
    np.testing.assert_array_equal(total, 1 + 2 * x)
    assert kernel.fn.cache == {(40, "float32", "float32"): configs[-1]} and not times

    again = tuned(configs, do_bench=do_bench, cache_results=True)
    again[grid](x, total, 40)
    assert again.fn.best_config == configs[-1]


def test_too_much_shared_memory_is_out_of_resources():
    @triton.jit
    def copy(x, n, STAGES: tl.constexpr):
        for start in tl.range(0, n, 4096, num_stages=STAGES):
            tl.store(x + tl.arange(0, 4096), tl.load(x + start + tl.arange(0, 4096)))

    with pytest.raises(triton.OutOfResources, match="shared memory, Required: 1622016"):
        copy.warmup(np.zeros(8, np.float32), 8, 100, grid=(1,))


def test_do_bench_summarizes_its_times():
    calls = []
    low, high = triton.testing.do_bench(lambda: calls.append(0), 0, 1, quantiles=(0, 1))
    assert 0 <= low <= high and len(calls) > 2
    assert [triton.next_power_of_2(n) for n in (0, 1, 5, 8)] == [0, 1, 8, 8]


PROGRAM = """
import sys
import triton.language.extra.cuda.libdevice as library
from triton.language.extra.libdevice import tanh
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor
import triton
try:
    from triton.experimental import gluon
except ImportError as error:
    print(error)
backend = driver.active.get_current_target().backend
print(triton.__name__, library.tanh is tanh, backend, sys.argv[1])
"""


def test_a_script_runs_unchanged(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tilekit.triton", script, "argument"]
    refusal, facts = subprocess.check_output(command, text=True).splitlines()
    assert "Gluon is out of scope" in refusal and facts == "tilekit.triton True cuda argument"


def test_a_tuned_launch_stays_in_a_compiled_graph():
    torch = pytest.importorskip("torch")
    kernel = tuned([triton.Config({"BLOCK": block}) for block in (16, 32)])

    class Layer:
        kernel = accumulate

    def step(x, total):
        before = total + 1
        kernel[grid](x + 1, total, len(x), DTYPE=tl.float16)
        Layer().kernel[(1,)](x, total, len(x), 64, TWICE=False)
        return before, total + 1

    x = torch.arange(40.0, device="cuda" if runs_on_gpu() else "cpu")
    before, after = torch.compile(step, fullgraph=True, backend="aot_eager")(x, x * 0)
    assert (before == 1).all() and torch.equal(after, 3 * x + 3)
