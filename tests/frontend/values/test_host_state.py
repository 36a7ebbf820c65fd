"""Whatever changes on the host, a launch gives what a fresh compilation gives."""

import random

import numpy as np
import pytest

import tilekit as tk
from tilekit import simt

STATE = """\
import collections, dataclasses, enum, functools, math, types
import numpy as np
import tilekit as tk

N = 1
numbers, table, array, raw = [1], {"k": 1}, np.ones(2, "i4"), bytearray(1)
look_up, keys = table.get, table.keys()
layers = [types.SimpleNamespace(n=1)]
first = functools.partial(lambda items, more: items[0] + more, numbers, more=1)
Mode = enum.Enum("Mode", "FAST")
Mode.FAST.n = 1
module = types.ModuleType("module")
module.n = 1
class Base:
    inherited = 1
class Settings(Base):
    __slots__ = ("n",)
    listed = property(lambda self: [self.n])
    def __init__(self): self.n = N
    def __call__(self): return self.n
    def __float__(self): return float(self.n)
    def __getattr__(self, name):
        if name != "missing": raise AttributeError(name)
        return N
settings = Settings()
class Shifted(list):
    def __iter__(self): return iter([N])
shifted = Shifted([0])
@dataclasses.dataclass(frozen=True)
class Record:
    n: int = 1
    def __int__(self): return N
record = Record()
class Pair(collections.namedtuple("Pair", "n")):
    def __new__(cls): return super().__new__(cls, N)
class Tagged(int): pass
def tag(n):
    tagged = Tagged(1)
    tagged.n = n
    return tagged
tagged = tag(1)
class Derived(Base): pass
@dataclasses.dataclass(frozen=True)
class Diverted:
    n: int = 1
    def __getattribute__(self, name):
        return N if name == "n" else object.__getattribute__(self, name)
def default(items=[1]): return items[0]
def pure(k): return math.gcd(N * k, 720) + module.n
def by_name(): return globals()["N"]
def ranked(k): return k * N % 5
"""

# Each expression, and the changes that bear on it.
READS = {
    "N + numbers[0]": ["N = {}", "numbers[0] = {}", "numbers = [{}]"],
    "look_up('k') + len(keys)": ["table['k'] = {}", "table[{}] = 0"],
    "first()": ["first.keywords['more'] = {}", "first.args[0][0] = {}"],
    "Mode.FAST.n": ["Mode.FAST.n = {}"],
    "settings.listed[0]": ["settings.n = {}"],
    "settings.missing + settings()": ["N = {}", "settings.n = {}"],
    "len(raw)": ["raw[:] = bytes({})"],
    "sum(shifted)": ["N = {}"],
    "record.n + Record().n": [
        "object.__setattr__(record, 'n', {})",
        "Record.__init__.__defaults__ = ({},)",
    ],
    "tagged.n + Diverted().n": ["tagged = tag({})", "N = {}"],
    "int(issubclass(Derived, Base))": [
        "Derived.__bases__ = (Base if {} % 2 else type('Other', (), dict()),)"
    ],
    "Pair().n": ["N = {}"],
    "default()": ["default.__defaults__[0][0] = {}"],
    "max((1, 2, 3), key=ranked)": ["N = {}"],
    "sum(layer.n for layer in layers)": ["layers[0].n = {}"],
    "tk.static_eval(int(array[0]) + default())": ["array[0] = {}"],
    "tk.static_eval(float(settings) + int(record))": ["settings.n = {}", "N = {}"],
    "tk.static_eval(Settings().n + Settings.inherited)": ["N = {}", "Base.inherited = {}"],
    "tk.static_eval(pure(2))": ["N = {}", "module.n = {}"],
    "tk.static_eval(by_name())": ["N = {}"],
    "tk.static_eval(sum(layer.n for layer in layers))": ["layers[0].n = {}"],
    "tk.static_eval(int(f'{settings.n}'))": ["settings.n = {}"],
}
LANGUAGES = {
    "tile": ("tk.store(out, (0,), {})", tk.kernel, 1),
    "thread": ("out[0] = {}", simt.jit, (1, 1)),
}


def kernel_for(expression, language):
    statement, declare, grid = LANGUAGES[language]
    scope = {"__name__": __name__}
    exec(f"{STATE}def function(out): {statement.format(expression)}", scope)
    return scope, declare(scope["function"]), grid


@pytest.mark.parametrize("language", LANGUAGES)
def test_random_changes_give_the_code_of_a_fresh_compilation(language, monkeypatch):
    # The code is known by its IR, so the back ends need not run.
    monkeypatch.setattr("tilekit.programs.build.Build.program", lambda *args: None)
    choose, out = random.Random(language), np.zeros(1)
    any_change = [change for changes in READS.values() for change in changes]
    for expression, changes in READS.items():
        scope, kernel, _ = kernel_for(expression, language)
        seen = {kernel.compile(out).tile_ir}
        for number in choose.sample(range(2, 10), 8):
            exec(choose.choice(changes if number % 4 else any_change).format(number), scope)
            fresh = kernel.replace_hints().compile(out).tile_ir
            assert kernel.compile(out).tile_ir == fresh, expression
            seen.add(fresh)
        assert len(seen) > 1, expression


@pytest.mark.parametrize("language", LANGUAGES)
def test_repeated_launches_follow_the_host(language):
    scope, kernel, grid = kernel_for("tk.static_eval(settings() + Settings().n)", language)
    out = tk.to_device(np.zeros(1))
    for number in (1, 1, 1, 2, 2, 1):
        scope["N"] = scope["settings"].n = number
        kernel[grid](out)
        assert out.copy_to_host()[0] == 2 * number


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    "expression",
    [
        "N + numbers[0] + record.n + settings.n + first() + (Mode.FAST == Mode.FAST)",
        "tk.static_eval(pure(out.ndim) + max(d for d in range(1, 9) if math.gcd(N, d) == 1))",
        "tk.static_eval(settings() + int(array[0]) + layers[0].n + len(f'{out.dtype}'))",
        "isinstance(settings, Base) + isinstance(out, tk.Tile) + len(layers)",
    ],
)
def test_common_reads_need_no_second_trace(expression, language, monkeypatch):
    monkeypatch.setattr("tilekit.programs.build.Build.program", lambda *args: None)
    _, kernel, _ = kernel_for(expression, language)
    compiled = kernel.compile(np.zeros(1))
    monkeypatch.setattr(type(kernel), "trace", None)
    assert kernel.compile(np.zeros(1)) is compiled
