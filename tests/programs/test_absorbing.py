"""A kernel with wgmma takes CUDA C++ and PTX into its own PTX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilekit as tk
from support.linking import TRIPLE, float_function, launched
from support.matrices import exact, integers

pytest.importorskip("cuda.bindings")

WAVE = """
    __constant__ float gains[2] = {2, 4};
    __device__ __noinline__ float gain(float x) { return gains[x > 0]; }
    extern "C" __device__ float wave(float x) { return gain(x) * sinf(x); }
"""
CHATTY = 'extern "C" __device__ float chatty(float x) { if (x > 1e9) printf("x"); return x; }'
HANDWRITTEN = """// Not an .entry, and it needs nothing .extern.
  .version 7.1 .target sm_80 /* or later */ .address_size 64
  .const .f32 one = 1.0, gain = 3.0;
  .visible .func (.param .b32 result)
  triple(.param .b32 x) { .reg .f32 %x, %y; // }
    ld.param.f32 %x, [x]; ld.const.f32 %y, [gain];
    mul.f32 %x, %x, %y; st.param.f32 [result], %x; ret; }
"""


def function(name, text):
    return float_function(name, tk.CudaSource(text))


def after_matmul(*functions):
    @tk.kernel
    def matmul(a, b, out):
        total = tk.zeros((128, 64), tk.float32)
        for k in range(a.shape[1] // 64):
            total = tk.mma(tk.load(a, (0, k), (128, 64)), tk.load(b, (k, 0), (64, 64)), total)
        for each in functions:
            total = each(total)
        tk.store(out, (0, 0), total)

    return matmul


def operands():
    a, b = integers((128, 256), np.float16), integers((256, 64), np.float16, seed=1)
    return a, b, np.zeros((128, 64), np.float32)


@pytest.mark.parametrize("reload", [False, True])
def test_two_sources_leave_wgmma_as_it_was(reload):
    kernel = after_matmul(function("triple", TRIPLE), function("wave", WAVE))
    a, b, out = operands()
    compiled = kernel.compile(a, b, out, arch="sm_90")
    assert ".extern .func" not in compiled.ptx and "setmaxnreg" in compiled.ptx
    assert "Potential Performance Loss" not in compiled.assembler_log
    assert not any("serialized" in remark for remark in compiled.remarks)
    launched(kernel, 1, a, b, out, reload=reload)
    x = 3 * exact(a, b)
    assert_allclose(out, np.where(x > 0, 4, 2) * np.sin(x), atol=1e-5)


def test_a_source_that_calls_out_is_linked():
    kernel, (a, b, out) = after_matmul(function("chatty", CHATTY)), operands()
    compiled = kernel.compile(a, b, out, arch="sm_90")
    assert ".extern .func" in compiled.ptx
    assert any("serialized" in remark for remark in compiled.remarks)
    launched(kernel, 1, a, b, out)
    assert_allclose(out, exact(a, b))


def test_sources_that_share_a_private_name_are_linked():
    sources = {
        name: f'extern "C" __device__ float {name}(float x) {{ return {name[1:]}f(x); }}'
        for name in ("_sin", "_cos")  # Each has its own copy of a table for huge angles.
    }
    kernel, (a, b, out) = after_matmul(*map(function, sources, sources.values())), operands()
    assert ".extern .func" in kernel.compile(a, b, out, arch="sm_90").ptx
    launched(kernel, 1, a, b, out)
    assert_allclose(out, np.cos(np.sin(exact(a, b))), atol=1e-5)


def from_ptx(folder, name, text):
    (path := folder / f"{name}.ptx").write_text(text.replace("triple", name))
    return float_function(name, path)


def test_handwritten_ptx_leaves_wgmma_as_it_was(tmp_path):
    kernel, (a, b, out) = after_matmul(from_ptx(tmp_path, "triple", HANDWRITTEN)), operands()
    compiled = kernel.compile(a, b, out, arch="sm_90")
    assert ".extern .func" not in compiled.ptx
    assert "Potential Performance Loss" not in compiled.assembler_log
    launched(kernel, 1, a, b, out)
    assert_allclose(out, 3 * exact(a, b))


@pytest.mark.parametrize(
    "texts",
    [
        [HANDWRITTEN.replace("sm_80", "sm_60")],
        [HANDWRITTEN.replace("7.1", "6.3").replace("sm_80", "sm_70")],
        [HANDWRITTEN + '.pragma "nounroll";'],
        [HANDWRITTEN.replace("one", name).replace("gain", "%gain") for name in "ab"],
        [HANDWRITTEN + ".visible .entry unused() { ret; }"],
        [HANDWRITTEN, HANDWRITTEN.replace("one", "unit")],
    ],
    ids=["old target", "old version", "pragma", "% name shared", "kernel", "second name shared"],
)
def test_ptx_that_cannot_join_is_linked(tmp_path, texts):
    functions = [from_ptx(tmp_path, f"triple{n}", text) for n, text in enumerate(texts)]
    kernel, (a, b, out) = after_matmul(*functions), operands()
    compiled = kernel.compile(a, b, out, arch="sm_90")
    assert ".extern .func" in compiled.ptx
    assert any("serialized" in remark for remark in compiled.remarks)
    launched(kernel, 1, a, b, out)
    assert_allclose(out, 3 ** len(texts) * exact(a, b))


def test_an_initializer_defines_no_name():
    text = """
        __device__ float {0}_gain = 2, *{0}_place = &{0}_gain;
        extern "C" __device__ float {0}(float x) {{ return x * *{0}_place; }}
    """
    kernel = after_matmul(*(function(name, text.format(name)) for name in ("one", "two")))
    assert ".extern .func" not in kernel.compile(*operands(), arch="sm_90").ptx
