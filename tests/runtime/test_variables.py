"""Device variables, in both languages."""

import io
import pickle
import re

import cloudpickle
import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.launching import output_of, start_python, vector
from tilekit import simt
from tilekit.compilation import CallingConvention, KernelSignature, export_kernel


def tile_reader(table):
    @tk.kernel
    def read(out):
        tk.store(out, (0,), tk.load(table, (0,), table.shape))

    return read


def thread_reader(table):
    @simt.jit
    def read(out):
        for position, value in enumerate(table):
            out[position] = value

    return read


def tile_adder(total):
    @tk.kernel
    def add(x):
        tk.atomic_add(total, tk.arange(4, dtype=tk.int32), tk.load(x, (0,), (4,)))

    return add


def run(kernel, length=4, dtype=np.int32):
    out = np.full(length, 99).astype(dtype)
    (kernel[1, 1] if kernel.compile(out).threads == 0 else kernel[1])(out)
    return out.tolist()


@pytest.mark.parametrize("reader", [tile_reader, thread_reader])
@pytest.mark.parametrize("make", [tk.constant_memory, tk.global_memory])
def test_a_new_value_reaches_every_kernel_without_compiling(make, reader):
    table = make(4, np.int32)
    early, late = reader(table), reader(table)
    assert run(early) == table.get().tolist() == [0, 0, 0, 0]
    table.set([1, 2, 3, 4])
    assert run(early) == run(late) == [1, 2, 3, 4]
    table.set(7)
    assert run(early) == run(late) == table.get().tolist() == [7, 7, 7, 7]
    assert early.stats.compiles + early.stats.disk_hits == 1


@pytest.mark.parametrize("dtype", [bool, "i1", "f2", ml_dtypes.bfloat16, "f8"])
def test_constants_of_any_dtype(dtype):
    table, values = tk.constant_memory((256,), dtype), (np.arange(512) % 3).astype(dtype)[::-2]
    table.set(values)
    assert table.get().dtype == dtype
    assert run(tile_reader(table), 256, dtype) == values.tolist()


def test_only_a_constant_lives_in_constant_space():
    constant, other = (
        tile_reader(make(4, "i4", "table")).compile(vector(4, "i4"), arch="sm_80").ptx
        for make in (tk.constant_memory, tk.global_memory)
    )
    assert re.search(r"\.const .*table\[16\]", constant) and "ld.const" in constant
    assert ".const" not in other


def test_a_kernel_sees_what_another_wrote():
    total = tk.global_memory(4, np.int32)
    add = tile_adder(total)

    @simt.jit
    def double():
        total[simt.grid(1)] *= 2

    add[3](vector(4, np.int32))
    double[1, 4]()
    assert run(tile_reader(total)) == total.get().tolist() == [0, 6, 12, 18]


def test_a_block_sees_its_own_writes():
    scratch = tk.global_memory((32, 32), np.float32)

    @tk.kernel
    def transpose(x):
        tk.store(scratch, (0, 0), tk.load(x, (0, 0), (32, 32)))
        tk.store(x, (0, 0), tk.load(scratch, (0, 0), (32, 32), order="F"))

    transpose[1](x := vector(1024).reshape(32, 32))
    assert np.array_equal(x.T.ravel(), vector(1024))


def test_variables_in_containers_branches_and_helpers():
    first, second = tk.constant_memory(6, "i4"), tk.constant_memory(6, "i4")
    tables = {"pair": (first, second)}
    first.set(range(6))
    second.set(range(10, 16))

    def tail(table):
        return tk.gather(table.slice(0, 3, 6), tk.arange(4, dtype=tk.int32), padding_value=-1)

    @tk.kernel
    def choose(out):
        left, right = tables["pair"]
        tk.store(out, (tk.bid(0),), tail(right if tk.bid(0) else left))

    choose[2](out := vector(8, np.int32))
    assert out.tolist() == [3, 4, 5, -1, 13, 14, 15, -1]
    assert set(choose.compile(out).symbols.values()) == {first, second}


@pytest.mark.parametrize("make", [tk.constant_memory, tk.global_memory])
def test_a_variable_as_an_operand_of_a_pipelined_product(make):
    weights = make((128, 64), np.float16)
    weights.set(vector(128 * 64).reshape(128, 64) % 5)

    @tk.kernel
    def project(x, out):
        total = tk.zeros((64, 64), tk.float32)
        for step in range(x.shape[1] // 64):
            left = tk.load(x, (0, step), (64, 64))
            total = tk.mma(left, tk.load(weights, (step, 0), (64, 64)), total)
        tk.store(out, (0, 0), total)

    x, out = (vector(64 * 128).reshape(64, 128) % 3).astype("f2"), np.zeros((64, 64), "f4")
    project[1](x, out)
    assert np.array_equal(out, x.astype("f4") @ weights.get().astype("f4"))


def test_variables_in_compile_time_code_and_in_parallel_for():
    table, out = tk.constant_memory(4, np.int32), vector(4, np.int32)
    table.set([4, 3, 2, 1])

    def body(i):
        out[i] = tk.static_eval(table)[i] * tk.static_eval(table.shape[0])

    tk.parallel_for(0, 4, body)
    assert out.tolist() == [16, 12, 8, 4]


def test_a_tile_kernel_cannot_choose_between_spaces():
    table = tk.constant_memory(4, np.int32)
    choose = tk.kernel(lambda x: tk.load(table if tk.bid(0) else x, (0,), (4,)).item())
    with pytest.raises(tk.TileTypeError, match="memory space"):
        choose[1](vector(4, np.int32))


def test_an_export_refuses_variables():
    kernel = tile_reader(tk.global_memory(4, np.int32))
    convention = CallingConvention.cutile_python_v2()
    signature = KernelSignature.from_kernel_args(kernel, (vector(4, np.int32),), convention)
    with pytest.raises(tk.TileUnsupportedFeatureError, match="'table'"):
        export_kernel(kernel, [signature], io.BytesIO(), gpu_code="sm_90", output_format="ptx")


def test_an_ordered_read_of_a_constant():
    table = tk.constant_memory(4, np.int32)
    table.set([4, 3, 2, 1])

    @tk.kernel
    def read(out):
        order, scope = tk.MemoryOrder.ACQUIRE, tk.MemoryScope.DEVICE
        tk.store(out, (0,), tk.load(table, (0,), (4,), memory_order=order, memory_scope=scope))

    assert run(read) == [4, 3, 2, 1]


@pytest.mark.parametrize("reload", [False, True])
@pytest.mark.parametrize("names", [("a", "b.a", "c.b.a"), ("reg", "ret", "bra"), ("é", "$", "%s")])
def test_any_name_will_do(names, reload):
    variables = [tk.constant_memory((), np.int32, name) for name in names]

    @simt.jit
    def collect(out):
        for position in tk.static_iter(range(3)):
            out[position] = variables[position][()]

    compiled = collect.compile(out := vector(3, np.int32))
    if reload:
        compiled = tk.CompiledKernel.deserialize(compiled.serialize())
    assert tuple(compiled.symbols) == names
    for name, value in zip(names, (2, 4, 8)):
        compiled.symbols[name].set(value)
    compiled[1, 1](out)
    assert out.tolist() == [2, 4, 8]


def test_unused_variables_are_left_out():
    used, folded, dead = (tk.global_memory(2, "f4", f"{n}_table") for n in ("one", "two", "three"))
    tk.constant_memory(2, "f4", "four_table")

    @tk.kernel
    def copy(out, OTHER: tk.Constant[bool]):
        tk.load(dead, (0,), (2,))
        tk.store(used, (0,), tk.full((2,), 5, tk.float32))
        tk.store(out, (0,), tk.load(folded if OTHER else used, (0,), (2,)))

    compiled = copy.compile(out := vector(2), False)
    compiled[1](out, False)
    assert out.tolist() == [5, 5] and compiled.symbols == {"one_table": used}
    assert set(re.findall(r"[a-z]+_table", compiled.ptx)) == {"one_table"}


def test_an_unnamed_variable_takes_the_name_that_the_kernel_uses():
    table = tk.constant_memory(4, np.int32)
    assert tile_reader(table).compile(vector(4, np.int32)).symbols == {"table": table}


def test_rebinding_to_a_variable_of_the_same_type_is_noticed():
    table = tk.constant_memory(4, np.int32, "table")
    read = tk.kernel(lambda out: tk.store(out, (0,), tk.load(table, (0,), (4,))))
    assert run(read) == [0, 0, 0, 0]
    table = tk.constant_memory(4, np.int32, "table")
    table.set(3)
    assert run(read) == [3, 3, 3, 3]


def test_another_process_gets_the_values_of_both_kinds(tmp_path):
    step, total = tk.constant_memory(2, "i4", "step"), tk.global_memory(2, "i4", "total")
    step.set([3, 4])
    total.set(100)

    @tk.kernel
    def advance():
        tk.store(total, (0,), tk.load(total, (0,), (2,)) + tk.load(step, (0,), (2,)))

    advance[1]()
    (tmp_path / "kernel").write_bytes(advance.compile().serialize())
    script = (
        "import tilekit as tk; k = tk.CompiledKernel.deserialize(open('kernel', 'rb').read());"
        "k[1](); k.symbols['step'].set(10); k[1](); print(k.symbols['total'].get().tolist())"
    )
    assert output_of(start_python("-c", script, cwd=tmp_path)) == "[116, 118]"


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_one_pickle_keeps_variables_shared(dumps):
    table, total = tk.constant_memory(4, np.int32), tk.global_memory(4, np.int32)
    table.set([1, 2, 3, 4])
    total.set(100)
    x = vector(4, np.int32)
    originals = tile_reader(table), tile_adder(total), tile_adder(total).compile(x), total
    read, add, compiled_add, new_total = pickle.loads(dumps(originals))
    add[1](x)
    compiled_add[1](x)
    assert run(read) == [1, 2, 3, 4]
    assert new_total.get().tolist() == [100, 102, 104, 106] and total.get().tolist() == [100] * 4


def test_tuning_leaves_a_global_as_one_launch_would():
    total = tk.global_memory(4, np.int32)
    total.set(1)
    tuned = tk.autotune(configs=[{"occupancy": 1}, {"occupancy": 2}])(tile_adder(total))
    tuned[1](vector(4, np.int32))
    assert total.get().tolist() == [1, 2, 3, 4]


def test_kernels_cannot_write_a_constant():
    table = tk.constant_memory(4, np.int32)

    @simt.jit
    def assign():
        table[0] = 1

    with pytest.raises(tk.TileTypeError, match=r"(?s)read-only.*tk.atomic_add\(total"):
        tile_adder(table)[1](vector(4, np.int32))
    with pytest.raises(tk.TileTypeError, match="cannot be written"):
        assign[1, 1]()


def test_constant_memory_has_64_kb():
    whole, extra = tk.constant_memory(16384, np.int32), tk.constant_memory(1, np.int32)
    whole.set(range(16384))

    @tk.kernel
    def last(out, MORE: tk.Constant[bool] = False):
        tile = tk.load(whole, (4095,), (4,))
        tk.store(out, (0,), tile + tk.load(extra, (0,), (1,)) if MORE else tile)

    assert run(last) == [16380, 16381, 16382, 16383]
    with pytest.raises(tk.TileValueError, match="65,552 bytes.*64 KB"):
        last[1](vector(4, np.int32), True)


def test_two_variables_of_one_name_cannot_meet():
    first, second = (tk.global_memory(1, np.int32, "twin") for _ in range(2))
    with pytest.raises(tk.TileValueError, match="both called 'twin'"):
        tk.kernel(lambda: tk.store(first, (0,), tk.load(second, (0,), (1,))))[1]()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: tk.global_memory(2.5, "f4"), "a shape is an integer"),
        (lambda: tk.global_memory((2, 0), "f4"), "must be positive"),
        (lambda: tk.global_memory(2, object), "not a dtype"),
        (lambda: tk.global_memory(2, tk.float4_e2m1fn), "cannot hold"),
        (lambda: tk.global_memory(2, "f4", 7), "must be text"),
        (lambda: tk.global_memory(2, "f4").set([1, 2, 3]), r"of shape \(3,\)"),
        (lambda: tk.global_memory(2, "f4").set(None), "not numbers"),
        (lambda: tk.global_memory(2, "i1").set(300), "out of bounds"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(tk.TileError, match=message):
        action()


@pytest.mark.gpu
@pytest.mark.parametrize("in_stream", [False, True])
@pytest.mark.parametrize("make", [tk.constant_memory, tk.global_memory])
def test_each_queued_launch_sees_the_value_of_its_time(make, in_stream):
    torch = pytest.importorskip("torch")
    table, stream = make(4, np.int32), torch.cuda.Stream()
    read = tile_reader(table)
    with torch.cuda.stream(stream):
        out = torch.zeros((8, 4), dtype=torch.int32, device="cuda")
        for row in range(8):
            table.set(row, stream if in_stream else None)
            torch.cuda._sleep(1_000_000)
            read[1](out[row])
    stream.synchronize()
    assert out.tolist() == [[row] * 4 for row in range(8)]


@pytest.mark.gpu
@pytest.mark.parametrize("make", [tk.constant_memory, tk.global_memory])
def test_a_graph_sees_new_values(make):
    torch = pytest.importorskip("torch")
    table, graph = make(4, np.int32), torch.cuda.CUDAGraph()
    out = torch.zeros(4, dtype=torch.int32, device="cuda")
    table.set(1)
    with torch.cuda.graph(graph):
        tile_reader(table)[1](out)
    graph.replay()
    assert out.tolist() == [1] * 4
    table.set(2)
    graph.replay()
    assert out.tolist() == [2] * 4
