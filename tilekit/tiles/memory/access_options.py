"""Checks the options that loads, stores and atomics share."""

from __future__ import annotations

import math
from collections.abc import Collection

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.modes import Order, Scope
from tilekit.ir.numerics import represent
from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.types import DType
from tilekit.language.arguments import constant_bool, constant_enum, constant_int
from tilekit.language.modes import MemoryOrder, MemoryScope, PaddingMode

LOAD_ORDERS = (MemoryOrder.WEAK, MemoryOrder.RELAXED, MemoryOrder.ACQUIRE)
STORE_ORDERS = (MemoryOrder.WEAK, MemoryOrder.RELAXED, MemoryOrder.RELEASE)
ATOMIC_ORDERS = (MemoryOrder.RELAXED, MemoryOrder.ACQUIRE, MemoryOrder.RELEASE, MemoryOrder.ACQ_REL)

_SCOPES: dict[MemoryScope, Scope] = {
    MemoryScope.BLOCK: "block",
    MemoryScope.DEVICE: "device",
    MemoryScope.SYS: "system",
}
_PADDING = {
    PaddingMode.ZERO: 0.0,
    PaddingMode.NEG_ZERO: -0.0,
    PaddingMode.NAN: math.nan,
    PaddingMode.POS_INF: math.inf,
    PaddingMode.NEG_INF: -math.inf,
}


def ordering(
    memory_order: object, memory_scope: object, allowed: Collection[MemoryOrder]
) -> tuple[Order, Scope]:
    """The `order` and `scope` attributes of an access."""
    order = constant_enum(memory_order, MemoryOrder, "`memory_order`")
    scope = constant_enum(memory_scope, MemoryScope, "`memory_scope`")
    if order not in allowed:
        choices = ", ".join(choice.name for choice in allowed)
        raise TileTypeError(f"this access takes a memory order among {choices}, not {order.name}")
    if order is MemoryOrder.WEAK:
        if scope is not MemoryScope.NONE:
            raise TileTypeError("a WEAK access has no memory scope", hint="set `memory_order` too")
        return order.value, "device"
    if scope not in _SCOPES:
        raise TileTypeError(f"the memory order {order.name} needs the scope BLOCK, DEVICE or SYS")
    return order.value, _SCOPES[scope]


def padding(padding_mode: object, dtype: DType) -> Number | None:
    """The number that stands for elements outside an array, or None if any will do."""
    mode = constant_enum(padding_mode, PaddingMode, "`padding_mode`")
    if mode is PaddingMode.UNDETERMINED:
        return None
    if not dtype.is_float and not math.isfinite(_PADDING[mode]):
        raise TileTypeError(
            f"padding mode {mode.name} needs a float array, not one of {dtype}",
            hint="gather() pads with any value",
        )
    return represent(_PADDING[mode], dtype)


def check_latency(latency: object) -> None:
    """The hint is checked but not used: pipelines are as deep as shared memory allows."""
    if latency is not None and not 1 <= (level := constant_int(latency, "`latency`")) <= 10:
        raise TileValueError(f"`latency` must be from 1 to 10, not {level}")


def tma_allowed(allow_tma: object) -> bool:
    return allow_tma is None or constant_bool(allow_tma, "`allow_tma`")
