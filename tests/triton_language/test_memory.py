"""Pointers, block pointers and tensor descriptors."""

import numpy as np
import pytest

import tilekit.triton as triton
import tilekit.triton.language as tl
from support.devices import runs_on_gpu
from tilekit.errors import TileError, TileIndexError
from tilekit.triton.host_values import TensorDescriptor


@triton.jit
def copy(source, target, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, mask=at < n, other=-1))


def test_a_pointer_reaches_all_of_its_allocation_and_no_further():
    source, target = np.arange(7, dtype=np.int32), np.zeros(8, np.int32)
    copy[(1,)](source[1:2], target, 6, 8, debug=True)
    assert target.tolist() == [1, 2, 3, 4, 5, 6, -1, -1]
    with pytest.raises(TileIndexError, match="element 7 is out of bounds for the memory of source"):
        copy[(1,)](source[1:2], target, 7, 8, debug=True)
    if not runs_on_gpu():
        with pytest.raises(TileError, match=r"(?s)out of bounds.*tl\.load\(source"):
            copy[(1,)](source, target, 9, 8)


def test_a_pointer_may_not_stray_into_another_argument():
    @triton.jit
    def stray(x, y, distance):
        tl.store(x + distance, 1)

    x, y = np.zeros(2, np.int32), np.zeros(2, np.int32)
    distance = 2 if runs_on_gpu() else (y.ctypes.data - x.ctypes.data) // 4
    with pytest.raises(TileError, match="out of bounds"):
        stray[(1,)](x, y, distance, debug=runs_on_gpu())
    assert not y.any()


def test_pointers_are_chosen_cast_and_updated_atomically():
    @triton.jit
    def kernel(even, odd, counts):
        at = tl.arange(0, 4)
        tl.store(tl.where(at % 2 == 0, even + at, odd + at), at + 1)
        tl.store((counts + at).to(tl.pointer_type(tl.int16)) + 1, 1)
        old = tl.atomic_add(counts + at // 2, at, mask=at > 0, sem="relaxed")
        again = (odd + at).to(tl.int64).to(odd.dtype)
        tl.store(again, old, mask=at == 0)
        tl.atomic_cas(counts + 3, 1 << 16, 9)

    even, odd, counts = np.full(4, -1, np.int32), np.full(4, -1, np.int32), np.zeros(4, np.int32)
    kernel[(1,)](even, odd, counts)
    assert (even.tolist(), odd.tolist()) == ([1, -1, 3, -1], [0, 2, -1, 4])
    assert counts.tolist() == [65537, 65541, 65536, 9]


@pytest.mark.skipif(runs_on_gpu(), reason="a GPU works on copies of NumPy's arrays")
def test_a_loaded_pointer_may_lead_to_an_array_that_is_no_argument():
    @triton.jit
    def kernel(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5)

    hidden = np.zeros(1, np.float32)
    kernel[(1,)](np.array([hidden.ctypes.data]))
    assert hidden[0] == 5
    with pytest.raises(TileError, match="out of bounds"):
        kernel[(1,)](np.array([64]))


def test_a_block_pointer_checks_only_the_axes_that_it_is_told_to():
    @triton.jit
    def kernel(x, out):
        block = tl.make_block_ptr(x, (1, 3), (4, 1), (0, -2), (2, 4), (1, 0)).advance((0, 1))
        values = tl.load(block, boundary_check=(1,), padding_option="nan")
        tl.store(tl.make_block_ptr(out, (4, 2), (2, 1), (0, 0), (4, 2), (1, 0)), values.T)

    x, out = np.arange(8, dtype=np.float32), np.zeros((4, 2), np.float32)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out.T, [[np.nan, 0, 1, 2], [np.nan, 4, 5, 6]])


def test_descriptors_skip_what_lies_outside():
    @triton.jit
    def kernel(source, out):
        target = tl.make_tensor_descriptor(out, [3, 4], [4, 1], [2, 4])
        target.store([0, 0], source.gather(2 - tl.arange(0, 2) * 5, 0))
        target.atomic_add([1, 0], tl.cat(source.load([1, 2]), source.load([0, 0])))
        target.store([3, 0], 99)

    x, out = np.arange(12, dtype=np.int32).reshape(3, 4), np.ones((5, 4), np.int32)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [1, 4]), out)
    assert out.tolist() == [[8, 9, 10, 11], [6, 7, 0, 0], [1, 2, 3, 4], [1] * 4, [1] * 4]
    too_long = TensorDescriptor(triton.reinterpret(np.ones(8), tl.int32), [4, 8], [8, 1], [1, 4])
    with pytest.raises(TileIndexError, match="element 16 is out of bounds for the memory of"):
        kernel[(1,)](too_long, out, debug=True)


def test_shapes_and_precisions_of_dot():
    @triton.jit
    def kernel(x, out):
        at = tl.arange(0, 256).reshape(16, 16)
        first, second = tl.split(tl.join(tl.load(x + at), tl.load(x + at.T)))
        for i in tl.static_range(3):
            product = tl.dot(first, second, input_precision=("tf32", "tf32x3", "ieee")[i])
            tl.store(out + 256 * i + at, product)

    x = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float32)
    out = np.zeros((3, 16, 16), np.float32)
    kernel[(1,)](x, out)
    rough, *close = np.abs(out - x.astype(np.float64) @ x.T).max(axis=(1, 2))
    assert max(close) < 2e-5 and 2e-4 < rough < 5e-2


def test_pointers_that_come_from_casts_keep_every_bit():
    @triton.jit
    def kernel(raw, numbers, out, n):
        at = tl.arange(0, 2)
        tl.store(numbers + at, tl.load(numbers + at).to(tl.pi32_t) + 1)
        words = out + at
        for _ in range(n):  # The first time round, `words` has been through no cast.
            tl.store(words, tl.load((raw + 3 + 4 * at).to(tl.pi32_t)))
            words = words.to(tl.pointer_type(tl.int8)).to(tl.pi32_t) + 2

    raw, numbers, out = np.int32([0, 7, 8]).view(np.int8), np.array([3, -2]), np.zeros(4, np.int32)
    kernel[(1,)](raw[1:], numbers, out, 2)
    assert numbers.tolist() == [7, 2] and out.tolist() == [7, 8, 7, 8]


def test_a_scaled_dot_decodes_pairs_of_four_bits():
    @triton.jit
    def kernel(codes, scales, y, out):
        rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
        right = tl.load(y + tl.arange(0, 32)[:, None] * 16 + columns)
        left = tl.load(codes + rows * 16 + columns), tl.load(scales + rows), "e2m1"
        tl.store(out + rows * 16 + columns, tl.dot_scaled(*left, right, None, "fp16"))

    codes, scales = np.arange(256, dtype=np.uint8), np.arange(120, 136, dtype=np.uint8)
    y, out = (np.arange(512) % 5).astype(np.float16), np.zeros((16, 16), np.float32)
    kernel[(1,)](codes, scales, y, out)
    values = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    x = values[np.stack([codes & 15, codes >> 4], -1)].reshape(16, 32)
    np.testing.assert_array_equal(out, x * 2 ** (scales[:, None] - 127.0) @ y.reshape(32, 16))


def test_microscaling_tensors_round_and_pack():
    torch = pytest.importorskip("torch")
    from tilekit.triton.tools.mxfp import MXFP4Tensor, MXScaleTensor

    numbers = torch.tensor([[2.5, -0.3, 9.0]])
    elements = MXFP4Tensor(numbers)
    assert elements.to(torch.float32).tolist() == [[2, -0.5, 6]]
    assert elements.to_packed_tensor(1).tolist() == [[0x94, 0x07]]
    assert MXScaleTensor(numbers).data.tolist() == [[128, 255, 130]]
