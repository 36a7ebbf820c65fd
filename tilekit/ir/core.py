"""Values, ops, regions and kernels: structured, typed SSA."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import (
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from tilekit.errors import Location, TileInternalError
from tilekit.ir import modes
from tilekit.ir.modes import Order
from tilekit.ir.types import DType, Shape, TensorMap, TileType
from tilekit.layout.linear import UNASSIGNED, Layout
from tilekit.options import Options

OpT = TypeVar("OpT", bound="Op")


class Value:
    """The result of an op, or the argument of a region."""

    __slots__ = ("type", "producer", "layout", "name")

    def __init__(self, type: TileType, producer: Op | None = None, layout: Layout = UNASSIGNED):
        self.type, self.producer = type, producer
        self.name = ""  # The first of the user's variables to hold it. Only listings show this.
        self.layout = layout  # Which thread holds which element, once layouts are assigned.

    def __repr__(self) -> str:
        return f"<{self.producer.name if self.producer else 'argument'}: {self.type}>"

    def twin(self, producer: Op | None) -> Value:
        """A new value with this type, layout and name."""
        twin = Value(self.type, producer, self.layout)
        twin.name = self.name
        return twin

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


class Access(NamedTuple):
    """Memory that an op touches, through a pointer, a view or a shared buffer."""

    memory: Value
    reads: bool = False
    writes: bool = False
    order: Order = "weak"

    @property
    def acquires(self) -> bool:
        return self.order in ("acquire", "acq_rel")

    @property
    def releases(self) -> bool:
        return self.order in ("release", "acq_rel")


class Op:
    """One operation. Its annotated fields are its operands, regions and attributes."""

    name: ClassVar[str]
    pure: ClassVar[bool]  # It depends on its operands alone, and has no effect.
    removable: ClassVar[bool]  # It may be dropped when nothing uses its results.
    elementwise: ClassVar[bool]  # Its operands and results share one shape and one layout.
    foreign: ClassVar[bool]  # It calls a function outside the kernel: linked code, or printf.
    terminator: ClassVar[bool]  # It ends a region.
    jumps: ClassVar[bool] = False  # It is a loop or an exit, so the code is not a straight line.
    operand_fields: ClassVar[tuple[str, ...]]
    region_fields: ClassVar[tuple[str, ...]]
    attribute_fields: ClassVar[tuple[str, ...]]
    mode_fields: ClassVar[dict[str, tuple[str | None, ...]]]  # With the values that each may have.

    results: tuple[Value, ...]
    location: Location | None = None

    def __post_init__(self) -> None:
        self.results = tuple(Value(type, self) for type in self.result_types())

    def result_types(self) -> Sequence[TileType]:
        """Check the operands and give the type of each result."""
        return ()

    def accesses(self) -> Sequence[Access]:
        return ()

    @property
    def is_ordered(self) -> bool:
        """Whether it has an atomic or ordered access, by which blocks can signal to each other."""
        return any(access.order != "weak" for access in self.accesses())

    def require(self, condition: object, expectation: str) -> None:
        """Report a compiler bug unless `condition` holds. Users' mistakes are caught earlier."""
        if not condition:
            types = ", ".join(str(operand.type) for operand in self.operands)
            raise TileInternalError(f"compiler bug: {self.name}({types}) needs {expectation}")

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def operands(self) -> list[Value]:
        operands: list[Value] = []
        for name in self.operand_fields:
            held = getattr(self, name)
            if type(held) is tuple:
                operands += held
            elif held is not None:
                operands.append(held)
        return operands

    @property
    def regions(self) -> list[Region]:
        return [getattr(self, name) for name in self.region_fields]

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.attribute_fields}

    def map_operands(self, replace: Callable[[Value], Value]) -> None:
        for name in self.operand_fields:
            held = getattr(self, name)
            if type(held) is tuple:
                setattr(self, name, tuple(map(replace, held)))
            elif held is not None:
                setattr(self, name, replace(held))

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        self.map_operands(lambda value: replacements.get(value, value))

    def clone(self, copies: dict[Value, Value]) -> Self:
        """Copy this op. `copies` maps old values to new ones, and gains the op's results."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.substitute(copies)
        for name in self.region_fields:
            setattr(twin, name, getattr(self, name).clone(copies))
        twin.results = tuple(result.twin(twin) for result in self.results)
        copies.update(zip(self.results, twin.results))
        return twin

    def walk(self) -> Iterator[Op]:
        """This op, then every op nested in it."""
        yield self
        for region in self.regions:
            yield from region.walk()


OPS: dict[str, type[Op]] = {}  # Every op that has been declared, by name.

_OPERAND_ANNOTATIONS = ("Value", "Value | None", "tuple[Value, ...]")

# The values that a field may have, by the text of its annotation.
_MODES = {name: get_args(mode) for name, mode in vars(modes).items() if get_origin(mode) is Literal}
_MODES |= {f"{name} | None": (*values, None) for name, values in _MODES.items()}


@dataclass_transform(eq_default=False)
def op(
    name: str,
    *,
    pure: bool = False,
    removable: bool = False,
    elementwise: bool = False,
    foreign: bool = False,
    terminator: bool = False,
) -> Callable[[type[OpT]], type[OpT]]:
    """Declare an op and its traits. Its module must postpone the evaluation of annotations."""

    def declare(cls: type[OpT]) -> type[OpT]:
        cls = dataclass(eq=False, repr=False)(cls)
        fields = {f.name: f.type for f in dataclasses.fields(cls)}  # type: ignore[arg-type]
        cls.name, cls.pure, cls.removable = name, pure, pure or removable
        cls.elementwise, cls.foreign, cls.terminator = elementwise, foreign, terminator
        cls.operand_fields = tuple(n for n, type in fields.items() if type in _OPERAND_ANNOTATIONS)
        cls.region_fields = tuple(n for n, type in fields.items() if type == "Region")
        structural = cls.operand_fields + cls.region_fields
        cls.attribute_fields = tuple(n for n in fields if n not in structural)
        cls.mode_fields = {n: _MODES[type] for n, type in fields.items() if type in _MODES}
        OPS[name] = cls
        return cls

    return declare


@dataclass(eq=False)
class Region:
    """Ops that run in order. The last one is a terminator."""

    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Every op in program order, each before the ops nested in it."""
        for op in self.ops:
            yield op
            for name in op.region_fields:
                yield from getattr(op, name).walk()

    def find(self, kind: type[OpT]) -> list[OpT]:
        return [op for op in self.walk() if isinstance(op, kind)]

    def local_values(self) -> set[Value]:
        """The arguments, and the results of the region's own ops."""
        return {*self.arguments, *(result for op in self.ops for result in op.results)}

    def clone(self, copies: dict[Value, Value]) -> Region:
        arguments = [argument.twin(None) for argument in self.arguments]
        copies.update(zip(self.arguments, arguments))
        return Region(arguments, [op.clone(copies) for op in self.ops])


@dataclass(eq=False)
class Parameter:
    """A scalar or pointer that the launcher passes, and what the dispatcher promises about it."""

    name: str  # Unique in its kernel, such as "x", "x.shape0" or "x.stride1".
    value: Value
    divisor: int = 1  # A power of two. For a pointer, its alignment in bytes.
    minimum: int | None = None
    alias_group: int | None = None  # Pointers in different groups never reach the same bytes.
    magnitude_limit: int | None = None  # A launch refuses a number that is further from zero.
    is_small: bool = False  # A pointer whose whole allocation is at most `SMALL_ALLOCATION` bytes.


class Remark(NamedTuple):
    """Which path the compiler took for some of the user's code, and why."""

    location: Location | None
    message: str
    obstacle: str = ""  # Why a pass refused a faster path that it tried.
    is_loss: bool = False  # It reports a lost fast path, with or without an `obstacle`.

    def __str__(self) -> str:
        text = f"{self.message}, because {self.obstacle}" if self.obstacle else self.message
        if not self.location:
            return text
        *callers, _ = self.location.chain()
        origin = f" (called from {', from '.join(map(str, callers[::-1]))})" if callers else ""
        return f"{self.location}: {text}{origin}"


class Source(NamedTuple):
    """Code that a kernel links, as it was when the kernel was traced."""

    name: str  # Ends in .cu, .ptx, .cubin or .ll.
    contents: bytes
    headers: tuple[tuple[str, bytes], ...] = ()  # Headers given as text, as (name, contents).
    options: tuple[str, ...] = ()
    header_digest: str = ""  # A hash of the header files that it includes.

    @property
    def kind(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(eq=False)
class Kernel:
    """A whole kernel, with every call inlined.

    In the tile `model` a scalar is the same in all threads of a block. In the thread `model`
    every value is a scalar, and each thread has its own.

    The launcher passes `parameters`, then `tensor_maps`. A `persistent` kernel also takes the
    user's grid as three int32, and is launched with just as many blocks as run at once. Any
    other is launched with a whole cluster for each block of the user's grid.
    """

    name: str
    options: Options
    model: Literal["tile", "thread"] = "tile"
    parameters: list[Parameter] = field(default_factory=list)
    body: Region = field(default_factory=Region)
    variables: dict[str, Any] = field(default_factory=dict)  # Device variables, by name.
    sources: dict[Any, Source] = field(default_factory=dict)  # Keyed by the `link` argument.

    # What the passes decide.
    threads: int = 0  # Stays 0 in the thread model, where the launch chooses.
    shared_bytes: int = 0
    tensor_maps: list[TensorMap] = field(default_factory=list)
    persistent: bool = False
    cluster: int = 1  # Blocks in a cluster, along the first axis.
    resident_blocks: int = 0  # Blocks that the registers must leave room for on one multiprocessor.
    remarks: list[Remark] = field(default_factory=list)
    stages: frozenset[str] | None = None  # See `passes.contracts`. None outside the pipeline.

    @property
    def spread(self) -> int:
        """How many blocks work together as one of the user's."""
        return 1 if self.persistent else self.cluster

    def copy(self) -> Kernel:
        """A kernel with the same parameters, that can be rewritten without changing this one."""
        lists = {"tensor_maps": list(self.tensor_maps), "remarks": list(self.remarks)}
        return dataclasses.replace(self, body=self.body.clone({}), **lists)  # type: ignore[arg-type]

    def remark(self, op: Op, message: str, because: object = "", *, is_loss: bool = False) -> None:
        """Tell the user about `op`, once. Giving a reason `because` implies `is_loss`."""
        remark = Remark(op.location, message, str(because), is_loss or bool(because))
        if remark not in self.remarks:
            self.remarks.append(remark)
