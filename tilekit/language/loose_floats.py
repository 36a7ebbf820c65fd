"""Floats that are known only at run time, and yet are loosely typed, as a literal is."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import Number, constant_of
from tilekit.ir.types import float32
from tilekit.language.tile import Tile


class LooseFloat(Tile):
    """A float argument, or a float literal that a branch chooses or a loop carries.

    `exact` is the number as a float64, from which it is rounded once to any other dtype. `value` is
    the number as a float32, its default dtype. Control flow carries both, and a later pass drops
    the unused one, so a float32 kernel does not convert in its loops.
    """

    def __init__(self, value: Value, exact: Value):
        super().__init__(value)
        self.exact = exact

    @staticmethod
    def of(exact: Value) -> LooseFloat:
        return LooseFloat(current().cast(exact, float32), exact)

    def flatten(self) -> Sequence[Value]:
        return self.value, self.exact

    @property
    def constant(self) -> Number | None:
        return constant_of(self.exact)
