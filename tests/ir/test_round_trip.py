"""The text of the IR holds all that the passes need, for every example at every stage."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from thread_records import PARTICLE
from tilekit.arch import Arch
from tilekit.ir.parser import parse_kernel
from tilekit.ir.printer import format_kernel
from tilekit.passes import contracts
from tilekit.passes.running import run_passes
from tilekit.simt.random import xoroshiro128p_dtype

matrix, vector = np.zeros((256, 256), np.float16), np.zeros(256, np.float16)
floats, float_vector = matrix.astype(np.float32), vector.astype(np.float32)
indices, batch = np.zeros(256, np.int32), np.zeros((2, 256, 256), np.float16)
TILES = 128, 128, 64

ARGUMENTS = {
    "tilekit.ops.flash_kernels.attend": (*[batch[None]] * 4, 0.1, True, 128, 128, 128),
    "autotuning.add_transposed": (floats, floats, 32, 32),
    "cumsum.cumsum": (floats, floats, 4096),
    "dask_blocks.row_norms": (floats, float_vector, 256),
    "jax_call.scale_in_place": (floats, 2.0, 256),
    "tilekit.ops.norms.normalize": (matrix, None, vector, vector, matrix, None, 0.1, True, 1, 200),
    "tilekit.ops.products.multiply": (matrix, matrix, matrix, 128, 256, 64),
    "matmul_variants.linear_relu": (matrix, matrix, vector, matrix, *TILES),
    "matmul_variants.float8_linear": (*[matrix.astype(float8_e4m3fn)] * 2, matrix, *TILES),
    "matmul_variants.quantized_matmul": (matrix, matrix.astype(np.int8), matrix, matrix, *TILES),
    "matmul_variants.persistent_matmul": (matrix, matrix, matrix, *TILES),
    "matmul_variants.batched_matmul": (batch, batch, batch, *TILES),
    "matmul_variants.expert_matmul": (matrix, batch, indices, matrix, *TILES),
    "matmul_variants.gathered_matmul": (matrix, indices, matrix, matrix, *TILES),
    "matmul_variants.grouped_matmul": ([matrix], [matrix], [matrix], *TILES),
    "printing.report": (floats,),
    "quickstart.matmul": (matrix, matrix, floats, 64),
    "quickstart.show_corner": (floats,),
    "rms_norm.rms_norm_long": (matrix, vector, matrix, 1e-5, 2, 1024),
    "row_sum.row_sum": (floats, float_vector, 2, 1024),
    "softmax.softmax": (matrix, matrix, 4096),
    "thread_histogram.histogram": (vector.astype(np.uint8), indices),
    "thread_mandelbrot.mandelbrot": (matrix.astype(np.uint8), -2 - 1j, 0.1, 20),
    "thread_matmul.matmul": (floats, floats, floats),
    "thread_monte_carlo.estimate_pi": (np.zeros(4, xoroshiro128p_dtype), 10, float_vector),
    "thread_nbody.kick": (floats, floats, floats, np.float32(0.1)),
    "thread_records.drift": (*[np.zeros(4, PARTICLE)] * 2, np.float32(0.5)),
    "thread_reduction.reduce_sum": (float_vector, float_vector),
    "thread_stencil.diffuse": (floats, floats),
    "transpose.transpose": (floats, floats, 64, 64),
    "vector_add.add": (float_vector, float_vector, float_vector, 1024),
}
FRAMEWORKS = {"dask_blocks": "distributed", "gpt": "torch", "jax_call": "jax"}


def traced(name, arch):
    module, function = name.rsplit(".", 1)
    if module in FRAMEWORKS:
        pytest.importorskip(FRAMEWORKS[module])
    kernel = getattr(importlib.import_module(module), function)
    kernel = getattr(kernel, "kernel", kernel)  # An autotuner holds its kernel.
    separate = [x.copy() if hasattr(x, "copy") else x for x in ARGUMENTS[name]]
    return kernel.trace(kernel.read_arguments(kernel.bind(*separate)).signature, arch).kernel


@pytest.mark.parametrize(
    "name, arch",
    [*((name, Arch(90)) for name in ARGUMENTS), ("tilekit.ops.flash_kernels.attend", Arch(80))],
    ids=str,
)
def test_the_passes_give_the_same_code_if_each_starts_from_text(name, arch, monkeypatch):
    expected, kernel, checked = traced(name, arch), traced(name, arch), set()
    run_passes(expected, arch)

    def reread(stage, kernel):
        if (text := format_kernel(kernel)) not in checked:  # Most passes change nothing.
            checked.add(text)
            parsed = parse_kernel(text)
            assert format_kernel(parsed) == text, stage
            vars(kernel).update(vars(parsed), stages=kernel.stages)

    reread("the front end", kernel)
    monkeypatch.setattr(contracts, "observers", [*contracts.observers, reread])
    run_passes(kernel, arch)
    assert format_kernel(kernel) == format_kernel(expected)


def test_no_example_is_left_out():
    examples = Path(__file__).parents[2].glob("examples/*.py")
    definition = re.compile(r"^@(?:tk\.kernel|simt\.jit)(?!.*device).*\ndef (\w+)", re.MULTILINE)
    names = {f"{x.stem}.{name}" for x in examples for name in definition.findall(x.read_text())}
    assert names == {name for name in ARGUMENTS if not name.startswith("tilekit.")}
