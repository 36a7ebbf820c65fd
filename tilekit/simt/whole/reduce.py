"""`reduce`, which combines all the elements of a vector."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.runtime.gpu.streams import stream_handle
from tilekit.simt.arrays.memory import shared
from tilekit.simt.broadcasting import lanes_for
from tilekit.simt.collectives import syncthreads
from tilekit.simt.host.device_arrays import to_device
from tilekit.simt.host.ndarray import DeviceNDArray, as_cuda_array
from tilekit.simt.kernels import ThreadKernel, jit
from tilekit.simt.positions import blockIdx, grid, gridsize, threadIdx
from tilekit.usage_errors import UsageTypeError, UsageValueError

_BLOCK = 512
_BLOCKS_PER_MULTIPROCESSOR = 4
_LEAST_PER_THREAD = 8  # With less to do, one block is quicker than a second launch.


class Reduce:
    """Makes a reduction of a function of two numbers, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]):
        if not callable(functor):
            raise UsageTypeError(f"a reduction is made of a function, not of {functor!r}")
        self._functor = functor
        self._kernels: dict[int, ThreadKernel] = {}
        self._last = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Reduce, (self._functor,)

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = None
    ) -> Any:
        """Combine `init`, unless it is None, and the first `size` elements of a vector.

        The result has the vector's dtype. With the device array `res`, it goes to `res[0]`, and the
        host does not wait for it.
        """
        stream = stream or None
        vector = to_device(arr, stream)
        if vector.ndim != 1:
            raise UsageTypeError(
                f"a reduction takes a vector, not an array of shape {vector.shape}"
            )
        vector = vector if size is None else vector[:size]
        start = None if init is None else np.array(init, vector.dtype)[()]
        target = (
            vector.allocate_beside((1,), vector.dtype, stream)
            if res is None
            else as_cuda_array(res)
        )
        if target.ndim != 1 or not target.size:
            raise UsageValueError(f"`res` must be a vector, not an array of shape {target.shape}")
        if vector.size:
            self._launch(vector, target, start, stream)
        elif start is None:
            raise UsageValueError("an empty vector cannot be reduced without an initial value")
        else:
            target.setitem(0, start, stream)
        return target.copy_to_host(stream=stream)[0] if res is None else None

    def _launch(self, vector: DeviceNDArray, target: Any, start: Any, stream: Any) -> None:
        lanes = lanes_for(vector.size, [vector.dtype]) if vector.element_strides == (1,) else 1
        multiprocessors = vector.device.multiprocessors if vector.device else 1
        most_blocks = multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        blocks = min(vector.size // (lanes * _BLOCK * _LEAST_PER_THREAD), most_blocks)
        if blocks > 1:
            partials = self._scratch(vector, most_blocks, stream).restrided((blocks,), (1,))
            self._kernel(lanes)[blocks, _BLOCK, stream](vector, partials, None)
            vector = partials
        self._kernel(1)[1, _BLOCK, stream](vector, target, start)

    def _scratch(self, vector: DeviceNDArray, size: int, stream: Any) -> DeviceNDArray:
        """Room for the blocks' results. It is reused within a stream, since allocating may wait."""
        handle = stream_handle(stream) if stream else vector.stream_handle
        last = getattr(self._last, "scratch", None)
        if last is None or (last.device, last.dtype, last.stream_handle) != (
            vector.device,
            vector.dtype,
            handle,
        ):
            last = self._last.scratch = vector.allocate_beside((size,), vector.dtype, stream)
        return last

    def _kernel(self, lanes: int) -> ThreadKernel:
        if lanes not in self._kernels:
            self._kernels[lanes] = jit(_reducing(self._functor, lanes))
        return self._kernels[lanes]


def _reducing(functor: Callable[[Any, Any], Any], lanes: int) -> Callable[..., None]:
    """A kernel that reduces `x` to one element of `out` for each block.

    Threads read chunks of `lanes` neighbours. There is no neutral element to start from, so each
    thread starts from a chunk, and those that get none take no part.
    """
    offsets = tuple(range(1, lanes))
    distances = tuple(_BLOCK >> level for level in range(1, _BLOCK.bit_length()))

    def reduce(x: Any, out: Any, start: Any) -> None:
        def combine(a: Any, b: Any) -> Any:
            return x.dtype.type(functor(a, b))

        def chunk(number: Any) -> Any:
            total = x[number * lanes]
            for offset in offsets:
                total = combine(total, x[number * lanes + offset])
            return total

        totals = shared.array(_BLOCK, x.dtype)
        chunks, own = x.size // lanes, threadIdx.x
        if grid(1) < chunks:
            total = chunk(grid(1))
            for number in range(grid(1) + gridsize(1), chunks, gridsize(1)):
                total = combine(total, chunk(number))
            if (leftover := chunks * lanes + grid(1)) < x.size:
                total = combine(total, x[leftover])
            totals[own] = total
        for distance in distances:
            syncthreads()
            if own < distance and grid(1) + distance < chunks:
                totals[own] = combine(totals[own], totals[own + distance])
        if own == 0:
            out[blockIdx.x] = totals[0] if start is None else combine(totals[0], start)

    return reduce
