"""Loads, stores and atomic updates through pointers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import AtomicFunction, Order, Scope
from tilekit.ir.ops.memory import Atomic, Gather, Scatter
from tilekit.language.broadcasting import common_shape
from tilekit.language.methods import method_of
from tilekit.language.operands import literal, reinterpreted
from tilekit.signature.dtypes import unsigned_like
from tilekit.triton.language.addressing import check_option, checked_pointer, elements_at, one_each
from tilekit.triton.language.blocks import BlockPointer
from tilekit.triton.language.casts import loaded_as
from tilekit.triton.language.tensors import tensor, to_tensor

_EVICTION_POLICIES = ("evict_first", "evict_last")
_ORDERS = ("acq_rel", "acquire", "release", "relaxed")
_SCOPES: dict[str, Scope] = {"gpu": "device", "cta": "block", "sys": "system"}


def _refuse_options(kind: str, **options: object) -> None:
    for name, given in options.items():
        if isinstance(given, tensor) or given not in (None, "", (), []):
            raise TileTypeError(f"an access through {kind} takes no `{name}`")


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Sequence[int] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Read through pointers where `mask` holds, and give `other` or zero elsewhere.

    A block pointer takes `boundary_check`, the axes along which it may leave its array, and
    `padding_option`, "zero" or "nan". A `volatile` load, or one with the modifier ".cv", reads
    memory anew each time. The other hints about caches have no effect.
    """
    check_option("cache_modifier", cache_modifier, (".ca", ".cg", ".cv"))
    check_option("eviction_policy", eviction_policy, _EVICTION_POLICIES)
    order: Order = "relaxed" if volatile or cache_modifier == ".cv" else "weak"
    if isinstance(pointer, BlockPointer):
        _refuse_options("a block pointer", mask=mask, other=other)
        return pointer.read(boundary_check, padding_option, order)
    _refuse_options("pointers", boundary_check=boundary_check, padding_option=padding_option)
    if mask is None and other is not None:
        raise TileTypeError("`other` needs a `mask`")
    source = checked_pointer(pointer)
    shapes = [to_tensor(each).shape for each in (mask, other) if each is not None]
    elements = elements_at(source, mask, source.shape and common_shape(source.shape, *shapes))
    base, dtype, offsets, chosen, _ = elements
    fill = literal(0, dtype, offsets.shape)
    if other is not None:
        fill = one_each(other, source, elements, "`other`")
    scope: Scope = "device" if order == "weak" else "system"
    gather = Gather(base, offsets, chosen, fill, order, scope)
    return loaded_as(current().emit(gather), source.dtype.element_ty)


@method_of(BlockPointer)
@method_of(tensor)
@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Sequence[int] = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Convert `value` to what `pointer` points to, and write it where `mask` holds."""
    check_option("cache_modifier", cache_modifier, (".wb", ".cg", ".cs", ".wt"))
    check_option("eviction_policy", eviction_policy, _EVICTION_POLICIES)
    if isinstance(pointer, BlockPointer):
        _refuse_options("a block pointer", mask=mask)
        return pointer.write(value, boundary_check)
    _refuse_options("pointers", boundary_check=boundary_check)
    target = checked_pointer(pointer, writes=True)
    elements = elements_at(target, mask)
    values = one_each(value, target, elements, "the stored value")
    current().add(Scatter(elements.base, elements.offsets, elements.mask, values))


def _ordering(sem: Any, scope: Any) -> tuple[Order, Scope]:
    check_option("sem", sem, _ORDERS)
    check_option("scope", scope, _SCOPES)
    return sem or "acq_rel", _SCOPES[scope or "gpu"]


def update(
    function: AtomicFunction, pointer: object, val: object, mask: object, sem: Any, scope: Any
) -> tensor:
    """Apply an atomic function that takes one operand, and give the old values."""
    target = checked_pointer(pointer, writes=True)
    dtype = target.element
    is_supported = (
        dtype.itemsize >= 4 or dtype.itemsize == 2 and dtype.is_float and function == "add"
    )
    if not is_supported or dtype.is_float and function in ("and", "or", "xor"):
        raise TileTypeError(f"atomic_{function}() does not work on {target.dtype.element_ty}")
    elements = elements_at(target, mask)
    values = one_each(val, target, elements, "`val`")
    base, _, offsets, chosen, _ = elements
    atomic = Atomic(function, base, offsets, chosen, values, None, *_ordering(sem, scope))
    return loaded_as(current().emit(atomic), target.dtype.element_ty)


@method_of(tensor)
@builtin
def atomic_cas(
    pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Atomically write `val` to each element that has the bits of `cmp`, and give the old ones."""
    target = checked_pointer(pointer, writes=True)
    if target.element.itemsize == 1:
        raise TileTypeError(f"atomic_cas() does not work on {target.dtype.element_ty}")
    elements = elements_at(target, None)

    def bits(values: object, name: str) -> Value:
        return reinterpreted(
            one_each(values, target, elements, name), unsigned_like(target.element)
        )

    operands = elements.base, elements.offsets, None, bits(val, "`val`"), bits(cmp, "`cmp`")
    old = current().emit(Atomic("cas", *operands, *_ordering(sem, scope)))
    return loaded_as(reinterpreted(old, target.element), target.dtype.element_ty)


def _atomic(function: AtomicFunction) -> Callable[..., tensor]:
    def atomic(
        pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
    ) -> tensor:
        return update(function, pointer, val, mask, sem, scope)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{function}"
    atomic.__doc__ = f"Atomically apply `{function}` where `mask` holds, and give the old values."
    return method_of(tensor)(builtin(atomic))


atomic_xchg = _atomic("xchg")
atomic_add = _atomic("add")
atomic_min = _atomic("min")
atomic_max = _atomic("max")
atomic_and = _atomic("and")
atomic_or = _atomic("or")
atomic_xor = _atomic("xor")
