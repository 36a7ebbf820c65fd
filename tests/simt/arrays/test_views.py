import numpy as np
import pytest

import tilekit as tk
from support.threads import run_alone
from tilekit import simt

HALVES = np.array([1.0, -8.5], np.float16)
BYTES = HALVES.view(np.int8)
SHAPES = [(4, 1), (2, 2), (1, 4)]


@pytest.mark.parametrize("shape", SHAPES)
def test_global_bytes_read_as_halves(shape):
    @simt.jit
    def kernel(a, out):
        out[simt.threadIdx.x] = a.ravel().view(tk.float16)[simt.threadIdx.x]

    out = np.zeros(2, np.float16)
    kernel[1, 2](BYTES.reshape(shape), out)
    np.testing.assert_array_equal(out, HALVES)


@pytest.mark.parametrize("shape", SHAPES)
def test_global_bytes_written_as_halves(shape):
    @simt.jit
    def kernel(a, halves):
        a.ravel().view(tk.float16)[simt.threadIdx.x] = halves[simt.threadIdx.x]

    a = np.zeros(shape, np.int8)
    kernel[1, 2](a, HALVES)
    np.testing.assert_array_equal(a.ravel(), BYTES)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("space", [simt.shared, simt.local])
def test_a_write_through_one_view_is_seen_through_the_other(space, shape):
    def kernel(given, halves, bytes):
        a = space.array(shape, np.int8)
        a.ravel()[:] = given
        view = a.ravel().view(tk.float16)
        halves[:] = view
        view[0], view[1] = view[1], view[0]
        bytes[:] = a

    halves, bytes = np.zeros(2, np.float16), np.zeros(shape, np.int8)
    run_alone(kernel, BYTES, halves, bytes)
    np.testing.assert_array_equal(halves, HALVES)
    np.testing.assert_array_equal(bytes.ravel().view(np.float16), HALVES[::-1])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.view(np.uint8),
        lambda x: x.view(np.int64),
        lambda x: x.view(np.float32).T,
        lambda x: x[1:, 2:].view(np.int64),
        lambda x: x[::2].view(np.int16),
        lambda x: x.reshape(-1, 8),
        lambda x: x.reshape((2, x.shape[0], 3)),
        lambda x: x[1].reshape(3, 2),
        lambda x: x.transpose(-1, 0),
        lambda x: x[:, 0].ravel(),
    ],
)
def test_views_are_numpys(view):
    def kernel(x, out):
        out[:] = view(x)

    x = np.arange(24, dtype=np.int32).reshape(4, 6) * 0x01020304
    out = np.zeros_like(view(x))
    run_alone(kernel, x, out)
    np.testing.assert_array_equal(out, view(x))


@pytest.mark.parametrize(
    "view, problem",
    [
        (lambda x: x.T.view(np.int16), "not contiguous"),
        (lambda x: x[:, ::2].view(np.int16), "not contiguous"),
        (lambda x: x[:, :3].view(np.int16), "not a whole number"),
        (lambda x: x[:, 1:5].view(np.int16), "misaligned"),
        (lambda x: x[:, :4].view(np.int32), "misaligned"),
        (lambda x: x[:, :4].ravel(), "not contiguous"),
        (lambda x: x.reshape(5, -1), "another number of elements"),
        (lambda x: x.reshape(-2, -12), "another number of elements"),
        (lambda x: simt.shared.array(3, np.int8).view(np.int16), "not a whole number"),
    ],
)
def test_a_bad_view_raises_and_does_no_harm(view, problem):
    def kernel(x):
        view(x)[:] = 1

    x = np.zeros((4, 6), np.int8)
    with pytest.raises(tk.TileValueError, match=problem) as caught:
        simt.jit(kernel)[2, 64](x)
    assert caught.value.location.line == view.__code__.co_firstlineno
    assert not x.any()
    run_alone(lambda x: None, x)


def test_a_view_that_the_signature_settles_is_not_checked_at_run_time():
    @simt.jit
    def kernel(x):
        staged = simt.shared.array((4, 8), np.float32).ravel().view(np.int64)
        staged[simt.threadIdx.x] = x.reshape(-1, 4).view(np.int64)[simt.threadIdx.x, 0]

    assert "fail" not in kernel.compile(np.zeros(64, np.float32)).tile_ir


def test_an_extent_that_is_minus_one_only_at_run_time():
    @simt.jit
    def kernel(out, x, shape):
        matrix = x.reshape(shape)
        out[:] = *matrix.shape, matrix[-1, 0]

    out, x = np.zeros(3), np.arange(12)
    for shape in [(-1, 4), (2, -1), (4, 3)]:
        kernel[1, 1](out, x, shape)
        assert out.tolist() == [*x.reshape(shape).shape, x.reshape(shape)[-1, 0]]
    for shape in [(-1, -1), (-1, 5), (-1, 0), (-1, -4), (-3, -4)]:
        with pytest.raises(tk.TileValueError, match="another number of elements"):
            kernel[1, 1](out, x, shape)


@pytest.mark.parametrize("index", [np.s_[:, :0], np.s_[:0, 1:5:2]])
def test_an_empty_array_has_any_view(index):
    def kernel(x, out):
        out[:] = x.view(np.int16).shape

    x, out = np.zeros((3, 7), np.int8)[index], np.full(2, -1)
    run_alone(kernel, x, out)
    assert tuple(out) == x.view(np.int16).shape
