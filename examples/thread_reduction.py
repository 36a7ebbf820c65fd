"""Sum an array: in each thread, then in each warp by shuffles, then in each block, then in all."""

import numpy as np

from tilekit import simt

ALL_LANES = 0xFFFFFFFF


@simt.jit(device=True)
def warp_sum(value):
    """The sum over the warp, in lane 0."""
    for distance in (16, 8, 4, 2, 1):
        value += simt.shfl_down_sync(ALL_LANES, value, distance)
    return value


@simt.jit
def reduce_sum(x, out):
    warp_totals = simt.shared.array(32, x.dtype)
    warp, lane = divmod(simt.threadIdx.x, simt.warpsize)

    total = np.float32(0)
    for i in range(simt.grid(1), x.size, simt.gridsize(1)):
        total += x[i]
    total = warp_sum(total)
    if lane == 0:
        warp_totals[warp] = total
    simt.syncthreads()
    if warp == 0:
        warps = simt.blockDim.x // simt.warpsize
        total = warp_sum(warp_totals[lane] if lane < warps else np.float32(0))
        if lane == 0:
            simt.atomic.add(out, 0, total)


def main():
    x = np.random.default_rng(0).random(10_000, dtype=np.float32)
    out = np.zeros(1, np.float32)
    reduce_sum[8, 128](x, out)
    np.testing.assert_allclose(out[0], x.sum(), rtol=1e-5)
    print(f"the sum of {x.size} numbers matches NumPy")


if __name__ == "__main__":
    main()
