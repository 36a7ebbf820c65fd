"""Files that the first release wrote under Python 3.11. Never write them again."""

import importlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from support.launching import vector
from tilekit.programs import container
from tilekit.programs.program import Program
from tilekit.runtime.pickled_names import current_name

needs_their_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the file has the bytecode of Python 3.11"
)


def stored(name):
    return (Path(__file__).with_name("format_1") / name).read_bytes()


def times(factor):
    return lambda tile: tile * factor


@needs_their_bytecode
def test_a_pickled_kernel_with_variables():
    accumulate, total = pickle.loads(stored("accumulate.pickle"))
    for _ in range(2):
        accumulate[1](vector(3))
    assert total.get().tolist() == [0, 4, 12, 0] and accumulate.label == "weighted"


@needs_their_bytecode
def test_pickled_kernels_that_imported_names():
    powers, swap = pickle.loads(stored("imported_names.pickle"))
    powers[1](vector(3), out := vector(4), 4)
    assert out.tolist() == [1, 2, 4, 1]
    assert powers.example[0].extents[0].minimum == 1
    swap[1, 2](x := vector(2), total := vector(1))
    assert (x.tolist(), total[0]) == ([1, 0], 20)


@needs_their_bytecode
def test_a_pickle_opens_before_tilekit_is_imported():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[0])"
    data = stored("imported_names.pickle")
    output = subprocess.check_output([sys.executable, "-c", script], input=data)
    assert output.strip() == b"<tile kernel powers>"


def test_every_name_that_a_pickle_can_spell_resolves():
    for line in stored("names.txt").decode().splitlines():
        old_module, names = line.split(": ")
        for old_name in names.split():
            module, name = current_name(old_module, old_name)
            assert hasattr(importlib.import_module(module), name), (old_module, old_name)


def test_a_pickled_compiled_kernel():
    weigh = pickle.loads(stored("weigh.pickle"))
    assert (str(weigh.target), weigh.label, weigh.written) == ("cuda:sm_80", "compiled", {"x"})
    assert weigh.symbols["weights"].get().tolist() == [1, 2, 3, 4] and ".entry weigh" in weigh.ptx
    if runs_on_gpu():
        weigh[1](x := vector(4), times(2))
        assert x.tolist() == [0, 4, 12, 24]


@needs_their_bytecode
def test_a_stored_fingerprint_still_knows_its_function():
    _, function = pickle.loads(stored("weigh.pickle")).signature
    assert function.value.fits(times(2)) and not function.value.fits(times(3))


def test_a_serialized_thread_kernel():
    shift, x = tk.CompiledKernel.deserialize(stored("shift.tilekit")), vector(3, np.int32)
    assert (shift.threads, shift.bind(x)[1]) == (0, 5) and ".entry shift" in shift.ptx
    if runs_on_gpu():
        shift[1, 32](x)
        shift.forall(3)(x, 10)
        assert x.tolist() == [15, 16, 17]


def test_stored_ptx_that_writes_tensor_maps_asks_for_8_5():
    sections = container.unpack(stored("scale.tilekit"))
    sections[3] = b"\n.version 8.4\n.target sm_90a\ntensormap.replace.tile.global_stride"
    assert ".version 8.5" in tk.CompiledKernel.deserialize(container.pack(sections)).ptx


def test_a_stored_tensor_map_has_flat_fields():
    metadata, *code = container.unpack(stored("scale.tilekit"))[2:5]
    fields = {"base": "x", "dtype": "float16", "extents": [64, "x.shape0"], "strides": [128]}
    fields |= {"box": [32, 8], "swizzle_bytes": 64}
    metadata = json.dumps(json.loads(metadata) | {"tensor_maps": [fields]}).encode()
    program = Program.from_sections([metadata, *code])
    bound = program.tensor_maps[0].bind({"x": 4096, "x.shape0": 10})
    assert bound == (4096, tk.float16, (64, 10), (128,), (32, 8), 64)
    assert json.loads(program.to_sections()[0])["tensor_maps"] == [fields]
