import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilekit as tk
from tilekit import simt


@simt.jit
def double(x):
    x[simt.grid(1)] *= 2


def test_devices_and_contexts():
    assert simt.select_device(0) == simt.gpus[0] == simt.current_context().device
    with simt.gpus[0]:
        free, total = simt.current_context().get_memory_info()
    assert 0 < free <= total
    with pytest.raises(tk.TileError, match="there is no device"):
        simt.select_device(len(simt.gpus))


def test_a_feature_that_stays_out_is_named():
    with pytest.raises(NotImplementedError, match="IPC handle is not supported"):
        simt.device_array(1).get_ipc_handle()


@pytest.mark.parametrize("make", [simt.mapped_array, simt.managed_array])
def test_kernels_use_mapped_and_managed_arrays_in_place(make):
    x = make(8, np.int32)
    x[:] = range(8)
    double[1, 4](x[4:])
    simt.synchronize()
    assert_array_equal(x, [0, 1, 2, 3, 8, 10, 12, 14])


def test_existing_arrays_can_be_mapped():
    x = np.ones(8, np.int32)
    with simt.mapped(x) as on_device:
        double[1, 8](on_device)
    assert_array_equal(x, 2)


@pytest.mark.gpu
def test_managed_memory_is_limited_to_what_is_free():
    with pytest.raises(MemoryError, match="exceeds"):
        simt.managed_array(simt.current_context().get_memory_info().total + 1, np.uint8)


def test_callbacks_come_in_the_order_of_the_stream():
    x, stream, seen = simt.pinned_array(8, np.int32), simt.stream(), []
    x[:] = 1
    on_device = simt.to_device(x, stream)
    for _ in range(2):
        double[1, 8, stream](on_device)
        on_device.copy_to_host(x, stream)
        stream.add_callback(lambda _, status, array: seen.append((status, array[0])), x)

    async def wait():
        return await stream.async_done()

    assert asyncio.run(wait()) is stream
    assert seen == [(0, 2), (0, 4)]


@pytest.mark.gpu
def test_copies_of_pinned_memory_do_not_wait():
    @simt.jit
    def wait_for(flag):
        for _ in range(1_000_000):
            if simt.ldcv(flag, 0):
                break
            simt.nanosleep(1000)

    flag, host, stream = simt.mapped_array(1, np.int32), simt.pinned_array(1024), simt.stream()
    flag[0], on_device = 0, simt.device_array_like(host)
    wait_for[1, 1, stream](flag)
    on_device.copy_to_device(host, stream)
    on_device.copy_to_host(host, stream)
    is_done, flag[0] = stream.query(), 1
    stream.synchronize()
    assert not is_done


def test_dropped_memory_serves_new_arrays_without_harm():
    kept = [simt.to_device(np.full(100, n)) for n in range(3)]
    for n in range(50):
        assert simt.to_device(np.full(100, -n))[99] == -n
    assert [array[0] for array in kept] == [0, 1, 2]
