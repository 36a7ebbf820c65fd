"""`declare_device` and pointers, in Numba's spelling. LLVM IR links on both targets."""

import pickle

import numpy as np
import pytest

import tilekit as tk
from support.linking import launched
from tilekit import simt

LIBRARY = """
define i32 @halves(ptr %out, i32 %n) {
  %half = lshr i32 %n, 1
  %rest = sub i32 %n, %half
  %second = getelementptr i32, ptr %out, i64 1
  store i32 %half, ptr %out
  store i32 %rest, ptr %second
  %negative = lshr i32 %n, 31
  ret i32 %negative
}
define ptr @following(ptr %p) {
  %next = getelementptr i64, ptr %p, i64 1
  ret ptr %next
}
define void @clear(i64 %address) {
  %p = inttoptr i64 %address to ptr
  store i64 0, ptr %p
  ret void
}
"""


class FFI:
    """cffi's class, as far as a kernel sees it."""

    def from_buffer(self, array):
        raise NotImplementedError


def test_both_calling_conventions(tmp_path):
    (library := tmp_path / "library.ll").write_text(LIBRARY)
    halves = simt.declare_device("halves", "UniTuple(int32, 2)(int32)")
    following = simt.declare_device("following", "CPointer(int64)(CPointer(int64))", abi="c")
    clear, ffi = simt.declare_device("clear", "void(uintp)", abi="c"), FFI()

    @simt.jit(link=[library], debug=True)
    def kernel(x, y, n):
        x[0], x[1] = halves(n)
        following(ffi.from_buffer(x[1:]))[1] = x[0] * x[1]
        clear(y[1:].ctypes.data)

    x, y = np.zeros(4, np.int64), np.ones(2, np.int64)
    kernel[1, 1](x, y, 7)
    assert (x.tolist(), y.tolist()) == ([3, 4, 0, 12], [1, 0])
    with pytest.raises(RuntimeError, match=r"halves\(\) returned a status"):
        kernel[1, 1](x, y, -1)


def test_a_pointer_argument_is_an_address():
    @simt.jit("void(CPointer(complex64), voidptr, int32)")
    def kernel(z, raw, n):
        columns = simt.farray(raw, (n, 2), np.float32)
        z[-1] = z[0] * columns[0, 1] + simt.carray(z, n)[-1]

    z, table = simt.to_device(np.complex64([0, 1j, 5])), simt.to_device(np.float32([1, 2, 3, 4]))
    kernel[1, 1](z[1:].pointer, table.pointer, 2)
    assert z.copy_to_host()[0] == 5 + 3j


def test_a_pointer_to_one_of_numbas_types_is_one_of_them():
    root = type("Type", (), {"__module__": "numba.core.types", "name": "float32"})
    pointer = simt.CPointer(root())
    assert isinstance(pointer, root)
    assert ".entry" in simt.compile_ptx(lambda x: simt.stcs(x, 1, x[0]), (pointer,))[0]


def test_cuda_source_takes_arrays_and_complex_numbers():
    source = simt.CUSource("""
        extern "C" __device__ int scaled(double2* out, double re, double im, void*, void*,
                long long size, long long, float* data, long long, long long stride) {
            float last = *(float*)((char*)data + (size - 1) * stride);
            *out = make_double2(re * last, im * last);
            return 0;
        }""")
    scaled = simt.declare_device("scaled", "complex128(complex128, float32[:])", link=source)

    @simt.jit
    def kernel(z, x):
        z[0] = scaled(z[0], x[::2])

    z = np.array([1 + 2j])
    launched(pickle.loads(pickle.dumps(kernel)), (1, 1), z, np.float32([1, 2, 3, 4]))
    assert z[0] == 3 + 6j


@pytest.mark.parametrize(
    ("signature", "abi", "problem"),
    [
        ("(int32,)", "c", "lacks a result type"),
        ("int32(int32)", "fortran", "`abi` must be"),
        ("complex64(int32)", "c", "cannot return complex64"),
    ],
)
def test_a_bad_declaration(signature, abi, problem):
    with pytest.raises(tk.TileError, match=problem):
        simt.declare_device("function", signature, abi=abi)
