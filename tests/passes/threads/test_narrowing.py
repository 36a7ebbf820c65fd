import random
import re

import numpy as np
import pytest

from support.ir_text import assert_leaves, assert_rewrites
from tilekit import simt
from tilekit.passes.threads.narrowing import narrow_integers

EDGES = [0, 1, 2, 7, 255, 2**15, 2**30, 2**31 - 1, 2**31, 2**32, 2**40]
EDGES += [-n for n in EDGES[1:]]


def wrapped(n):
    return (n + 2**63) % 2**64 - 2**63


class Programs:
    """Random integer programs. `w` wraps to int64, and `q` and `r` allow a zero divisor."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def leaf(self):
        return self.random.choice([*"abct" * 2, f"({self.random.choice(EDGES)})"])

    def expression(self, depth=2):
        if not depth:
            return self.leaf()
        forms = ["w({} + {})", "w({} - {})", "w({} * {})", "q({}, {})", "r({}, {})", "min({}, {})"]
        forms += ["max({}, {})", "({} & {})", "({} ^ {})", "({} >> 3)", "w({} << 20)", "w(-w({}))"]
        operands = (self.expression(self.random.randrange(depth)) for _ in range(2))
        return self.random.choice(forms).format(*operands)

    def condition(self):
        def comparison():
            symbol = self.random.choice(["<", "<=", ">", ">=", "==", "!="])
            return f"{self.random.choice('abc')} {symbol} {self.expression(1)}"

        low, high = sorted(self.random.sample(EDGES, 2))
        within = f"{low} <= {self.random.choice('abc')} < {high}"
        forms = ["{0}", "{2}", "{0} and {2}", "{0} or {1}", "not ({0} and {2})"]
        return self.random.choice(forms).format(comparison(), comparison(), within)

    def block(self, depth):
        lines = []
        for _ in range(2):
            name, kind = self.random.choice("abc"), self.random.randrange(4) if depth else 0
            if kind == 0:
                lines += [f"{name} = {self.expression()}", f"total = w(total * 31 + {name})"]
            elif kind < 3:
                lines += [f"if {self.condition()}:", *self.block(depth - 1)]
                lines += ["    return total"] if kind == 1 else ["else:", *self.block(depth - 1)]
            else:
                step = f"max({self.leaf()}, {self.random.choice([2**29, 2**31])})"
                start = f"max({self.leaf()}, {self.random.choice([0, -(2**31)])})"
                lines.append(
                    f"for {name} in range({start}, min({self.leaf()}, 2**31 - 1), {step}):"
                )
                lines += self.block(depth - 1)
        return [f"    {line}" for line in lines]

    def source(self):
        return "\n".join(
            ["def f(a, b, c, t):", "    total = 0", *self.block(3), "    return total"]
        )


def defined(source, **helpers):
    exec(source, helpers)
    return helpers["f"]


@pytest.mark.parametrize("seed", range(15))
def test_narrowing_keeps_results(seed):
    source = Programs(seed).source()
    on_host = defined(
        source, w=wrapped, q=lambda x, y: y and wrapped(x // y), r=lambda x, y: y and x % y
    )
    on_device = defined(
        source,
        w=lambda x: np.int64(x),
        q=lambda x, y: np.int64(x) // y,
        r=lambda x, y: np.int64(x) % y,
    )

    @simt.jit
    def kernel(wide, narrow, bytes, out):
        t = simt.threadIdx.x
        out[t] = on_device(wide[t], narrow[t], bytes[t], t)

    rng = np.random.default_rng(seed)
    numbers = rng.choice(EDGES, (3, 256)) + rng.integers(-1, 2, (3, 256))
    inputs = numbers[0], numbers[1].astype(np.int32), numbers[2].astype(np.uint8)
    out = np.zeros(256, np.int64)
    kernel[1, 256](*inputs, out)
    assert out.tolist() == list(map(on_host, *(x.tolist() for x in inputs), range(256))), source


def test_guarded_indices_need_no_wraparound_and_no_64_bit_arithmetic():
    @simt.jit
    def kernel(x, out):
        i = simt.grid(1)
        if i >= len(x):
            return
        row, column = divmod(i, out.shape[1])
        for k in range(1, x.shape[1], 3):
            out[row, column] += x[i, k - 1]

    ptx = kernel.compile(np.zeros((3, 3)), np.zeros((3, 3)), arch="sm_90").ptx
    assert not re.search(r"selp|(div|rem|mul\.lo)\.[su]64", ptx)


def test_only_arrays_that_nothing_writes_use_the_read_only_cache():
    @simt.jit
    def kernel(x, out):
        held = simt.local.array(1, x.dtype)
        held[0] = x[0]
        out[simt.threadIdx.x] = held[0]

    x = np.zeros(4)
    assert "ld.global.nc" in kernel.compile(x, x.copy(), arch="sm_90").ptx
    assert "ld.global.nc" not in kernel.compile(x, x, arch="sm_90").ptx


@pytest.mark.parametrize(
    "step, count",
    [("ok = ok & (t < {n} + 5)", 1200), ("ok = (ok & (t < {n} + 5)) & (ok & (t > -{n} - 1))", 60)],
    ids=["deep", "shared"],
)
def test_a_condition_may_have_any_number_of_terms(step, count):
    steps = [step.format(n=n) for n in range(count)]
    lines = ["def f(out):", "t = simt.threadIdx.x", "ok = t > 1", *steps, "if ok: out[t] = 1"]
    out = np.zeros(8, np.int32)
    simt.jit(defined("\n    ".join(lines), simt=simt))[1, 8](out)
    assert out.tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


def test_a_sum_of_small_numbers_is_done_in_32_bits():
    assert_rewrites(
        narrow_integers,
        before="""
            thread kernel(%p: global_pointer):
              %lane = special_register register=laneid
              %wide = cast %lane dtype=int64
              %sum = binary %wide, %wide function=add
              write_element %p, [], [], %sum
        """,
        after="""
            thread kernel(%p: global_pointer):
              %lane = special_register register=laneid
              %narrow = exact_binary %lane, %lane function=add
              %sum = cast %narrow dtype=int64
              write_element %p, [], [], %sum
        """,
    )


def test_a_sum_that_may_wrap_stays_as_it_is():
    assert_leaves(
        narrow_integers,
        """
        thread kernel(%p: global_pointer, %n: int64):
          %sum = binary %n, %n function=add
          write_element %p, [], [], %sum
        """,
    )
