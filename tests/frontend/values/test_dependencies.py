"""A launch notices when something that the kernel read has changed."""

import collections
import dataclasses
import types

import numpy as np
import pytest

import tilekit as tk

PRELUDE = """\
LEVEL = 1
sizes = [1, [1]]
table = {"k": 1}
frozen = Frozen([1])
settings = SimpleNamespace(level=1)
module = ModuleType("module")
module.level = 1
def helper(level=1): return level
def reads_global(): return LEVEL
def reads_attribute(owner): return owner.level
def other(level=1): return 2
def enclosing():
    level = 1
    return lambda: level
closure = enclosing()
class Config:
    level = 1
    def get(self): return self.level
    @property
    def computed(self): return LEVEL
    @property
    def fresh(self): return SimpleNamespace(level=1)
    def __call__(self): return self.level
config = Config()
helper.level = 1
nameless = type("Nameless", (), {"__module__": "builtins", "level": 1})()  # As `exec` makes it.
Frozen.__neg__ = lambda self: 1
Frozen.first = property(Frozen.__neg__)
mapping = UserDict(k=1)
ordered = OrderedDict(k=[1])
grid = ones((2, 2), "i4")
"""


def launcher(expression):
    scope = {"tk": tk, "ones": np.ones, **vars(collections), **vars(types)}
    scope["Frozen"] = dataclasses.make_dataclass("Frozen", ["items"], frozen=True)
    exec(f"{PRELUDE}@tk.kernel\ndef kernel(out): tk.store(out, (0,), {expression})", scope)

    def launch():
        out = np.zeros(1, np.int32)
        scope["kernel"][1](out)
        return out[0]

    return scope, launch


@pytest.mark.parametrize(
    "expression, change",
    [
        ("LEVEL", "LEVEL = 2"),
        ("sizes[1][0]", "sizes[1][0] = 2"),
        ("table['k']", "table['k'] = 2"),
        ("frozen.items[0]", "frozen.items[0] = 2"),
        ("settings.level", "settings.level = 2"),
        ("module.level", "module.level = 2"),
        ("helper()", "helper = other"),
        ("helper()", "helper.__code__ = other.__code__"),
        ("helper()", "helper.__defaults__ = (2,)"),
        ("closure()", "closure.__closure__[0].cell_contents = 2"),
        ("abs(-1)", "abs = other"),
        ("config.get()", "Config.level = 2"),
        ("config()", "config.level = 2"),
        ("helper.level", "helper.level = 2"),
        ("nameless.level", "nameless.level = 2"),
        ("-frozen", "Frozen.__neg__ = other"),
        ("frozen.first", "Frozen.first = property(other)"),
        ("mapping['k']", "mapping['k'] = 2"),
        ("len(mapping)", "mapping['j'] = 0"),
        ("1 if mapping else 2", "mapping.clear()"),
        ("ordered['k'][0]", "ordered['k'][0] = 2"),
        ("grid[0, 1]", "grid[0, 1] = 2"),
        ("grid[1][0]", "grid[1, 0] = 2"),
        ("config.computed", "LEVEL = 2"),
        ("tk.static_eval(settings.level)", "settings.level = 2"),
        ("tk.static_eval(reads_global())", "LEVEL = 2"),
        ("tk.static_eval(reads_attribute(settings))", "settings.level = 2"),
        ("tk.static_eval(config.get())", "config.level = 2"),
        ("tk.static_eval(sum(LEVEL for _ in 'a'))", "LEVEL = 2"),
        ("tk.static_eval(sum(module.level for _ in 'a'))", "module.level = 2"),
    ],
)
def test_a_change_is_noticed(expression, change):
    scope, launch = launcher(expression)
    assert launch() == 1
    exec(change, scope)
    assert launch() == 2


def test_an_equal_value_is_no_change():
    scope, launch = launcher("LEVEL // 1000 + config.fresh.level + tk.static_eval(len(sizes))")
    kernel, scope["LEVEL"] = scope["kernel"], int("4000")
    assert launch() == 7
    compiled = kernel.compile(np.zeros(1, np.int32))
    scope["LEVEL"] = int("4000")
    assert kernel.compile(np.zeros(1, np.int32)) is compiled


def test_an_item_that_is_gone_is_reported_at_its_line():
    scope, launch = launcher("mapping['k']")
    assert launch() == 1
    scope["mapping"].clear()
    with pytest.raises(tk.TileTypeError, match="in kernel"):
        launch()
