"""Ops of a kernel whose tiles are spread over the blocks of a cluster."""

from __future__ import annotations

from tilekit.ir.core import Op, Value, op
from tilekit.ir.types import TileType

WORD_BYTES = 4  # The least that one block can send to another.


@op("join_cluster")
class JoinCluster(Op):
    """Set up the `mbarriers` at the start of `mailbox`, and wait until all blocks have done so."""

    mailbox: Value
    mbarriers: int


@op("share_in_cluster")
class ShareInCluster(Op):
    """The same tile in the result's layout. Each element is sent to every block of the cluster.

    The elements land at `offset` in `mailbox`, and count towards the mbarrier with this `number`.
    """

    mailbox: Value
    x: Value
    number: int
    offset: int

    def result_types(self) -> list[TileType]:
        return [self.x.type]


def mail_bytes(type: TileType) -> int:
    """The room that one element takes in a mailbox."""
    return max(type.dtype.itemsize, WORD_BYTES)
