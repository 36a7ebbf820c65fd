import numpy as np
import pytest

import tilekit as tk
from support.threads import in_threads, run_alone
from tilekit import simt


def test_each_declaration_has_its_own_shared_memory():
    def exchange(t):
        first = simt.shared.array(64, np.int8)
        first[t] = t
        second = simt.shared.array((2, 32), np.int64)
        second[t // 32, t % 32] = 1000 * t
        simt.syncthreads()
        return first[63 - t] + second[1 - t // 32, t % 32]

    assert in_threads(exchange, 64) == [63 - t + 1000 * (t ^ 32) for t in range(64)]


@pytest.mark.parametrize("space", [simt.shared, simt.local])
def test_each_call_of_a_function_declares_another_array(space):
    def holding(number):
        array = space.array(1, np.int32)
        array[0] = number
        return array

    def digits(t):
        arrays = holding(1), holding(2), *(holding(n) for n in (3, 4))
        return sum(array[0] * 10**place for place, array in enumerate(arrays))

    assert in_threads(digits, 1) == [4321]


def test_a_huge_variable_is_addressed_in_64_bits():
    def offsets(rows):
        table = tk.global_memory((rows, 2**24), tk.uint8)

        def mark():
            table[simt.threadIdx.x, 0] = 1

        return simt.jit(mark).compile(arch="sm_90").ptx

    assert "shl.b32" in offsets(4)
    assert "shl.b32" not in offsets(129)


def test_dynamic_shared_memory_follows_the_static():
    @simt.jit
    def kernel(out):
        t = simt.threadIdx.x
        dynamic, static = simt.shared.array(0, np.int32), simt.shared.array(3, np.int8)
        same_bytes = simt.shared.array(0, np.uint8)
        static[t], dynamic[t] = t, 256 + t
        simt.syncthreads()
        out[t] = static[2 - t], dynamic[2 - t], same_bytes[4 * t], dynamic.size

    out = np.zeros((3, 4), np.int32)
    kernel[1, 3, 0, 64 * 1024](out)
    assert out.tolist() == [[2 - t, 258 - t, t, 16 * 1024] for t in range(3)]


def test_too_much_shared_memory_is_an_error_before_the_launch():
    def static(x):
        simt.shared.array(2**18, np.float32)[0] = 1

    with pytest.raises(tk.TileValueError, match="shared memory to 1,048,576 bytes"):
        run_alone(static, 0)
    with pytest.raises(tk.TileValueError, match="needs 1048576 bytes of shared memory"):
        simt.jit(lambda: None)[1, 1, 0, 2**20]()


def test_each_thread_has_its_own_local_array():
    def sum_of_multiples(t):
        multiples = simt.local.array(100, np.int64)
        for n in range(100):
            multiples[n] = n * t
        simt.syncthreads()
        return multiples[t] + multiples[-1]

    assert in_threads(sum_of_multiples, 40) == [t * t + 99 * t for t in range(40)]


def test_a_local_array_with_constant_loops_stays_in_registers():
    @simt.jit
    def kernel(x):
        sums = simt.local.array((8, 8), np.float32)
        sums[:] = 0
        for k in range(len(x)):
            for i in range(8):
                for j in range(8):
                    sums[i, j] += x[k, i] * x[k, j]
        for i in range(8):
            for j in range(8):
                x[i, j] = sums[i, j]

    assert ".local" not in kernel.compile(np.zeros((8, 8), np.float32), arch="sm_90").ptx


def test_constant_arrays_follow_their_source():
    table = np.arange(6, dtype=">i2").reshape(2, 3).T

    @simt.jit
    def kernel(out):
        t = simt.threadIdx.x
        out[t] = simt.const.array_like(table)[t, 1] + 10 * table[t][0]

    out = np.zeros(3, np.int32)
    kernel[1, 3](out)
    assert out.tolist() == [3, 14, 25]
    table[0] = 0
    kernel[1, 3](out)
    assert out.tolist() == [0, 14, 25]


LARGE = np.zeros(2**14)


def write_a_constant():
    simt.const.array_like(LARGE)[0] = 1


@pytest.mark.parametrize(
    "body, message",
    [
        (write_a_constant, "a constant array cannot be written"),
        (lambda: print(LARGE[0]), "constant memory to 131,072 bytes"),
        (lambda: print(simt.local.array(2**20, np.int8)[0]), "local memory to 1,048,576 bytes"),
        (lambda: simt.local.array(-1, np.int8), "cannot have the shape"),
        (lambda: simt.const.array_like(3), "takes a global NumPy array"),
    ],
)
def test_bad_declarations(body, message):
    with pytest.raises(tk.TileError, match=message):
        run_alone(body)


def test_loops_run_over_a_global_array():
    weights = np.array([1, 10, 100])

    @simt.jit
    def kernel(out, x):
        for weight in weights:
            out[0] += weight
        for weight, value in zip(weights, x):
            out[1] += weight * value
        for position, weight in enumerate(reversed(weights)):
            out[2] += position * weight

    out = np.zeros(3)
    kernel[1, 1](out, np.array([3, 2, 1]))
    assert out.tolist() == [111, 123, 12]


def test_a_captured_array_cannot_be_written():
    table = np.zeros(4)

    def kernel(x):
        table[0] = x[0]

    with pytest.raises(tk.TileTypeError, match="pass it as an argument"):
        run_alone(kernel, np.ones(1))


def test_a_declared_array_has_the_alignment_that_it_asks_for():
    @simt.jit
    def addresses(out):
        out[0] = simt.shared.array(3, np.uint8).ctypes.data
        out[1] = simt.shared.array(3, np.uint8, alignment=256).ctypes.data
        out[2] = simt.shared.array(0, np.uint8, alignment=256).ctypes.data
        out[3] = simt.local.array(3, np.uint8, alignment=256).ctypes.data

    out = np.zeros(4, np.uint64)
    addresses[1, 1, 0, 8](out)
    assert not (out % 256).any() and len(set(out)) == 4
