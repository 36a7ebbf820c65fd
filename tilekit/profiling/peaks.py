"""The most that a GPU can move and compute, at the greatest clocks that its driver reports."""

from __future__ import annotations

from tilekit.ir.types import float32, float64
from tilekit.profiling.work import Arithmetic
from tilekit.runtime.gpu.driver import Device

# Operations in a cycle of one multiprocessor, by compute capability. The first of each is for dense
# 16-bit products on the tensor cores, then come float32, float64 and float64 products.
_RATES = {
    80: (2048, 128, 64, 128),
    90: (4096, 256, 128, 256),
    100: (8192, 256, 128, 128),
}
_OTHER_RATES = (1024, 256, 4, 4)  # GPUs for graphics, such as sm_86, sm_89 and sm_120.


def cycles_per_second(device: Device) -> float:
    return 1e3 * device.attribute("CLOCK_RATE")


def bytes_per_second(device: Device) -> float:
    transfers = 2e3 * device.attribute("MEMORY_CLOCK_RATE")  # Two in each cycle.
    return transfers * device.attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8


def operations_per_second(device: Device, kind: Arithmetic) -> float:
    tensor, single, double, double_product = _RATES.get(device.capability, _OTHER_RATES)
    if kind.dtype is float64:
        rate = double_product if kind.in_product else double
    elif kind.in_product and kind.dtype is not float32:
        rate = 2 * tensor // kind.dtype.itemsize
    else:
        rate = single
    return rate * device.multiprocessors * cycles_per_second(device)
