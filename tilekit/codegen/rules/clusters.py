"""Sends small tiles between the blocks of a cluster."""

from __future__ import annotations

from tilekit.arch import WARP
from tilekit.codegen.emitter import Emitter, Fragment, lowers
from tilekit.codegen.llvm import Reg, bit_width, i32, register_type
from tilekit.ir.core import Value
from tilekit.ir.ops.clusters import JoinCluster, ShareInCluster, mail_bytes
from tilekit.ir.ops.rings import MBARRIER_BYTES
from tilekit.layout.linear import LinearMap, log2


def _leads_block(emit: Emitter) -> Reg:
    return emit.code.icmp("eq", emit.target.threads.special("tid"), 0)


@lowers(JoinCluster)
def lower_join_cluster(op: JoinCluster, emit: Emitter) -> None:
    code, mailbox = emit.code, emit.scalar(op.mailbox)
    with code.when(_leads_block(emit)):
        for number in range(op.mbarriers):
            emit.target.copies.init_mbarrier(code.add(mailbox, number * MBARRIER_BYTES), 1)
    emit.target.threads.cluster_barrier()
    emit.state[JoinCluster] = [code.variable(i32(0)) for _ in range(op.mbarriers)]


@lowers(ShareInCluster)
def lower_share_in_cluster(op: ShareInCluster, emit: Emitter) -> Fragment:
    code, copies, size = emit.code, emit.target.copies, mail_bytes(op.x.type)
    mailbox, parity = emit.scalar(op.mailbox), emit.state[JoinCluster][op.number]
    mbarrier, type = code.add(mailbox, op.number * MBARRIER_BYTES), register_type(op.x.dtype)
    word, bits = f"i{8 * size}", f"i{bit_width(type)}"

    def address(tile: Value, key: int) -> Reg:
        first = code.add(mailbox, code.mul(emit.evaluate(tile.layout.threads), size))
        return code.add(first, op.offset + key * size)

    with code.when(_leads_block(emit)):
        copies.arrive_expecting(mbarrier, op.x.type.size * size)
    # The lanes that hold copies of an element each send it to different blocks.
    layout, blocks = op.x.layout, emit.kernel.cluster
    spare = [1 << n for n, image in enumerate(layout.lanes) if not image][: log2(blocks)]
    first_rank = emit.evaluate(LinearMap.selection(WARP, spare))
    sends = code.icmp("eq", code.and_(emit.thread, layout.replica_mask - sum(spare)), 0)
    with code.when(sends):
        for key, element in emit.fragments[op.x].items():
            sent = code.resize(code.bitcast(element, bits), word)
            for rank in range(0, blocks, 1 << len(spare)):
                copies.send(address(op.x, key), sent, mbarrier, code.add(first_rank, rank))
    copies.await_phase(mbarrier, parity.get())
    parity.set(code.binary("xor", parity.get(), 1))

    result = Fragment()
    for key in emit.keys(op.result):
        pointer = emit.target.memory.shared_pointer(address(op.result, key))
        result[key] = code.bitcast(code.resize(code.load(word, pointer, size), bits), type)
    return result
