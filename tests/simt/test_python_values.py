"""None, tuples, exceptions and captured arrays, as thread kernels have them."""

import pickle

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt


def find(x, wanted):
    for i in range(len(x)):
        if x[i] == wanted:
            return i, x[i:]


@simt.jit("int32(int64)", device=True)
def sign(n):
    if n < 0:
        return -1
    if n > 0:
        return 1


def test_a_value_may_be_none():
    @simt.jit(debug=True)
    def kernel(x, out, divisor):
        n, best = simt.grid(1), None
        for value in x[:n]:
            if best is None or value > best:
                best = value
        found = find(x, n)
        out[n, 0], out[n, 1] = -1 if best is None else best, best or 9
        out[n, 2] = found[0] + 10 * len(found[1]) if found is not None else -1
        out[n, 3] = (best == 0) + 2 * (best != None) + 4 * (best in (None, 2))  # noqa: E711
        out[n, 4] = sign(divisor)

    x, out = np.array([0, 2, 1]), np.zeros((4, 5), np.int64)
    kernel[1, 4](x, out, -5)
    assert out.T.tolist() == [[-1, 0, 2, 2], [9, 9, 2, 2], [30, 12, 21, -1], [4, 3, 6, 6], [-1] * 4]
    with pytest.raises(TypeError, match="this value is None"):
        kernel[1, 4](x, out, 0)


def test_tuples_take_a_run_time_index(capfd):
    moves, tables = ((0, 1.5), (2, 3)), (np.arange(3), np.arange(5))

    @simt.jit
    def kernel(which, targets):
        x, y, z = simt.threadIdx
        step, weight = moves[which[x]]
        size = sum(a * b for a, b in zip(simt.blockDim, simt.gridDim))
        targets[which[x]][x] = step + weight + 10 * tables[which[x]][-1] + 100 * size
        print(simt.threadIdx, x == y + z)

    which, targets = np.array([1, 0]), (np.zeros(2), np.zeros(3))
    which.flags.writeable = False
    kernel[1, 2](which, targets)
    assert [each.tolist() for each in targets] == [[0, 421.5], [445, 0, 0]]
    assert sorted(capfd.readouterr().out.splitlines()) == ["(0, 0, 0) True", "(1, 0, 0) False"]


class Overdrawn(LookupError):
    def __init__(self, account, *, amount=0):
        super().__init__(account)


def test_a_launch_raises_the_class_that_the_kernel_raised():
    @simt.jit(debug=True)
    def kernel(x, n):
        if n == 1:
            raise Overdrawn(f"account {n}")
        x[0] = 1 / x[0]

    with pytest.raises(Overdrawn, match=r"thread \(0, 0, 0\): Overdrawn: account 1") as raised:
        kernel[1, 1](np.ones(1), 1)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, Overdrawn) and isinstance(copy, tk.TileAssertionError)
    with pytest.raises(ZeroDivisionError):
        kernel[1, 1](np.zeros(1), 0)


def test_a_loop_may_read_what_only_an_earlier_iteration_assigns():
    def differences(x):
        for i in range(len(x)):
            current = x[i]
            if i > 0:
                x[i] -= previous  # noqa: F821
            previous = current  # noqa: F841

    def never_assigned(x):
        for value in x:
            total = total + value  # noqa: F821, F841

    simt.jit(differences)[1, 1](x := np.array([1, 4, 9]))
    assert x.tolist() == [1, 3, 5]
    with pytest.raises(tk.TileSyntaxError, match="undefined variable `total`"):
        simt.jit(never_assigned)[1, 1](x)


def test_a_variable_that_only_another_branch_assigns_fails_where_it_is_read():
    @simt.jit(debug=True)
    def kernel(x, n):
        if n == 0:
            value = 1
        elif n == 1:
            x[0] = value

    kernel[1, 1](np.zeros(1), 2)
    with pytest.raises(UnboundLocalError, match="value"):
        kernel[1, 1](np.zeros(1), 1)


def test_a_captured_device_array_is_used_in_place_and_may_be_an_argument_too():
    whole = simt.to_device(np.arange(6, dtype=np.int16))
    backwards = whole[:0:-2]

    @simt.jit
    def kernel(x):
        before = x[5]
        backwards[0] += len(backwards)
        whole[0] = x[5] - before + backwards.sum() - sum(1 * backwards)
        for value in backwards:
            whole[0] += 100 * value

    kernel[1, 1](whole)
    assert whole.copy_to_host().tolist() == [1203, 1, 2, 3, 4, 8]
    with pytest.raises(TypeError, match="captures a device array"):
        kernel.compile(whole, arch="sm_90").serialize()


def test_cache_hints():
    @simt.jit
    def kernel(x, y):
        shared = simt.shared.array(1, np.int8)
        simt.stwt(shared, 0, simt.ldcv(x, (0, -1)))
        simt.stcs(y, 0, simt.ldca(shared, 0) + 0.5)
        simt.stcg(x, (0, 0), simt.ldlu(y.ctypes, 1))

    x, y = np.array([[0, -3]], np.int8), np.array([0, 7], np.float16)
    kernel[1, 1](x, y)
    assert (x[0, 0], y[0]) == (7, -2.5)
    ptx = kernel.compile(x, y, arch="sm_90").ptx
    assert "ld.global.cv.b8" in ptx and "st.global.cs.b16" in ptx
