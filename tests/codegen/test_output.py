"""What printing adds to a kernel's PTX."""

import io
import re
from unittest import mock

import numpy as np
import pytest

import tilekit as tk
from tilekit import compilation
from tilekit.ir.core import Region
from tilekit.ir.ops.output import Report


def compiled(body, shape=(8,), arch="sm_90", **options):
    @tk.kernel(**options)
    def run(x):
        t = tk.load(x, (0,) * len(shape), shape)
        body(t)
        tk.store(x, (0,) * len(shape), t + 1)

    return run.compile(np.zeros(shape, np.float32), arch=arch)


def calls(ptx):
    return len(re.findall(r"call\S*\s+\(\w+\),\s+vprintf", ptx))


def test_a_kernel_that_does_not_print_pays_nothing():
    ptx = compiled(lambda t: None, debug=True).ptx
    assert "vprintf" not in ptx and "tilekit_output" not in ptx


def test_printing_adds_no_parameter_and_no_shared_memory():
    quiet, loud = (compiled(body, (64, 64)) for body in (lambda t: None, lambda t: print(t)))
    parameters = [re.search(r"\.entry \w+\((.*?)\)", k.ptx, re.DOTALL)[1] for k in (quiet, loud)]
    assert parameters[0] == parameters[1]
    assert loud.shared_bytes == quiet.shared_bytes


def test_messages_of_one_call_take_no_lock():
    ptx = compiled(lambda t: print(f"{tk.bid(0):^9,d} {tk.bid(1) / 2:08.2f}", "text" * 999)).ptx
    assert calls(ptx) == 1
    assert "nanosleep" not in ptx and "fence" not in ptx


def test_the_calls_do_not_multiply_with_the_tile():
    small, large = (compiled(lambda t: print(t), shape).ptx for shape in [(8, 8), (128, 128)])
    assert calls(small) == calls(large) == 3


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_ptxas_accepts_everything(arch):
    def body(t):
        print(f"é% {t:+010.2F} {t.astype(tk.int64):*^30_x} {t.astype(tk.bfloat16)} {t > 0}\0")
        tk.assert_(t > 0, f"{t}")

    assert compiled(body, (4, 16), arch, debug=True, lineinfo=True).cubin.startswith(b"\x7fELF")


def test_exported_kernels_print_with_no_runtime():
    @tk.kernel
    def show(x):
        print(tk.load(x, (0,), (64,)))

    convention = compilation.CallingConvention.cutile_python_v1()
    signatures = [
        compilation.KernelSignature.from_kernel_args(show, (np.zeros(64, dtype),), convention)
        for dtype in (np.int8, np.float64)
    ]
    ptx, cubin = io.BytesIO(), io.BytesIO()
    for file, format in [(ptx, "ptx"), (cubin, "cubin")]:
        compilation.export_kernel(show, signatures, file, gpu_code="sm_90", output_format=format)
    assert calls(ptx.getvalue().decode()) == 6
    assert b".visible .global" not in ptx.getvalue()  # So that several exports can be linked.
    assert cubin.getvalue().startswith(b"\x7fELF")


def test_arguments_are_packed_as_the_driver_reads_them():
    """A NUL is an int for `%c`, which takes four bytes, and a double starts at a multiple of 8."""
    ptx = compiled(lambda t: print("\0\0\0", tk.sum(t), sep="")).ptx
    offsets = re.findall(r"st\.local\S*\s+\[%rd\d+(?:\+(\d+))?\]", ptx)
    assert max(int(offset or 0) for offset in offsets) == 16


def test_more_reports_take_no_more_walks_of_the_kernel():
    def walks(count):
        def report(t):
            for step in tk.static_iter(range(count)):
                tk.assert_(t > step, f"{t}")

        with mock.patch.object(Region, "find", autospec=True, side_effect=Region.find) as find:
            assert calls(compiled(report).ptx) >= count
        return sum(issubclass(call.args[1], Report) for call in find.call_args_list)

    assert 0 < walks(2) == walks(6)


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_text_that_names_an_instruction_does_not_change_the_architecture(arch):
    assert f".target {arch}\n" in compiled(lambda t: print("wgmma.mma_async"), arch=arch).ptx
