"""Shows how compile time grows with the size of a kernel.

Each kernel here repeats one piece of work. `attention` repeats the whole kernel of
`tilekit.ops`, so ten copies are ten times its size.
"""

import argparse
import os
import time
from collections.abc import Callable

import numpy as np
from ml_dtypes import bfloat16

import tilekit as tk
from tilekit import simt
from tilekit.ops.flash_kernels import attend

Copies = tk.Constant[int]
STEPS_IN_A_COPY = 20


def attention(x, out, COPIES: Copies):
    for copy in tk.static_iter(range(COPIES)):
        attend.py_func(x, x, x, out, 1 / (copy + 1), True, 128, 128, 128)


def load(x, i):
    return tk.load(x, (0, 0, i, 0), (1, 1, 64, 64)).reshape((64, 64))


def store(out, i, tile):
    tk.store(out, (0, 0, i, 0), tile.astype(out.dtype).reshape((1, 1, 64, 64)))


def arithmetic(x, out, COPIES: Copies):
    tile = load(x, 0).astype(tk.float32)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tile = tk.maximum(tile * tile, step) - tile
    store(out, 0, tile)


def functions(x, out, COPIES: Copies):
    tile = load(x, 0).astype(tk.float32)
    for _ in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tile = tk.exp(tk.sin(tile))
    store(out, 0, tile)


def scans(x, out, COPIES: Copies):
    tile = load(x, 0).astype(tk.float32)
    for _ in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tile = tk.cumsum(tile, axis=1)
    store(out, 0, tile)


def gathers(x, out, COPIES: Copies):
    tile, i = load(x, 0), tk.arange(64, dtype=tk.int32)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tile += tk.gather(x, (0, 0, i[:, None] + step, i[None, :] * 3))
    store(out, 0, tile)


def memory(x, out, COPIES: Copies):
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        store(out, step + 1, load(x, step) + load(out, step))


def layouts(x, out, COPIES: Copies):
    tile = load(x, 0).astype(tk.float32)
    for _ in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tile = tile.transpose() + tile - tk.max(tile, axis=1, keepdims=True)
    store(out, 0, tile)


def branches(x, out, COPIES: Copies):
    tile = load(x, 0).astype(tk.float32)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        for _ in range(tk.bid(0)):
            if tk.bid(1) > step:
                tile = tile * tile + 1
    store(out, 0, tile)


def products(x, out, COPIES: Copies):
    total = tk.zeros((64, 64), tk.float32)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        total = tk.mma(load(x, step), load(x, step + 1), total)
    store(out, 0, total)


def assertions(x, out, COPIES: Copies):
    tile = load(x, 0)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        tk.assert_(tile > step)


def threads(x, out, COPIES: Copies):
    i = simt.grid(1)
    for step in tk.static_iter(range(COPIES * STEPS_IN_A_COPY)):
        if i + step < x.shape[3]:
            out[0, 0, step, i] += x[0, 0, 0, i + step]


WORK = [attention, arithmetic, functions, scans, gathers, memory, layouts, branches]
WORK += [products, assertions, threads]
KERNELS = {function.__name__: function for function in WORK}


def seconds_to_compile(function: Callable[..., None], copies: int, arch: str | None) -> float:
    """Processor time from bytecode to PTX, or with no `arch`, to the current target's code."""
    x, out = np.zeros((2, 1, 1, 256, 128), bfloat16)
    kernel = simt.jit(function) if function is threads else tk.kernel(function)
    start = time.process_time()
    kernel.compile(x, out, copies, arch=arch)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(KERNELS)}")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 2, 5, 10])
    parser.add_argument("--rounds", type=int, default=3, help="take the best of so many")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--cpu", action="store_true", help="compile for the CPU target")
    options = parser.parse_args()
    arch = None if options.cpu else options.arch
    if options.cpu:
        os.environ["TILEKIT_TARGET"] = f"cpu:{options.arch}"
    os.environ["TILEKIT_CACHE_DIR"] = "off"

    print("| Kernel |", *(f"{copies}x |" for copies in options.copies), "Growth |")
    print("|---" * (len(options.copies) + 2) + "|")
    for name in options.names or KERNELS:
        seconds_to_compile(KERNELS[name], 1, arch)  # Imports the compiler.
        rounds = [
            [seconds_to_compile(KERNELS[name], n, arch) for n in options.copies]
            for _ in range(options.rounds)
        ]
        times = list(map(min, zip(*rounds)))  # Other work on the machine only ever adds time.
        growth = times[-1] / times[0]
        print(f"| {name} |", *(f"{seconds:.2f} s |" for seconds in times), f"{growth:.1f}x |")


if __name__ == "__main__":
    main()
