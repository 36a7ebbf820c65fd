import collections
import dataclasses
import enum
import json
import operator
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from support.launching import matmul, output_of, scale, start_python, vector
from tilekit.programs import cache, container
from tilekit.signature import fingerprints

FORMAT_1 = Path(__file__).with_name("format_1") / "scale.tilekit"
deserialize = tk.CompiledKernel.deserialize


@pytest.fixture(scope="module")
def data():
    return tk.kernel(scale).compile(vector(), vector(), 2.0).serialize()


def test_another_process_launches_and_prints(tmp_path):
    @tk.kernel
    def report(x, size: tk.Constant[int]):
        print("sum", tk.sum(tk.load(x, (0,), (size,))))

    path = tmp_path / "report.tilekit"
    path.write_bytes(report.compile(vector(16, np.int32), 16).serialize())
    script = (
        "import sys, numpy, tilekit as tk\n"
        "compiled = tk.CompiledKernel.deserialize(open(sys.argv[1], 'rb').read())\n"
        "compiled[1](numpy.arange(16, dtype='i4'), size=16)"
    )
    assert output_of(start_python("-c", script, path)) == "sum 120"


def test_a_round_trip_keeps_everything(data):
    compiled, restored = tk.kernel(scale).compile(vector(), vector(), 2.0), deserialize(data)
    for name in ("name", "target", "tile_ir", "llvm_ir", "ptx", "remarks", "threads", "written"):
        assert getattr(restored, name) == getattr(compiled, name)
    assert restored.serialize() == data
    pickle.loads(pickle.dumps(compiled))[4](vector(), out := vector(), factor=3.0)
    assert out[-1] == 189
    with pytest.raises(tk.TileError, match="'TILE' must be 16, not 16.0"):
        restored[4](vector(), out, 3.0, 16.0)


def test_every_kind_of_argument():
    @dataclasses.dataclass(frozen=True)
    class Step:
        addend: float
        dtype: object

    @tk.kernel
    def gather(arrays, rest: tuple[tk.IndexedWithInt64, tk.ScalarInt64], step):
        out, index = rest
        tk.store(out, (0,), tk.load(arrays[index], (0,), (4,)).astype(step.dtype) + step.addend)

    arrays, out = [vector(4) * 1.5, vector(4) * 2.5], vector(4)
    restored = deserialize(gather.compile(arrays, (out, 0), Step(0.0, tk.int32)).serialize())
    restored[1](arrays, (out, 0), Step(0.5, np.int32))
    assert out.tolist() == [0.5, 1.5, 3.5, 4.5]
    with pytest.raises(tk.TileError, match="'step.dtype' must be int32, not int8"):
        restored[1](arrays, (out, 0), Step(0.5, np.int8))


def test_a_pipelined_matmul():
    a = vector(256 * 128).reshape(256, 128) % 5
    a, b = a.astype(np.float16), a.T.astype(np.float16, order="C")
    out = np.zeros((256, 256), np.float32)
    deserialize(tk.kernel(matmul).compile(a, b, out).serialize())[2, 2](a, b, out)
    assert np.array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


def test_the_kept_file_of_format_1():
    compiled, out = deserialize(FORMAT_1.read_bytes()), vector(50)
    assert (str(compiled.target), compiled.threads, compiled.written) == ("cuda:sm_80", 32, {"out"})
    assert compiled.parameters == ("x", "out", "factor", "TILE") and ".entry scale" in compiled.ptx
    if runs_on_gpu():
        compiled[4](vector(50), out, 3.0)
        assert out.tolist() == (3 * vector(50)).tolist()
    else:
        with pytest.raises(tk.TileError, match="target cuda:sm_80, not for cpu"):
            compiled[4](vector(50), out, 3.0)


def test_code_for_the_cpu_loads_only_in_the_same_version(monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    data = tk.kernel(scale).compile(vector(), vector(), 2.0).serialize()
    monkeypatch.setattr(cache, "compiler_digest", lambda: "another version")
    with pytest.raises(tk.TileError, match="another version of tilekit"):
        deserialize(data)


def test_a_newer_format(data):
    with pytest.raises(tk.TileError, match="format 2, which is newer"):
        deserialize(data[:8] + b"\2" + data[9:])


def test_damage_anywhere_is_found(data):
    generator = random.Random(0)
    for position in [0, 7, 12, 43, 44, *generator.sample(range(44, len(data)), 50)]:
        flipped = data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]
        for damaged in (flipped, data[:position], data + flipped[position:]):
            with pytest.raises(tk.TileError, match="damaged"):
                deserialize(damaged)
    with pytest.raises(tk.TileError, match="is bytes, not str"):
        deserialize("scale.tilekit")


def places_in(tree):
    for key in range(len(tree)) if isinstance(tree, list) else list(tree):
        yield tree, key
        if isinstance(tree[key], list | dict):
            yield from places_in(tree[key])


@pytest.mark.parametrize("section", [0, 2])
def test_malformed_metadata_under_a_good_checksum(section):
    sections = container.unpack(FORMAT_1.read_bytes())
    metadata, refusals = json.loads(sections[section]), 0
    for parent, key in places_in(metadata):
        original = parent[key]
        for parent[key] in (None, -1, 1e999, "()", "int8", [[]], {}):
            sections[section] = json.dumps(metadata).encode()
            try:
                assert deserialize(container.pack(sections)).rules
            except tk.TileError:
                refusals += 1
        parent[key] = original
    assert refusals > 30


def test_defaults_of_every_plain_kind_survive():
    half = np.float16(0.5)

    @tk.kernel
    def fill(
        x, dtype=tk.int8, shape: tk.Constant = (4,), terms=(half, 3), *, mode=tk.RoundingMode.RN
    ):
        tk.store(x, (0,), tk.full(shape, terms[1], dtype).astype(x.dtype) + terms[0])

    loaded = deserialize(fill.compile(x := vector(4)).serialize())
    deserialize(loaded.serialize())[1](x)
    assert x.tolist() == [3.5] * 4
    with pytest.raises(tk.TileError, match="'dtype' must be int8, not int16"):
        loaded[1](x, tk.int16)


def times(factor):
    return lambda tile: tile * factor


@dataclasses.dataclass(frozen=True)
class Gain:
    factor: int

    def apply(self, tile):
        return tile * self.factor


class PlainGain:
    def __init__(self, factor):
        self.factor = factor

    def apply(self, tile):
        return tile * self.factor


@pytest.mark.parametrize(
    "make",
    [
        times,
        lambda n: eval(f"lambda tile: tile * {n}"),
        lambda n: lambda tile, factor=n: tile * factor,
        lambda n: (lambda inner: lambda tile: inner(tile))(times(n)),
        lambda n: tk.function(times(n)),
        lambda n: Gain(n).apply,
        lambda n: PlainGain(n).apply,
        lambda n: eval("lambda tile: tile * FACTOR", {"FACTOR": n}),
    ],
    ids=["closure", "code", "default", "nested", "decorated", "method", "object", "global"],
)
def test_a_function_is_known_by_more_than_its_name(make):
    other = make(3)

    @tk.kernel
    def apply(x, function=other):
        tk.store(x, 0, function(tk.load(x, 0, 4)))

    restored = deserialize(
        deserialize(apply.compile(x := vector(4), make(2)).serialize()).serialize()
    )
    for args in (x, other), (x,):
        with pytest.raises(tk.TileError, match="'function' must be the .* that was compiled in"):
            restored[1](*args)
    restored[1](x, make(2))
    deserialize(apply.compile(x).serialize())[1](x)
    assert x.tolist() == [0, 6, 12, 18]


def test_namesakes_among_members_and_library_functions(monkeypatch):
    @tk.kernel
    def combine(x, function, level):
        tk.store(x, 0, function(tk.load(x, 0, 4), level.value))

    low, high = (enum.Enum("Level", {"USUAL": n}).USUAL for n in (1, 2))
    restored = deserialize(combine.compile(x := vector(4), tk.add, low).serialize())
    for args, name in [((operator.add, low), "function"), ((tk.add, high), "level")]:
        with pytest.raises(tk.TileError, match=f"'{name}' must be the"):
            restored[1](x, *args)
    monkeypatch.setattr(fingerprints, "_PYTHON", "3.99")
    with pytest.raises(tk.TileError, match="'function' must be the"):
        restored[1](x, operator.add, low)
    restored[1](x, tk.add, low)
    assert x.tolist() == [1, 2, 3, 4]


def test_another_python_knows_a_function_by_its_source(monkeypatch):
    without_source = eval("lambda tile: tile")
    known, unknown = map(fingerprints.fingerprint_of, [times(2), without_source])
    monkeypatch.setattr(fingerprints, "_PYTHON", "3.99")
    assert known.fits(times(2)) and not known.fits(times(3)) and not unknown.fits(without_source)


def test_a_dataclass_is_known_by_its_methods():
    def make(n):
        methods = {"apply": lambda self, tile: tile * n}
        return dataclasses.make_dataclass("Step", [], namespace=methods, frozen=True)()

    @tk.kernel
    def apply(x, step):
        tk.store(x, 0, step.apply(tk.load(x, 0, 4)))

    restored = deserialize(apply.compile(x := vector(4), make(2)).serialize())
    with pytest.raises(tk.TileError, match="'step' must be of the class Step that was compiled in"):
        restored[1](x, make(3))
    restored[1](x, make(2))
    assert x.tolist() == [0, 2, 4, 6]


def test_a_fingerprint_is_the_same_in_another_process():
    source = "(lambda names: lambda x: x in {'a', 'b', 'c'} or names)({'d', 'e', 'f'})"
    script = f"from {fingerprints.__name__} import *; print(fingerprint_of({source}))"
    assert output_of(start_python("-c", script)) == str(fingerprints.fingerprint_of(eval(source)))


def test_a_thread_kernel_still_takes_named_tuples():
    @tk.simt.jit
    def place(x, entry):
        x[entry.position] = entry.value

    entry = collections.namedtuple("Entry", "position value")(1, 9.0)
    deserialize(place.compile(x := vector(3), entry).serialize())[1, 1](x, entry)
    assert x.tolist() == [0, 9, 2]
