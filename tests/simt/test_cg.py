import numpy as np
import pytest

import tilekit as tk
from tilekit import simt


@simt.jit
def mirror_rows(rows):
    group = simt.cg.this_grid()
    x, y = simt.grid(2)
    column = y * simt.gridsize(2)[0] + x
    for row in range(1, len(rows)):
        rows[row, column] = rows[row - 1, -1 - column] + simt.syncthreads_count(x % 2)
        group.sync()


def test_blocks_see_what_the_others_wrote_before_the_barrier():
    start = np.zeros((5, 240), np.int32)
    start[0] = np.arange(240)
    rows = simt.to_device(start)
    for _ in range(3):  # The third launch is a replay on a GPU.
        rows.copy_to_device(start)
        mirror_rows[(3, 2), (20, 2)](rows)
        assert (rows.copy_to_host()[3:] == [start[0, ::-1] + 60, start[0] + 80]).all()
    with pytest.raises(ValueError, match="all 200000 blocks must run at once"):
        mirror_rows[(100_000, 2), (20, 2)](rows)


@pytest.mark.skipif(simt.is_available(), reason="a GPU would hang or trap")
def test_a_block_that_never_arrives_is_an_error():
    @simt.jit(debug=True)
    def kernel(fails):
        if simt.blockIdx.x == 1:
            assert not fails, "on purpose"
            return
        simt.cg.this_grid().sync()

    with pytest.raises(tk.TileError, match="(?s)deadlock.*a barrier of the grid"):
        kernel[2, 32](False)
    with pytest.raises(tk.TileAssertionError, match="on purpose"):
        kernel[2, 32](True)
