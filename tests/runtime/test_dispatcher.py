import copy
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import tilekit as tk
from support.launching import matmul, output_of, scale, start_python, vector
from tilekit.programs import compile as backends

LEVEL = 4


@pytest.fixture(autouse=True)
def no_disk_cache(monkeypatch):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", "off")


def test_every_way_to_launch():
    kernel, x = tk.kernel(scale), vector()
    launches = [
        lambda out: tk.launch(None, (4,), kernel, (x, out, 2.0, 16)),
        lambda out: tk.launch(None, 4, kernel, [x, out, 2.0]),
        lambda out: kernel[4, 1, 1](x, out, TILE=16, factor=2.0),
        lambda out: kernel[np.int64(4)](out=out, x=x, factor=2.0),
        lambda out: kernel[lambda args: [args["x"].size // args["TILE"]]](x, out, 2.0),
    ]
    for launch in launches:
        launch(out := np.zeros_like(x))
        assert out.tolist() == (2 * x).tolist()
    assert (kernel.stats.compiles, kernel.stats.hits, kernel.stats.disk_hits) == (1, 4, 0)


def test_variadic_and_keyword_only_parameters():
    @tk.kernel
    def total(out, *terms, start=100):
        tk.store(out, (0,), start + sum(terms))

    out = np.zeros(1, np.int32)
    total[()](out, 1, 2)
    assert out[0] == 103
    total[1](out, 1, start=5)
    assert out[0] == 6


@pytest.mark.parametrize("spell", [tuple, list, np.array])
def test_a_grid_of_three_axes(spell):
    @tk.kernel
    def number(out):
        x, y, z = tk.bid(0), tk.bid(1), tk.bid(2)
        tk.store(out, (x, y, z), (x * tk.num_blocks(1) + y) * tk.num_blocks(2) + z)

    out = np.zeros((2, 3, 4), np.int32)
    number[spell(out.shape)](out)
    assert out.ravel().tolist() == list(range(24))


def test_empty_arrays_and_an_empty_grid():
    @tk.kernel
    def summarize(x, out):
        tk.store(out, (0,), x.shape[0])
        tk.store(out, (1,), tk.sum(tk.gather(x, tk.arange(4, dtype=tk.int32), padding_value=3)))

    empty, out = np.zeros(0, np.int32), np.full(2, -1, np.int32)
    summarize[0](empty, out)
    assert out.tolist() == [-1, -1]
    summarize[1](empty, out)
    assert out.tolist() == [0, 12]


@pytest.mark.parametrize(
    "launch, error, message",
    [
        (lambda k, x: k[1](x), TypeError, r"scale\(\) missing 2 required"),
        (lambda k, x: k[1](x, x, 1, 2, 3), TypeError, "5 were given"),
        (lambda k, x: k[1](x, x, 1, size=2), TypeError, "'size'"),
        (lambda k, x: k(x, x, 2), TypeError, "without a grid"),
        (lambda k, x: k[2.0](x, x, 2), TypeError, "grid must be an integer"),
        (lambda k, x: k[-1](x, x, 2), ValueError, "axis 0 of the grid is -1"),
        (lambda k, x: k[2**24](x, x, 2), ValueError, "axis 0"),
        (lambda k, x: k[1, 65536](x, x, 2), ValueError, "axis 1"),
        (lambda k, x: k[1, 1, 1, 1](x, x, 2), ValueError, "three axes"),
        (lambda k, x: tk.launch("default", 1, k, (x, x, 2)), TypeError, "not a CUDA stream"),
        (lambda k, x: tk.launch(None, 1, k, x), TypeError, "must be a tuple"),
        (lambda k, x: tk.launch(None, 1, scale, (x, x, 2)), TypeError, "not a kernel"),
        (lambda k, x: tk.kernel(print), TypeError, "Python function"),
        (lambda k, x: tk.kernel(lambda **rest: None), TypeError, r"\*\*rest"),
    ],
)
def test_a_bad_launch_writes_nothing(launch, error, message):
    x = vector()
    with pytest.raises(error, match=message) as caught:
        launch(tk.kernel(scale), x)
    assert isinstance(caught.value, tk.TileError)
    assert x.tolist() == vector().tolist()


def test_a_persistent_kernel_refuses_a_grid_past_int32(monkeypatch):
    a, out = np.zeros((128, 128), np.float16), np.zeros((128, 128), np.float32)
    compiled = tk.kernel(matmul).compile(a, a, out)
    if not compiled.code.program(compiled.target.backend).persistent:
        pytest.skip("the matmul is not persistent on this target")
    with pytest.raises(ValueError, match="2147483648 blocks"):
        compiled[2**16, 2**15](a, a, out)


def test_a_rebound_global_is_noticed(monkeypatch):
    @tk.kernel
    def fill(out):
        tk.store(out, (0,), tk.full((4,), LEVEL, tk.int32))

    out = tk.to_device(np.zeros(4, np.int32))
    for level in (4, 4, 4, -1, -2, 4):  # -1 and -2 have one hash in CPython.
        monkeypatch.setitem(globals(), "LEVEL", level)
        fill[1](out)
        assert out.copy_to_host().tolist() == [level] * 4


def test_kernels_that_share_a_name_and_have_no_source():
    for operator, expected in ("+", vector() + 5), ("*", vector() * 5):
        scope = {"tk": tk}
        exec(f"def made(x):\n tk.store(x, (0,), tk.load(x, (0,), (64,)) {operator} 5)", scope)
        tk.kernel(scope["made"])[1](x := vector())
        assert x.tolist() == expected.tolist()


def test_a_round_number_counts_only_where_it_reaches_an_address():
    @tk.kernel
    def shifted(x, start, addend):
        offsets = tk.arange(16, dtype=tk.int32)
        for _ in range(addend):
            offsets += start
        tk.scatter(x, offsets, addend)

    @tk.kernel
    def bumped(x, addend):
        tk.store(x, (0,), tk.load(x, (0,), (64,)) + addend)

    x = np.zeros(64, np.int32)
    for number in (16, 17, 0, 3):
        bumped[1](x, number)
    assert x.tolist() == [36] * 64
    assert bumped.stats.compiles == len(bumped.signatures) == 1
    for start in (16, 17):
        shifted[1](x, start, 1)
    assert x.tolist() == [36] * 16 + [1] * 17 + [36] * 31
    assert [repr(signature[1]) for signature in shifted.signatures] == [
        "int32(multiple of 16)",
        "int32",
    ]


def test_inspection():
    kernel = tk.kernel(scale)
    kernel.note = "a kernel takes attributes"
    assert (kernel.py_func, kernel.__qualname__, kernel.inspect_ptx()) == (scale, "scale", {})
    for dtype in (np.float32, np.int32):
        kernel[4](vector(dtype=dtype), vector(dtype=dtype), 2)
    floats, integers = kernel.signatures
    assert "mul.rn.f32" in kernel.inspect_ptx()[floats] or "mul.f32" in kernel.inspect_ptx(floats)
    assert "ptx_kernel void @scale" in kernel.inspect_llvm(integers)


def test_the_dump_says_why_a_launch_compiles(monkeypatch, capsys):
    monkeypatch.setenv("TILEKIT_DUMP", "signature")
    kernel, x = tk.kernel(scale), vector()
    for args, reason in [
        ((x[:63], x[:63], 1), "first signature"),
        ((x[:63], x[:63], 1, 8), "'TILE' must be 16, not 8"),
        ((x[1:], x[:63], 1), "'x' must be aligned to 16 bytes"),
        ((x[:63], vector(63), 1), "can assume more than the earlier code: 'out' and 'x' must not"),
    ]:
        kernel[1](*args)
        assert reason in capsys.readouterr().err
    kernel[1](*args)
    assert capsys.readouterr().err == ""


def test_every_topic_of_the_dump(monkeypatch, capsys):
    monkeypatch.setenv("TILEKIT_DUMP", "source,tile,llvm,ptx,log,launch")
    tk.kernel(scale)[4](vector(), vector(), 2.0)
    out, err = capsys.readouterr()
    expected = ["def scale", "tile kernel scale", "define ", ".entry scale", "passes", "grid=(4,"]
    assert out == "" and all(text in err for text in expected)
    monkeypatch.setenv("TILEKIT_DUMP", "sass")
    with pytest.raises(tk.TileError, match="TILEKIT_DUMP names 'sass'"):
        tk.kernel(scale)[4](vector(), vector(), 2.0)


def test_threads_compile_once_and_launch_together():
    kernel, x = tk.kernel(scale), tk.to_device(vector())

    def work(factor):
        out = tk.to_device(vector())
        for _ in range(5):
            kernel[4](x, out, float(factor))
        return out.copy_to_host().tolist()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [(vector() * factor).tolist() for factor in range(8)]
    assert kernel.stats.compiles == 1


def test_compiler_timeout(monkeypatch):
    release, compile = threading.Event(), backends.Lowered.compile
    monkeypatch.setattr(
        backends.Lowered, "compile", lambda *args: release.wait() and compile(*args)
    )
    kernel, out = tk.kernel(scale), vector()
    with pytest.raises(tk.TileCompilerTimeoutError, match="scale"), tk.compiler_timeout(0.01):
        kernel[4](vector(), out, 2.0)
    release.set()
    with tk.compiler_timeout(float("inf")):
        kernel[4](vector(), out, 2.0)
    assert out[-1] == 126


def test_an_interrupted_compilation_starts_again(monkeypatch):
    def interrupted(kernel, arch):
        run_passes(kernel, arch)
        raise KeyboardInterrupt

    x, out, run_passes = vector(), vector(), backends.run_passes
    kernel = tk.kernel(scale)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backends, "run_passes", interrupted)
        kernel[4](x, out, 2.0)
    kernel[4](x, out, 2.0)
    np.testing.assert_array_equal(out, 2 * x)


def test_a_dropped_kernel_frees_its_code():
    kernel, x = tk.kernel(scale), tk.to_device(vector())
    for _ in range(3):
        kernel[4](x, x, 1.0)
    code = weakref.ref(kernel.compile(x, x, 1.0).code)
    del kernel
    gc.collect()
    assert code() is None


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_pickling_keeps_closures_and_options(dumps):
    addend = 3

    @tk.kernel(occupancy=tk.ByTarget(default=2))
    def bump(x, size: tk.Constant[int] = 4):
        tk.store(x, (0,), tk.load(x, (0,), (size,)) + addend + LEVEL)

    bump[1](x := vector(4))
    restored = pickle.loads(dumps(bump))
    restored[1](x)
    assert x.tolist() == [14, 15, 16, 17]
    assert restored.options == bump.options
    assert copy.deepcopy(bump) is bump


def test_a_spawned_worker_runs_a_kernel_from_the_main_module(tmp_path):
    script = tmp_path / "workers.py"
    script.write_text(
        """
import multiprocessing
import numpy as np
import tilekit as tk

@tk.kernel
def double(x):
    tk.store(x, (0,), tk.load(x, (0,), (2,)) * 2)

def work(kernel, x):
    kernel[1](x)
    return x.tolist()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(work, (double, np.array([1, 2]))))
"""
    )
    assert output_of(start_python(script)) == "[2, 4]"


def test_a_kernel_keeps_only_the_signatures_that_it_used_last(monkeypatch):
    monkeypatch.setattr("tilekit.runtime.dispatcher._MOST_SPECIALIZATIONS", 2)

    @tk.kernel
    def apply(x, function):
        tk.store(x, (0,), function(tk.load(x, (0,), (4,))))

    x, references = tk.to_device(np.zeros(4, np.int32)), []
    for _ in range(4):
        for function in [lambda tile: tile + 1] * 2 + [abs]:
            apply[1](x, function)
            references.append(weakref.ref(apply.compile(x, function).code))
    gc.collect()
    assert len({reference() for reference in references} - {None}) == 2
    assert x.copy_to_host().tolist() == [8] * 4
    assert apply.stats.compiles == 5
