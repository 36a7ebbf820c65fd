"""`tilekit.random.bits`, written with NumPy from its description in the manual."""

import numpy as np

LOW = 2**32 - 1


def philox(counter, key):
    """Philox 4x32 with ten rounds, on uint64 arrays that hold 32 bits."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = q >> 32 ^ b ^ first, q & LOW, p >> 32 ^ d ^ second, p & LOW
        first, second = first + 0x9E3779B9 & LOW, second + 0xBB67AE85 & LOW
    return a, b, c, d


def bits(seed, offsets, dtype):
    *_, head, row, column = (x.astype(np.uint64) for x in np.broadcast_arrays(0, 0, *offsets))
    size = np.dtype(dtype).itemsize
    part, column = column & 1, column ^ column & 1
    if size <= 4:
        part, column = part | column >> 2 & 2, column ^ column & 8
    if size == 2 and len(offsets) > 1:
        part, row = part | row >> 1 & 4, row ^ row & 8
    elif size == 2:
        part, column = part | column >> 2 & 4, column ^ column & 16
    counter = column & LOW, column >> 32, row & LOW, head & LOW
    words = np.stack(philox(counter, (seed & LOW, seed >> 32 & LOW)), -1).astype(np.uint32)
    return np.take_along_axis(words.view(dtype), part[..., None].astype(int), -1)[..., 0]
