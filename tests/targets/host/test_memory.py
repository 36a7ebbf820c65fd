import ml_dtypes
import numpy as np
import pytest

from support.host import Program, aligned
from tilekit.codegen.llvm import TRUE, i32, register_type
from tilekit.errors import TileError
from tilekit.ir import types


def test_masked_accesses_touch_nothing():
    source = aligned(np.arange(40, dtype=np.int32).reshape(10, 4))
    out, kept = aligned(np.zeros((32, 4), np.int32)), aligned(np.zeros((10, 4), np.int32))
    p = Program(source, out, kept)
    mask = p.code.icmp("ult", p.tid, 10)
    words = p.memory.load(p.row(source), mask, [i32(0), i32(7), p.tid, i32(0)], "weak", "device")
    p.memory.store(p.row(kept), mask, words, "weak", "device")
    p.write(out, words)
    p.run()
    np.testing.assert_array_equal(kept, source)
    np.testing.assert_array_equal(out[:10], source)
    np.testing.assert_array_equal(out[10:], [[0, 7, tid, 0] for tid in range(10, 32)])


@pytest.mark.parametrize(
    "offset, problem",
    [(16, "bytes 16 to 23 of the nearest array, which spans 20"), (-8, "bytes -8"), (4, "of 8")],
)
def test_a_bad_global_access_is_an_error(offset, problem):
    array = aligned(np.zeros(5, np.int32))
    p = Program(array)
    p.at_line(7)
    p.memory.store(p.pointer(array, offset), TRUE, [i32(1), i32(1)], "weak", "device")
    with pytest.raises(TileError, match=f"a store in thread .*{problem}") as caught:
        p.run()
    assert caught.value.location.line == 7
    assert not array.any()


def test_plain_loads_are_checked():
    array = np.zeros(31, np.int32)
    p = Program(array)
    p.read(array)
    with pytest.raises(TileError, match=r"a load in thread \(31, 0, 0\) .* out of bounds"):
        p.run()


@pytest.mark.parametrize(
    "offset, problem", [(64, "bytes 64 to 67 of 64"), (-1024, "out of bounds"), (2, "misaligned")]
)
def test_a_bad_shared_access_is_an_error(offset, problem):
    p = Program()
    p.code.store(i32(1), p.memory.shared_pointer(p.shared(offset)))
    with pytest.raises(TileError, match=problem):
        p.run(shared_bytes=64)


def test_each_block_finds_garbage_in_shared_memory():
    out = np.zeros(2, np.float32)
    p = Program(out)
    p.write(out, [p.code.load("float", p.own_word())], p.threads.special("ctaid"))
    p.code.store(i32(0), p.own_word())
    p.run(1, grid=2, shared_bytes=4)
    assert np.isnan(out).all()


NUMBERS = [
    "int8",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
UPDATES = {"add": np.add, "min": np.minimum, "max": np.maximum, "xchg": lambda old, new: new}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize("name", NUMBERS)
def test_atomics(name):
    dtype, element = types.DTYPES[name], getattr(ml_dtypes, name, name)
    updates = UPDATES | ({} if dtype.is_float else BITWISE)
    numbers = np.random.default_rng(0).uniform(-50, 50, (2, 32))
    initial, values = (numbers if dtype.is_float else numbers.astype(int)).astype(element)
    values[::2] = initial[::2]
    cells = [initial.copy() for _ in range(len(updates) + 1)]
    olds = np.zeros((32, len(cells)), element)
    p = Program(values, olds, *cells)
    value, other = (p.code.load(register_type(dtype), p.row(values, n)) for n in (p.tid, i32(1)))
    operands = {function: [value] for function in updates} | {"cas": [value, other]}
    results = [
        p.memory.atomic(function, dtype, p.row(cell), operands[function], "relaxed", "device")
        for function, cell in zip(operands, cells)
    ]
    p.write(olds, results)
    p.run()
    expected = [update(initial, values) for update in updates.values()]
    expected.append(np.where(initial == values, values[1], initial))
    np.testing.assert_array_equal(cells, expected)
    np.testing.assert_array_equal(olds.T, [initial] * len(cells))


def test_threads_can_take_turns_through_a_shared_counter():
    order = np.zeros(64, np.int32)
    p = Program(order, model="thread")
    counter = p.own_word(i32(0))
    p.code.store(i32(0), counter)
    p.threads.barrier(i32(0))
    turn = p.code.binary("sub", i32(63), p.tid)
    with p.code.forever() as stay_while:
        operands = [turn, p.code.add(turn, 1)]
        seen = p.memory.atomic("cas", types.int32, counter, operands, "acq_rel", "block")
        stay_while(p.code.icmp("ne", seen, turn))
    p.write(order, [p.code.load("i32", counter)])
    p.run(64, shared_bytes=4)
    np.testing.assert_array_equal(order, np.arange(64, 0, -1))


def test_a_loop_of_plain_loads_lets_other_threads_run():
    p = Program(flag := np.zeros(1, np.int32))
    p.write(flag, [p.tid], i32(0))
    with p.code.forever() as stay_while:
        stay_while(p.code.icmp("eq", p.load_word(p.pointer(flag, 0)), 0))
    p.run(2)
    assert flag[0] == 1


@pytest.mark.parametrize("cluster", [1, 2])
def test_a_block_can_spin_on_a_later_one_only_in_its_cluster(cluster):
    flag = np.zeros(1, np.int32)
    p = Program(flag)
    p.write(flag, [p.threads.special("ctaid")], i32(0))
    with p.code.forever() as stay_while:
        stay_while(p.code.icmp("eq", p.load_word(p.pointer(flag, 0), "acquire"), 0))
    if cluster == 1:
        with pytest.raises(TileError, match="its loop seems endless"):
            p.run(1, grid=2)
    else:
        p.run(1, grid=2, cluster=2)
        assert flag[0] == 1


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_and_stmatrix(count, transposed):
    rows = np.arange(32 * 8, dtype=np.int16).reshape(32, 8)
    fragments, stored = np.zeros((32, count, 2), np.int16), np.zeros_like(rows)
    p = Program(rows, fragments, stored)
    p.copy_words(rows, to_shared=True)
    backwards = p.shared(p.code.mul(p.code.binary("xor", p.tid, 31), 16))
    words = p.memory.load_matrices(backwards, count, transposed=transposed)
    p.write(fragments, words)
    p.memory.store_matrices(p.shared(p.code.mul(p.tid, 16)), words, transposed=transposed)
    p.copy_words(stored, to_shared=False)
    p.run(shared_bytes=512)
    matrices = rows[::-1].reshape(4, 8, 8)
    for lane, matrix, half in np.ndindex(32, count, 2):
        index = lane // 4, 2 * (lane % 4) + half
        assert fragments[lane, matrix, half] == matrices[matrix][index[:: -1 if transposed else 1]]
    np.testing.assert_array_equal(stored[: 8 * count], rows[::-1][: 8 * count])
