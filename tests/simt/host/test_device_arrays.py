import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from tilekit import simt

HOST = np.arange(24, dtype=np.float32).reshape(4, 6)


@simt.jit
def negate(x):
    i, j = simt.grid(2)
    if i < x.shape[0] and j < x.shape[1]:
        x[i, j] = -x[i, j]


@pytest.mark.parametrize("host", [HOST, HOST.T, HOST[::-1, ::2], HOST[:0], HOST.astype(">f4")])
def test_round_trip(host):
    array = simt.to_device(host)
    negate[1, (8, 8)](array)
    assert array.shape == host.shape
    np.testing.assert_array_equal(array.copy_to_host(), -host)


@pytest.mark.parametrize(
    "part", [lambda x: x[1:3], lambda x: x[::-2, 1:4], lambda x: x.T, lambda x: x.reshape(3, -1)]
)
def test_views_share_memory(part):
    array, expected = simt.to_device(HOST), HOST.copy()
    negate[1, (8, 8)](part(array))
    part(array)[0] = 100
    part(expected)[:] *= -1
    part(expected)[0] = 100
    np.testing.assert_array_equal(array.copy_to_host(np.empty_like(HOST)), expected)
    np.testing.assert_array_equal(part(array).copy_to_host(), part(expected))
    assert array[-1, 2] == expected[-1, 2]


def test_allocation():
    assert simt.device_array(3).dtype == np.float64
    assert simt.device_array((2, 3), tk.bfloat16, order="F").strides == (2, 4)
    like = simt.device_array_like(simt.to_device(HOST.T))
    assert (like.shape, like.strides, like.dtype) == (HOST.T.shape, HOST.T.strides, HOST.dtype)
    with pytest.raises(ValueError, match="must be positive or zero"):
        simt.device_array(-1)


def test_pinned_arrays_streams_and_events():
    pinned, stream = simt.pinned_array_like(HOST), simt.stream()
    pinned[:] = HOST
    start, end = simt.event(), simt.event()
    with stream.auto_synchronize():
        array = simt.to_device(pinned, stream=stream)
        start.record(stream)
        negate[1, (8, 8), stream](array)
        end.record(stream)
        end.wait(simt.default_stream())
        array.copy_to_host(pinned, stream=stream)
    simt.synchronize()
    np.testing.assert_array_equal(pinned, -HOST)
    assert end.query() and simt.event_elapsed_time(start, end) >= 0
    assert simt.is_available() == runs_on_gpu()


def test_as_cuda_array_does_not_copy():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(HOST, device="cuda" if runs_on_gpu() else "cpu")
    negate[1, (8, 8)](simt.as_cuda_array(tensor.T))
    np.testing.assert_array_equal(tensor.cpu().numpy(), -HOST)


def test_views_of_a_column_major_array():
    array = simt.device_array(np.array([4, 1, 6]), simt.float32, (4, 16, 16))
    assert array.flags == {"C_CONTIGUOUS": False, "F_CONTIGUOUS": True}
    matrix = array.squeeze()
    matrix.copy_to_device(HOST)
    np.testing.assert_array_equal(matrix.ravel("F").copy_to_host(), HOST.ravel("F"))
    np.testing.assert_array_equal(array.transpose((1, 2, 0))[0].copy_to_host(), HOST.T)
    assert [part.shape for part in matrix.split(3)] == [(3, 6), (1, 6)]


def test_strides_may_leave_gaps_of_whole_elements():
    array = simt.device_array(4, np.float32, (8,))
    array[:] = HOST[0, :4]
    np.testing.assert_array_equal(array.copy_to_host(), HOST[0, :4])
    assert (array.strides, array.alloc_size) == ((8,), 28)
    with pytest.raises(tk.TileError, match="do not step through"):
        simt.device_array(4, np.float32, (6,))


def test_a_grid_that_is_sized_from_the_device():
    device, array = simt.get_current_device(), simt.to_device(HOST)
    stream = simt.legacy_default_stream()
    negate[device.MULTIPROCESSOR_COUNT, (device.WARP_SIZE, 8), stream](array)
    np.testing.assert_array_equal(array.copy_to_host(), -HOST)
    assert device.compute_capability >= (8, 0)
    assert not hasattr(device, "NO_SUCH_LIMIT")
