"""Common subexpressions, loop invariants and fused multiply-adds."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.arithmetic import Binary, Cast, Fma, Unary, constant_of
from tilekit.ir.ops.control import AnyLoop, Block, For, If
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import TileType, float64
from tilekit.passes.analysis.liveness import remove_dead_code
from tilekit.passes.analysis.rewriting import Structure, rewrite, split_invariants
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.prepare.while_loops import count_while_loops

_ROUNDED_PRODUCT = (
    "this sum needs twice the registers, because each product is first rounded to 16 bits; "
    "mma(a, b, total) is faster and more accurate"
)


@kernel_pass(gives={Stage.SIMPLIFIED})
def simplify(kernel: Kernel) -> None:
    """Give loops their plainest form, compute each pure value once, and drop what nothing needs."""
    count_while_loops(kernel)
    merge_duplicates(kernel)


def merge_duplicates(kernel: Kernel) -> None:
    _merge_duplicates(kernel.body, {}, {})
    remove_dead_code(kernel)


def _merge_duplicates(
    region: Region, known: dict[Hashable, Op], replacements: dict[Value, Value]
) -> None:
    """Eliminate common subexpressions. `known` has the pure ops that are in scope."""
    kept, outer_count = [], len(known)
    for op in region.ops:
        op.substitute(replacements)
        for inner in op.regions:
            _merge_duplicates(inner, known, replacements)
        if op.pure and not op.regions:
            # Compared as text, because 0.0 equals -0.0.
            first = known.setdefault((op.name, *op.operands, repr(op.attributes)), op)
            if first is not op:
                replacements.update(zip(op.results, first.results))
                continue
        kept.append(op)
    region.ops = kept
    while len(known) > outer_count:
        known.popitem()


@kernel_pass(gives={Stage.HOISTED})
def hoist_invariants(kernel: Kernel) -> None:
    """Move pure ops out of the loops that do not change their operands."""

    def hoist(op: Op, builder: Builder) -> None:
        if isinstance(op, AnyLoop):
            invariants, op.body.ops = split_invariants(op.body)
            builder.ops += invariants + _take_double_invariants(op.body, set())

    rewrite(kernel.body, hoist)


def _take_double_invariants(region: Region, changing: set[Value]) -> list[Op]:
    """Remove and give the loop-invariant ops on float64 scalars, even from inside branches.

    They are mostly arithmetic on float arguments. Most GPUs are so slow at float64 that running
    them once, perhaps needlessly, beats running them in the loop.
    """
    taken, kept = [], []
    changing.update(region.arguments)
    for op in region.ops:
        is_double = any(value.type == TileType(float64) for value in (*op.operands, *op.results))
        is_scalar = not any(value.shape for value in op.results)
        if (
            is_double
            and is_scalar
            and op.pure
            and not op.regions
            and changing.isdisjoint(op.operands)
        ):
            taken.append(op)
            continue
        kept.append(op)
        changing.update(op.results)
        for inner in op.regions if isinstance(op, If | Block) else ():
            taken += _take_double_invariants(inner, changing)
    region.ops = kept
    return taken


def _is_rounded_product(value: Value) -> bool:
    """Whether `value` is a product that was rounded to 16 bits, as `a @ b` in float16 is."""
    is_rounded = False
    while isinstance(value.producer, Cast):
        value = value.producer.x
        is_rounded |= value.dtype.itemsize == 2
    return is_rounded and isinstance(value.producer, Mma)


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.UNITS})
def accumulate_in_products(kernel: Kernel) -> None:
    """Turn a running `total + mma(a, b, 0)` into `mma(a, b, total)`: half the registers."""
    structure = Structure(kernel.body)
    yields = [[loop.body.ops[-1]] for loop in kernel.body.find(For)]

    def can_absorb(product: Mma, addition: Binary) -> bool:
        if structure.users[product.result] != [addition]:  # Also if this pass made the product.
            return False
        is_near = structure.region[product] is structure.region[addition]
        is_precise = product.result.dtype.itemsize >= 4 and not product.fast_accumulate
        return is_near and is_precise and constant_of(product.accumulator) == 0

    def absorb(op: Op, builder: Builder) -> list[Value] | None:
        if not isinstance(op, Binary) or op.function != "add" or op.rounding or op.flush:
            return None
        for term, addend in ((op.y, op.x), (op.x, op.y)):
            product = term.producer
            is_total = isinstance(addend.producer, Mma | For) or constant_of(addend) == 0
            if not is_total and structure.users[op.result] not in yields:
                continue
            if isinstance(product, Mma) and can_absorb(product, op):
                builder.location = product.location
                return [builder.emit(replace(product, accumulator=addend))]
            if _is_rounded_product(term):
                kernel.remark(op, _ROUNDED_PRODUCT, is_loss=True)
        return None

    rewrite(kernel.body, absorb)
    remove_dead_code(kernel)


@kernel_pass(needs={Stage.SIMPLIFIED}, before={Stage.LAYOUTS})
def fuse_multiply_adds(kernel: Kernel) -> None:
    """Round `a * b + c` once, as a rule only where nothing else uses the product.

    Deciding this here, and not in LLVM or ptxas, keeps results the same on every target.
    """
    users = Structure(kernel.body).users

    def fusable(value: Value, into: Binary) -> Binary | None:
        product = value.producer
        may_share = kernel.options.fuses_shared_products and value.dtype.bitwidth == 16
        is_free = may_share or len(users[value]) == 1
        if isinstance(product, Binary) and product.function == "mul" and is_free:
            same_rounding = (product.rounding or "rn") == (into.rounding or "rn")
            return product if same_rounding and product.flush == into.flush else None
        return None

    def fuse(op: Op, builder: Builder) -> list[Value] | None:
        if not (isinstance(op, Binary) and op.function in ("add", "sub") and op.x.dtype.is_float):
            return None

        def signed(value: Value) -> Value:
            return builder.emit(Unary("neg", value)) if op.function == "sub" else value

        if product := fusable(op.x, op):
            return [builder.emit(Fma(product.x, product.y, signed(op.y), op.rounding, op.flush))]
        if product := fusable(op.y, op):
            return [builder.emit(Fma(signed(product.x), product.y, op.x, op.rounding, op.flush))]
        return None

    rewrite(kernel.body, fuse)
    remove_dead_code(kernel)
