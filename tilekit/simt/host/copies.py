"""Copies to, from and within a GPU. The driver moves dense arrays, and a kernel the others."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilekit.runtime.arguments.array_view import overlapping_runs
from tilekit.runtime.gpu import driver, streams
from tilekit.runtime.gpu.driver import call
from tilekit.simt.broadcasting import broadcast_index, unravel
from tilekit.simt.host.layouts import is_dense, order_of, view_of
from tilekit.simt.kernels import jit
from tilekit.simt.positions import grid
from tilekit.usage_errors import UsageValueError

DeviceND = Any  # A `DeviceNDArray`, whose module imports this one.

_WIDEST_WORD = 8


def assign(target: DeviceND, source: DeviceND | np.ndarray, stream: Any) -> None:
    """Broadcast `source`, which has the same dtype, into `target`."""
    if not target.size:
        return
    on_host = isinstance(source, np.ndarray)
    with _in_order(stream, [target] if on_host else [target, source]) as handle:
        if not on_host:
            if len(overlapping_runs([view_of(target), view_of(source)])) == 1:
                source = _dense_copy(source, handle)
            _copy_within(target, source, handle)
        elif source.size == target.size and _is_dense(target):
            _upload(target, source, handle)
        else:
            _upload(staged := _empty(target, source.shape, handle), source, handle)
            _copy_within(target, staged, handle)


def download(target: np.ndarray, source: DeviceND, stream: Any) -> None:
    """Copy into a host array of the same shape."""
    if not source.size:
        return
    with _in_order(stream, [source]) as handle:
        dense = source if _is_dense(source) else _dense_copy(source, handle)
        order = order_of(dense)
        fits = target.dtype == dense.dtype and target.flags[order] and target.flags.writeable
        landing = target if fits else np.empty(dense.shape, dense.dtype, order)
        call("cuMemcpyDtoHAsync", landing.ctypes.data, dense.pointer, dense.nbytes, handle)
        if not fits or stream and not _is_pinned(target):
            call("cuStreamSynchronize", handle)
    if not fits:
        np.copyto(target, landing)


@contextmanager
def _in_order(stream: Any, arrays: list[DeviceND]) -> Iterator[int]:
    """Give the stream for a copy. Unless `stream` is one, wait before the copy and after it."""
    with arrays[0].device.activated():
        if not stream:
            call("cuCtxSynchronize")  # Kernels on any stream may be using the arrays.
            yield arrays[0].stream_handle
            call("cuStreamSynchronize", arrays[0].stream_handle)
            return
        handle = streams.stream_handle(stream) or streams.NULL_STREAM
        # A launch without a stream goes to an array's own, so that one must keep in step.
        others = {array.stream_handle for array in arrays} - {handle, streams.NULL_STREAM}
        for other in others:
            streams.wait_for(handle, other)
        yield handle
        for other in others:
            streams.wait_for(other, handle)


def _is_dense(array: DeviceND) -> bool:
    return any(is_dense(array.shape, array.element_strides, order) for order in "CF")


def _is_pinned(array: np.ndarray) -> bool:
    try:
        driver.device_of_pointer(array.ctypes.data)
    except UsageValueError:
        return False
    return True


def _empty(like: DeviceND, shape: tuple[int, ...], stream: int) -> DeviceND:
    return like.allocate_beside(shape, like.dtype, stream)


def _dense_copy(source: DeviceND, stream: int) -> DeviceND:
    _copy_within(copy := _empty(source, source.shape, stream), source, stream)
    return copy


def _upload(target: DeviceND, source: np.ndarray, stream: int) -> None:
    # The driver has read pageable memory by the time that the call returns.
    dense = np.asarray(source.reshape(target.shape), order=order_of(target))
    call("cuMemcpyHtoDAsync", target.pointer, dense.ctypes.data, dense.nbytes, stream)


def _copy_within(target: DeviceND, source: DeviceND, stream: int) -> None:
    if (target.shape, target.strides) == (source.shape, source.strides) and _is_dense(target):
        call("cuMemcpyDtoDAsync", target.pointer, source.pointer, target.nbytes, stream)
        return
    word = math.gcd(_WIDEST_WORD, target.dtype.itemsize, target.pointer, source.pointer)
    target, source = (array[..., None].view(f"u{word}") for array in (target, source))
    _copy_strided.forall(target.size, stream=stream or streams.LEGACY_STREAM)(target, source)


@jit
def _copy_strided(target: Any, source: Any) -> None:
    position = grid(1)
    if position < target.size:
        index = unravel(position, target.shape)
        target[index] = source[broadcast_index(index, source.shape)]
