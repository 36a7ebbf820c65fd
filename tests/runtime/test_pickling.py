import contextlib
import copy
import pickle
import re
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector
from tilekit.runtime import pickling

KINDS = {
    "tile": lambda: tk.kernel(scale),
    "thread": lambda: tk.simt.jit(lambda x: None),
    "compiled": lambda: tk.kernel(scale).compile(vector(), vector(), 2.0),
    "autotuned": lambda: tk.autotune([{"TILE": 16}])(tk.kernel(scale)),
}


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_survive(kind):
    forward, backward = KINDS[kind](), KINDS[kind]()
    forward.grid_for = lambda size: tk.cdiv(size, 16)
    forward.partner, backward.partner = backward, forward
    restored = copied(forward)
    assert restored.grid_for(33) == 3
    assert restored.partner.partner is restored and restored.partner is not backward


@pytest.mark.parametrize("kind", KINDS)
def test_a_shallow_copy_is_another_kernel(kind):
    original = KINDS[kind]()
    original.label = "first"
    duplicate = copy.copy(original)
    assert type(duplicate) is type(original) and duplicate is not original
    assert duplicate.label == "first"


def test_public_names_are_spelled_by_their_public_path():
    packages = tk, tk.simt, tk.tune, tk.compilation
    public = [getattr(package, name) for package in packages for name in package.__all__]
    kernel = tk.kernel(lambda: None)
    kernel.compile(arch="sm_80")
    kernel.held = [each for each in public if not isinstance(each, ModuleType | int | str)]
    kernel.held += [tk.simt.shared.array, tk.PaddingMode.ZERO]
    spelled = set(re.findall(rb"tilekit(?:\.[a-z_]+)*(?=[:\x94])", pickle.dumps(kernel)))
    assert spelled == {package.__name__.encode() for package in packages}
    assert list(map(id, copied(kernel).held)) == list(map(id, kernel.held))


def test_a_kernel_may_read_its_own_attributes():
    @tk.kernel
    def fill(x):
        tk.store(x, 0, tk.full((4,), fill.level, x.dtype))

    fill.level = 5
    restored = copied(fill)
    for level in (5, 6):
        restored[1](x := vector(4))
        assert x.tolist() == [level] * 4
        restored.level += 1
    assert fill.level == 5


def test_postponed_annotations_keep_their_meaning():
    scope = {"tk": tk, "Size": tk.Constant[int]}
    exec("def clear(x, size: 'Size'): tk.store(x, 0, tk.zeros((size,), x.dtype))", scope)
    restored = copied(tk.kernel(scope["clear"]))
    for kernel in restored, restored.replace_hints(occupancy=2):
        kernel[1](x := vector(4), 2)
        assert x.tolist() == [0, 0, 2, 3]


def test_an_autotuned_kernel_still_shares_its_variables():
    total = tk.global_memory(1, tk.int32)

    @tk.autotune([{"step": 3}])
    @tk.kernel
    def advance(step):
        tk.atomic_add(total, 0, step)

    restored, its_total = copied((advance, total))
    restored[1]()
    assert np.array_equal([its_total.get(), total.get()], [[3], [0]])


def test_decorated_helpers_go_with_their_kernel():
    @tk.function
    def double(tile):
        return 2 * tile

    @contextlib.contextmanager
    def loaded(x):
        yield tk.load(x, 0, 4)

    @tk.kernel
    def update(x):
        with loaded(x) as tile:
            tk.store(x, 0, double(tile))

    copied(update)[1](x := vector(4))
    assert x.tolist() == [0, 2, 4, 6]


def test_a_thread_kernel_keeps_its_signature_and_its_device_functions():
    @tk.simt.jit("int32(float32)", device=True)
    def truncate(number):
        return number

    @tk.simt.jit("void(float32[:], int32)")
    def place(x, number):
        x[0] = truncate(x[0]) + number

    copied(place).replace_hints(opt_level=2)[1, 1](x := np.array([1.5], np.float32), 2.75)
    assert x[0] == 3


def test_bytecode_of_another_python_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "sys", SimpleNamespace(version_info=(3, 99, 0)))
        function, compiled = (pickle.dumps(KINDS[kind]()) for kind in ("thread", "compiled"))
    with pytest.raises(ValueError, match=r"pickled as bytecode of Python 3\.99"):
        pickle.loads(function)
    assert pickle.loads(compiled).parameters == KINDS["compiled"]().parameters
