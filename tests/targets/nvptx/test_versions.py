"""The version and the target that PTX names."""

import io

import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector
from tilekit.arch import Arch
from tilekit.compilation import CallingConvention, KernelSignature, export_kernel
from tilekit.options import Options
from tilekit.programs.directives import ptx_version, target_name
from tilekit.targets.nvptx.toolchain import compile_ptx


@tk.kernel
def last(numbers, out):
    tk.store(out, (0,), numbers[-1])


def arguments(size):
    """So many bytes of them. The array takes 16, after padding to a multiple of 8."""
    return (np.int32(1),) * ((size - 16) // 4), vector(1, np.int32)


@pytest.mark.parametrize("size, version", [(4352, 75), (4360, 81)])
def test_many_parameters(size, version):
    assert ptx_version(last.compile(*arguments(size), arch="sm_80").ptx) == version


def test_an_export_keeps_the_version_that_one_entry_needs():
    convention, file = CallingConvention.cutile_python_v2(), io.BytesIO()
    signatures = [
        KernelSignature.from_kernel_args(last, arguments(size), convention, symbol=f"last{size}")
        for size in (24, 4400)
    ]
    export_kernel(last, signatures, file, gpu_code="sm_80", output_format="ptx")
    assert ptx_version(file.getvalue().decode()) == 81


def test_too_many_parameters():
    with pytest.raises(tk.TileValueError, match="take 32,768 bytes, and the limit is 32,764"):
        last[1](*arguments(32768))


def test_writing_a_tensor_map_needs_ptx_8_5():
    text = 'define void @f() { call void asm sideeffect "tensormap.replace", ""() ret void }'
    _, ptx = compile_ptx(text, Arch(90), Options())
    assert (ptx_version(ptx), target_name(ptx)) == (85, "sm_90a")


@pytest.mark.parametrize(
    "arch, nearest, shared_kib", [("sm_88", 87, 99), ("sm_107", 103, 227), ("sm_130", 121, 99)]
)
def test_an_unlisted_gpu_gets_the_nearest_earlier_target(arch, nearest, shared_kib):
    compiled = tk.kernel(scale).compile(vector(), vector(), 2.0, arch=arch)
    assert target_name(compiled.ptx) == f"sm_{nearest}"
    assert compiled.target.arch.shared_limit == 1024 * shared_kib
