"""Reads a launch's arguments as Triton does, and gives the kernel its view of them."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.frontend.staging import current
from tilekit.frontend.values.aggregates import map_leaves
from tilekit.ir.numerics import represent
from tilekit.ir.ops.memory import SMALL_ALLOCATION
from tilekit.ir.types import DType, float32, int32, int64, uint64
from tilekit.language.operands import reinterpreted
from tilekit.language.promotion import fits
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.runtime.arguments.arrays import is_instance_of
from tilekit.runtime.arguments.pointers import PointerView, read_pointer
from tilekit.runtime.arguments.reading import Arguments, ScalarTyping
from tilekit.runtime.target import uses_gpu
from tilekit.signature.annotations import ConstantAnnotation
from tilekit.signature.parameter_list import Rule
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    ConstantType,
    GroupType,
    ScalarType,
    leaves,
)
from tilekit.triton.host_values import (
    BlockFormat,
    MockTensor,
    TensorDescriptor,
    TensorWrapper,
    triton_dtype,
)
from tilekit.triton.language import dtypes
from tilekit.triton.language.blocks import Strided
from tilekit.triton.language.casts import cast
from tilekit.triton.language.constants import const, constexpr, unwrapped
from tilekit.triton.language.descriptors import tensor_descriptor
from tilekit.triton.language.tensors import Bounds, Pointer
from tilekit.usage_errors import UsageOverflowError, UsageTypeError, UsageValueError

TYPING = ScalarTyping(named_tuples=True)

_ALIASES = {"bool": "int1", "u1": "int1", "i1": "int1", "int": "int32", "float": "float32"}


class KernelParam:
    """One parameter of a kernel, and what its annotation says."""

    def __init__(
        self,
        num: int,
        parameter: inspect.Parameter,
        unspecialized: Collection[int | str],
        unaligned: Collection[int | str],
    ):
        self.num, self.name, self.default = num, parameter.name, parameter.default
        self.has_default = parameter.default is not parameter.empty
        self.do_not_specialize = num in unspecialized or self.name in unspecialized
        self.do_not_specialize_on_alignment = num in unaligned or self.name in unaligned
        annotation = parameter.annotation
        text = annotation if isinstance(annotation, str) else ""
        self.is_constexpr = annotation is constexpr or "constexpr" in text
        self.is_const = annotation is const or bool(re.search(r"\bconst\b", text))
        self.dtype = annotated_dtype(annotation)

    @property
    def rule(self) -> Rule:
        if self.is_constexpr:
            return Rule(markers=(ConstantAnnotation(),))
        return Rule(
            dtype=self.dtype.ir if self.dtype else None, notes_sign=not self.do_not_specialize
        )


def kernel_params(
    function: Callable[..., Any],
    unspecialized: Collection[int | str] = (),
    unaligned: Collection[int | str] = (),
) -> list[KernelParam]:
    declared = inspect.signature(function, follow_wrapped=False).parameters.values()
    return [KernelParam(num, each, unspecialized, unaligned) for num, each in enumerate(declared)]


def annotated_dtype(annotation: Any) -> dtypes.dtype | None:
    """The type that an annotation such as `tl.int64`, "i64" or "*fp16" names, if any."""
    if isinstance(annotation, dtypes.dtype):
        return annotation
    text = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    if pointer := re.fullmatch(r"\*(.+)|(.+)\*|.*pointer_type\((.+)\)", text):
        element = annotated_dtype(pointer[pointer.lastindex or 0])
        return element and dtypes.pointer_type(element)
    name = text.rpartition(".")[2]
    name = re.sub(r"^(?:i|(u))(?=\d)", r"\1int", _ALIASES.get(name, name))
    return next((d for d in dtypes.FROM_IR.values() if name in (d.name, d.codegen_name())), None)


class Bounded(NamedTuple):
    """An array in a debug launch, with the bytes that its allocation has before and from it."""

    array: Any
    before: int
    after: int


def with_bounds(value: Any) -> Any:
    """An argument with each array in it replaced by a `Bounded`."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(with_bounds, value))
    if isinstance(value, TensorWrapper):
        return TensorWrapper(with_bounds(value.base), value.dtype)
    if isinstance(value, TensorDescriptor):
        value = copy.copy(value)
        value.base = with_bounds(value.base)
        return value
    if isinstance(value, MockTensor):
        return Bounded(value, 0, 0)
    view = read_pointer(value)
    return value if view is None else Bounded(value, view.offset, view.shape[0] - view.offset)


@dataclasses.dataclass(frozen=True)
class _Described:
    """A `TensorDescriptor` as the kernel's parameters hold it."""

    base: Pointer
    sizes: tuple[Any, ...]
    format: BlockFormat


@dataclasses.dataclass(frozen=True)
class _Reinterpreted:
    """A `TensorWrapper` as the kernel's parameters hold it."""

    base: Pointer
    dtype: dtypes.dtype


class TritonArguments(Arguments):
    """An array is a pointer, and an integer that is 1 is a constant."""

    def __init__(self, params: Sequence[KernelParam], args: Sequence[Any], *options: Any):
        self._params = {param.name: param for param in params}
        super().__init__(list(self._params), [p.rule for p in params], args, TYPING, *options)

    def _read(self, path: str, rule: Rule, value: Any) -> ArgumentType:
        if isinstance(value, constexpr) or rule.is_constant:
            return _constant_type(path, value)
        if isinstance(value, TensorDescriptor):
            parts = [(key, getattr(value, key)) for key in ("base", "sizes")]
            fields = [(key, self._read(f"{path}.{key}", Rule(), part)) for key, part in parts]
            fields.append(("format", ConstantType.of(value.format)))
            return GroupType("TensorDescriptor", tuple(fields), _Described)
        if isinstance(value, TensorWrapper):
            base, dtype = self._read(f"{path}.base", Rule(), value.base), triton_dtype(value.dtype)
            fields = [("base", base), ("dtype", ConstantType.of(dtype))]
            return GroupType("TensorWrapper", tuple(fields), _Reinterpreted)
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            value = tuple(value)  # Such as a `torch.Size`.
        if isinstance(value, MockTensor):
            view = PointerView(0, int32, (0,), (1,), element=triton_dtype(value.dtype).ir)
            return self._read_pointer(path, value, view)
        return super()._read(path, rule, value)

    def _read_leaf(self, path: str, rule: Rule, value: Any) -> ArgumentType:
        param = self._params[path.partition(".")[0]]
        if isinstance(value, int | float | np.number | np.bool_):
            return self._read_number(path, param, value, rule.dtype)
        view = self._views_by_id.get(id(value)) or read_pointer(value, self._stream)
        if not isinstance(view, PointerView):
            if isinstance(value, list):
                raise UsageTypeError("a kernel cannot take a list", hint="pass a tuple")
            return _constant_type(path, value)
        _check_pointer(view)
        return self._read_pointer(path, value, view)

    def _read_pointer(self, path: str, value: Any, view: PointerView) -> ArrayType:
        param = self._params[path.partition(".")[0]]
        self.arrays[path] = self._views_by_id[id(value)] = view
        specializes = self._specialize and not param.do_not_specialize_on_alignment
        is_aligned = specializes and view.address % VECTOR_BYTES == 0
        alignment = VECTOR_BYTES if is_aligned else view.element.itemsize
        is_small = self._specialize and view.shape[0] <= SMALL_ALLOCATION
        return ArrayType(view.element, int32 if is_small else int64, alignment, (), ())

    def _read_number(
        self, path: str, param: KernelParam, value: Any, declared: DType | None
    ) -> ArgumentType:
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
        specializes = self._specialize and is_integer and not param.do_not_specialize
        if specializes and value == 1 and declared is None:
            return ConstantType.of(1)
        if declared is None and isinstance(value, float):
            declared, value = float32, represent(value, float32)  # As in Triton, it may overflow.
        dtype = declared or (_integer_dtype(int(value)) if is_integer else None)
        type = self._read_scalar(path, value, dtype)
        if not specializes or not type.dtype.is_integer:
            return ScalarType(type.dtype)
        divisor = 1 if param.do_not_specialize_on_alignment else type.divisor
        return ScalarType(type.dtype, divisor, minimum=1 if value > 0 else None)


def _integer_dtype(number: int) -> DType:
    for dtype in (int32, int64, uint64):
        if fits(number, dtype):
            return dtype
    raise UsageOverflowError(f"{number} does not fit 64 bits")


def _check_pointer(view: PointerView) -> None:
    if view.address % view.element.itemsize:
        raise UsageValueError(f"its address is not a multiple of the size of {view.element}")
    is_on_host = view.device is None and not view.is_empty
    if is_on_host and is_instance_of(type(view.owner), "torch", "Tensor") and uses_gpu():
        if not view.owner.is_pinned():
            raise UsageValueError("it is a tensor on the CPU", hint="move it with .cuda()")


def _constant_type(path: str, value: Any) -> ConstantType:
    def frozen(item: Any) -> Any:
        item = unwrapped(item)
        if isinstance(item, tuple | list):
            return getattr(type(item), "_make", tuple)(map(frozen, item))
        return item.item() if isinstance(item, np.generic) else item

    constant = frozen(value)
    if not isinstance(constant, str) and read_pointer(constant) is not None:
        raise UsageTypeError(f"argument {path!r}: an array cannot be a constexpr")
    try:
        hash(constant)
    except TypeError:
        message = f"argument {path!r}: a kernel cannot take {type(value).__name__}"
        raise UsageTypeError(message, hint="a constant must be hashable") from None
    return ConstantType.of(constant)


def note_small_allocations(fields: Iterable[tuple[str, ArgumentType]]) -> None:
    """Tell the passes which of the declared pointers `TritonArguments` found to be small."""
    arrays = {path: type for path, type in leaves(fields) if isinstance(type, ArrayType)}
    for parameter in current().kernel.parameters:
        parameter.is_small = (
            parameter.name in arrays and arrays[parameter.name].index_dtype is int32
        )


def received(param: KernelParam, argument: Any) -> Any:
    """What the kernel's code sees of an argument that has been declared in the IR."""
    argument = _assembled(argument)
    if param.dtype and param.dtype.is_ptr() and argument is not None:
        argument = cast(argument, param.dtype)
    if not param.is_const:
        return argument

    def read_only(leaf: Any) -> Any:
        if not isinstance(leaf, Pointer):
            return leaf
        return cast(leaf, dtypes.pointer_type(leaf.dtype.element_ty, const=True))

    return map_leaves(read_only, argument)


def _assembled(argument: Any) -> Any:
    if isinstance(argument, _Described):
        base, sizes, format = _assembled(argument.base), argument.sizes, argument.format
        rank = len(format.shape)
        array = Strided.of(base, sizes[:rank], sizes[rank:], rank)
        return tensor_descriptor(array, format.shape, format.padding)
    if isinstance(argument, _Reinterpreted):
        return cast(_assembled(argument.base), dtypes.pointer_type(argument.dtype))
    if isinstance(argument, Bounded):
        pointer, before, after = argument
        trace, address = current(), reinterpreted(pointer.base, int64)
        low = trace.binary("sub", address, cast(before, dtypes.int64).value)
        bounds = Bounds(low, trace.binary("add", address, cast(after, dtypes.int64).value))
        return Pointer(
            pointer.base, None, pointer.dtype, pointer.name.removesuffix(".array"), bounds
        )
    if isinstance(argument, tuple):
        return getattr(type(argument), "_make", tuple)(map(_assembled, argument))
    return argument
