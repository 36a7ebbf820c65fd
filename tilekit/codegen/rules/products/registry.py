"""Hands each product to the rule of its unit."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.ir.ops.hardware import Product, Unit

ProductRule = Callable[[Product, Emitter], Fragment]

_RULES: dict[Unit, ProductRule] = {}


def lowers_product(unit: Unit) -> Callable[[ProductRule], ProductRule]:
    """Register the rule that emits the products that run on `unit`."""

    def register(rule: ProductRule) -> ProductRule:
        _RULES[unit] = rule
        return rule

    return register


@lowers(Product)
def lower_product(op: Product, emit: Emitter) -> Fragment:
    return _RULES[op.unit](op, emit)
