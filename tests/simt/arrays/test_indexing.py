import re

import numpy as np
import pytest

import tilekit as tk
from support.output import marked_line
from support.threads import in_threads, on_the_cpu_target, run_alone
from tilekit import simt

CUBE = np.arange(60, dtype=np.int32).reshape(3, 4, 5)


@simt.jit
def copy_cube(x, out):
    i, j, k = simt.grid(3)
    if i < x.shape[0] and j < x.shape[1] and k < len(x[0, 0]):
        out[i, j, k] = x[i][j - x.shape[1]][k]


@pytest.mark.parametrize(
    "x", [CUBE, CUBE.T, CUBE[::-1, 1:, ::2], np.broadcast_to(CUBE[0], (2, 4, 5)), CUBE[:0]]
)
def test_any_view_of_an_array(x):
    out = np.zeros(x.shape, x.dtype)
    copy_cube[(2, 2, 2), (3, 2, 3)](x, out)
    np.testing.assert_array_equal(out, x)


def test_code_for_huge_arrays_gives_the_same():
    out = np.zeros_like(CUBE)
    copy_cube.compile(CUBE, out, specialize=False)[1, (3, 4, 5)](CUBE, out)
    np.testing.assert_array_equal(out, CUBE)


def test_an_extent_may_pass_int32():
    def kernel(x, out):
        out[0], out[1] = x.size, x[2**32]

    out = np.zeros(2, np.int64)
    run_alone(kernel, np.broadcast_to(np.int8(7), 2**33), out)
    assert out.tolist() == [2**33, 7]


def test_attributes():
    def kernel(x, out):
        out[:] = x.size, x.ndim, len(x), x.shape[-1], x.strides[0], x.nbytes, x.T.shape[0]

    out = np.zeros(7, np.int64)
    run_alone(kernel, CUBE, out)
    assert out.tolist() == [60, 3, 3, 5, 80, 240, 5]


def test_slices_clamp_as_in_python():
    @simt.jit
    def kernel(x, bounds, out):
        t = simt.grid(1)
        if t < len(bounds):
            part = x[bounds[t, 0] : bounds[t, 1] : bounds[t, 2]]
            for position, element in enumerate(part):
                out[t, position] = element

    x = np.arange(1, 6)
    ends = (-9, -5, -2, 0, 3, 5, 9)
    bounds = np.array([(a, b, step) for a in ends for b in ends for step in (1, 2, -1, -3)])
    out = np.zeros((len(bounds), 5), np.int64)
    kernel.forall(len(bounds))(x, bounds, out)
    assert [row[row > 0].tolist() for row in out] == [x[slice(*b)].tolist() for b in bounds]


@pytest.mark.parametrize(
    "part",
    [
        lambda x: x[1],
        lambda x: x[:, -1],
        lambda x: x[..., 2],
        lambda x: x[::-1, 1, :3],
        lambda x: x[2, None, 1, 1::2],
    ],
)
def test_parts_of_an_array_read_and_write(part):
    def kernel(x, out):
        out[:] = part(x)
        part(x)[:] = -1

    x, expected = CUBE.copy(), CUBE.copy()
    out = np.zeros_like(part(CUBE))
    run_alone(kernel, x, out)
    part(expected)[:] = -1
    np.testing.assert_array_equal(out, part(CUBE))
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "bfloat16", "float64"])
def test_elements_of_any_dtype(dtype):
    import ml_dtypes  # noqa: F401

    def kernel(x, scalar):
        x[1] = x[0] * scalar[()]

    x = np.array([1, 0], dtype)
    run_alone(kernel, x, np.array(3))
    assert x[1] == np.array(3).astype(dtype)


def test_overlapping_arguments_see_each_other():
    def kernel(x, y):
        y[0] = x[0] + 1
        y[1] = x[0]

    x = np.array([5, 0])
    run_alone(kernel, x, x)
    assert x.tolist() == [6, 6]


def test_a_variable_may_hold_arrays_of_different_spaces():
    def kernel(x):
        a, b = x, simt.shared.array(1, x.dtype)
        for _ in range(x[0]):
            b[0] = a[0] + 1
            a, b = b, a
        x[0] = a[0]

    x = np.array([3])
    run_alone(kernel, x)
    assert x[0] == 6


def past_the_end(x):
    row = x[simt.blockIdx.x]
    x[0, 0] = row[0] + x[1, simt.threadIdx.x]  # here


@pytest.mark.parametrize("debug", [True, pytest.param(False, marks=on_the_cpu_target)])
def test_an_index_out_of_bounds_raises(debug):
    kernel = simt.jit(debug=debug)(past_the_end)
    message = "thread (3, 0, 0): index (1, 3) is out of bounds for array x of shape (4, 3)"
    with pytest.raises(tk.TileIndexError, match=re.escape(message)) as caught:
        kernel[1, 4](np.zeros((4, 3)))
    assert caught.value.location.line == marked_line(past_the_end)
    kernel[1, 3](np.zeros((4, 3)))


@pytest.mark.parametrize("space", [simt.shared, simt.local])
@pytest.mark.parametrize("index", [4, -5])
def test_a_declared_array_is_checked_under_its_name(space, index):
    def kernel(i):
        scratch = space.array(4, np.int32)
        scratch[i] = 1

    with pytest.raises(IndexError, match=rf"index \({index},\) is out of bounds for array scratch"):
        run_alone(kernel, index, debug=True)


def test_the_gpu_code_has_no_checks_unless_asked():
    x = np.zeros((4, 3))
    assert "trap" not in simt.jit(past_the_end).compile(x, arch="sm_90").ptx


def test_positions_in_the_grid():
    @simt.jit
    def kernel(out):
        x, y = simt.grid(2)
        out[x, y] = simt.blockIdx.y, simt.threadIdx.x, simt.gridDim.x, *simt.gridsize(3)

    out = np.zeros((6, 8, 6), np.int32)
    kernel[(3, 2), (2, 4)](out)
    assert out[5, 4].tolist() == [1, 1, 3, 6, 8, 1]
    assert in_threads(lambda t: simt.laneid, 40) == [t % simt.warpsize for t in range(40)]


def test_a_row_unpacks():
    def kernel(points):
        x, y, z = points[1]
        points[0] = z, y, x

    points = np.arange(6).reshape(2, 3)
    run_alone(kernel, points)
    assert points[0].tolist() == [5, 4, 3]
    with pytest.raises(tk.TileAssertionError, match="differ in length"):
        run_alone(kernel, np.zeros((2, 4)), debug=True)
