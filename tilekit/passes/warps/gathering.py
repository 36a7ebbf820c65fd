"""Spreads the addresses of a gathering producer over its own warpgroup."""

from __future__ import annotations

from tilekit.arch import WARPGROUP
from tilekit.ir.core import Kernel
from tilekit.ir.ops.hardware import Convert
from tilekit.ir.ops.rings import Copy, Roles
from tilekit.layout.linear import Layout
from tilekit.passes.analysis.refusal import Refusal
from tilekit.passes.analysis.rewriting import rewrite
from tilekit.passes.contracts import Stage, kernel_pass
from tilekit.passes.pipelining.copy_rings import vectors_in_order
from tilekit.passes.placement.layouts import lay_out_region

_SHARING_BITS = 2  # Four threads copy neighbouring vectors. With fewer, L2 gets too many requests.


@kernel_pass(needs={Stage.ROLES}, before={Stage.EXCHANGES})
def lay_out_producer(kernel: Kernel) -> None:
    """Refuse unless each of the producer's threads can find its addresses by itself."""
    (roles,) = kernel.body.find(Roles)
    if not roles.gathers:
        return
    if roles.self_described:
        raise Refusal("the producer also writes tensor maps")
    for copy in roles.producer.find(Copy):
        # Each row costs a thread an address. A bit that no thread takes numbers registers, so this
        # gives a thread twice the vectors in each row, and half the rows.
        vectors = vectors_in_order(copy.type, copy.placement, copy.vector)
        del vectors[_SHARING_BITS : _SHARING_BITS + 1]
        copy.layout = Layout.spread(copy.type.size, WARPGROUP, vectors)
    rewrite(roles.producer, lambda op, _: op.operands if isinstance(op, Convert) else None)
    lay_out_region(roles.producer, kernel, WARPGROUP)
    if roles.producer.find(Convert):
        raise Refusal("its threads would have to exchange addresses")
