import array
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tilekit as tk
from support.launching import add_one, scale, vector
from tilekit.runtime.launch import general as launch

add_one, scale = tk.kernel(add_one), tk.kernel(scale)


def run_add_one(x, out):
    add_one[tk.cdiv(x.shape[0], 4), tk.cdiv(x.shape[1], 8)](x, out)


def packed_field():
    return np.zeros((6, 10), [("flag", "u1"), ("value", "<f4")])["value"]


LAYOUTS = {
    "contiguous": lambda: np.zeros((6, 10), np.float32),
    "transposed": lambda: np.zeros((10, 6), np.float32).T,
    "gaps": lambda: np.zeros((12, 30), np.float32)[::2, ::3],
    "unaligned start": lambda: np.zeros(61, np.float32)[1:].reshape(6, 10),
    "reversed": lambda: np.zeros((6, 10), np.float32)[::-1, ::-1],
    "distant rows": lambda: np.zeros((6, 50_000), np.float32)[::-1, 3:13],
    "swapped bytes": lambda: np.zeros((6, 10), ">f4"),
    "packed field": packed_field,
    "odd address": lambda: np.frombuffer(bytearray(241), np.float32, offset=1).reshape(6, 10),
    "subclass": lambda: np.zeros((6, 10), np.float32).view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_view_can_be_read_and_written(layout):
    x, out = LAYOUTS[layout](), LAYOUTS[layout]()
    x[...] = vector(60).reshape(6, 10)
    run_add_one(x, out)
    run_add_one(out, out)
    assert_array_equal(out, vector(60).reshape(6, 10) + 2)


def test_the_gaps_of_a_written_view_are_left_alone():
    x = vector(60).reshape(6, 10)[::-1, ::-1]
    canvas = np.full((8, 24), -9, np.float32)
    expected, window = canvas.copy(), np.s_[6:0:-1, 21:1:-2]
    expected[window] = x + 1
    run_add_one(x, canvas[window])
    assert_array_equal(canvas, expected)


def test_views_that_overlap_see_each_other():
    @tk.kernel
    def relay(first, second, out):
        tk.store(first, (0,), tk.full((8,), 7, tk.float32))
        tk.store(out, (0,), tk.load(second, (0,), (8,)))

    x, out = vector(12), vector(8)
    relay[1](x[:8], x[:3:-1], out)
    assert out.tolist() == [11, 10, 9, 8, 7, 7, 7, 7]
    assert x.tolist() == [7] * 8 + [8, 9, 10, 11]


def test_byte_offsets_past_4_gib(tmp_path):
    rows, step = 5, 2**28 + 16
    base = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(rows - 1) * step + 8)
    view = as_strided(base, (rows, 8), (4 * step, 4))
    values, out = vector(rows * 8).reshape(rows, 8), np.zeros((rows, 8), np.float32)
    run_add_one(values, view)
    run_add_one(view, out)
    assert_array_equal(out, values + 2)


def test_a_read_only_array_can_be_read_but_not_written():
    x, out = np.broadcast_to(vector(6)[:, None], (6, 10)), np.zeros((6, 10), np.float32)
    with pytest.raises(tk.TileError, match="'out' is read-only"):
        run_add_one(out, x)
    run_add_one(x, out)
    assert_array_equal(out, x + 1)


class Exported:
    """An array that offers DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class ExportedUnversioned(Exported):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [Exported, ExportedUnversioned, memoryview])
def test_other_protocols(wrap):
    out = np.zeros(32, np.float32)
    scale[1](wrap(vector()[::4]), wrap(out[::2]), 2.0)
    assert_array_equal(out[::2], vector()[::4] * 2)


def test_a_buffer_of_the_standard_library():
    values = array.array("i", range(5))
    scale[1](values, values, 3)
    assert values.tolist() == [0, 3, 6, 9, 12]


def test_the_read_only_flag_of_dlpack():
    out = vector()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        scale[4](vector(), Exported(out), 2.0)


class ExportedOnDemand:
    """An array of which only the capsule holds the memory."""

    def __init__(self, is_versioned):
        self.is_versioned, self.exports = is_versioned, []

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, max_version=None):
        values = vector()
        self.exports.append(weakref.ref(values))
        return values.__dlpack__(max_version=max_version if self.is_versioned else None)


@pytest.mark.parametrize("is_versioned", [True, False])
def test_a_dlpack_export_lasts_as_long_as_its_launch(is_versioned, monkeypatch):
    x, run, alive = ExportedOnDemand(is_versioned), launch.run, []

    def run_and_look(*args):
        site = run(*args)
        gc.collect()
        alive.extend(export() is not None for export in x.exports)
        return site

    monkeypatch.setattr(launch, "run", run_and_look)
    scale[4](x, out := vector(), 2.0)
    assert_array_equal(out, 2 * vector())
    gc.collect()
    assert alive == [True] and x.exports[0]() is None


@pytest.mark.parametrize("method", ["__dlpack__", "__dlpack_device__"])
def test_a_producer_may_refuse_to_export(method):
    def refuse(**keywords):
        raise BufferError("it is sharded")

    setattr(x := Exported(vector()), method, refuse)
    with pytest.raises(tk.TileError, match="'x': it cannot be exported .* it is sharded"):
        scale[4](x, vector(), 2.0)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"stream": 0}, "stream 0"),
        ({"mask": object()}, "masked"),
        ({"version": 4}, "version 4"),
        ({"typestr": ">f4"}, "byte order"),
        ({"strides": (6,)}, "whole numbers"),
        ({"data": None}, "malformed"),
    ],
)
def test_an_unusable_cuda_array_interface(change, message):
    class Foreign:
        __cuda_array_interface__ = {
            "version": 3,
            "shape": (4,),
            "typestr": "<f4",
            "data": (0, False),
        } | change

    with pytest.raises(tk.TileError, match=f"'x'.*{message}"):
        scale[1](Foreign(), vector(), 1.0)


def test_torch_tensors_on_the_host():
    torch = pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.arange(32, dtype=torch.bfloat16))
    out = torch.zeros(16, 2, dtype=torch.bfloat16)
    scale[1](x[::2], out[:, 1], 2)
    assert out[:, 1].tolist() == list(range(0, 64, 4))
    negated = torch.ones(4, dtype=torch.complex64).conj().imag
    for bad, message in [(x.to("meta"), "meta"), (out.to_sparse(), "dense"), (negated, "negated")]:
        with pytest.raises(tk.TileError, match=message):
            scale[1](bad, out, 2)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ">i4"])
def test_to_device(dtype):
    host = vector(128, dtype)[::2]
    x = tk.to_device(tk.to_device(host))
    assert (x.shape, x.ndim, x.size, len(x)) == ((64,), 1, 64, 64)
    out = tk.to_device(np.zeros(64, dtype))
    for _ in range(3):
        scale[4](x, out, 1)
    host[:] = 0
    assert_array_equal(out.copy_to_host(), vector(128, dtype)[::2])
    assert pickle.loads(pickle.dumps(out)).copy_to_host(host) is host
    assert_array_equal(host, vector(128, dtype)[::2])
    with pytest.raises(ValueError, match="shape"):
        out.copy_to_device(vector(3))


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_to_device_of_a_scalar_and_of_nothing(shape):
    values = np.full(shape, 5)
    assert_array_equal(tk.to_device(values).copy_to_host(), values, strict=True)


def test_numpy_reads_a_device_array_by_copying_it():
    x = tk.to_device(tk.to_device(vector()))
    assert_array_equal(np.asarray(x), vector(), strict=True)
    with pytest.raises(ValueError, match="without copying"):
        np.asarray(x, copy=False)
    with pytest.raises(tk.TileError, match="NumPy cannot read this list"):
        tk.to_device([[1], [2, 3]])


def test_a_device_array_with_no_memory_is_refused():
    class Freed:
        __cuda_array_interface__ = {"version": 3, "shape": (64,), "typestr": "<f4", "data": (0, 0)}

    with pytest.raises(tk.TileError, match="'x': this Freed has no memory"):
        scale[4](Freed(), vector(), 2.0)


def test_the_shape_of_a_device_array_is_checked():
    assert tk.DeviceArray(3, np.int8).shape == (3,)
    for shape, message in [((-2, -2), "positive or zero"), ((2.5,), "an integer")]:
        with pytest.raises(tk.TileError, match=message):
            tk.DeviceArray(shape, np.int8)


@pytest.mark.skipif(tk.simt.is_available(), reason="only the CPU target views host memory")
def test_every_view_of_read_only_memory_is_read_only():
    values = vector(16)
    values.flags.writeable = False
    whole = tk.simt.as_cuda_array(values)
    for view in (whole, whole[4:], whole.reshape(4, 4).T[0], tk.simt.to_device(whole)):
        with pytest.raises(tk.TileError, match="'out' is read-only"):
            scale[1](vector(), view, 2.0)
        with pytest.raises(tk.TileError, match="read-only"):
            view[0] = 5
    scale[1](whole, copy := tk.to_device(whole), 2.0)
    assert_array_equal(copy.copy_to_host(), 2 * vector(16))
