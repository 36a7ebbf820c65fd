"""Kernels with unusual names, and kernels whose source text is not at hand."""

import py_compile
import subprocess
import sys

import numpy as np
import pytest

import tilekit as tk
from support.output import child_environment

PROGRAM = """\
import numpy as np, tilekit as tk
@tk.kernel
def fill(x, N: "tk.Constant[int]"):
    for i in tk.static_iter(range(2)):
        tk.store(x, i, tk.full(N, tk.static_eval(sum(range(N)) + i), x.dtype))

x = np.zeros(4, int); fill[1](x, 2); print(x)
try: fill[1](x, 0)
except tk.TileTypeError as error: print(error.location.line)

"""


def output_of(*arguments, typed=""):
    command, environment = [sys.executable, *arguments], child_environment()
    result = subprocess.run(command, input=typed, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[:2]


def test_a_kernel_typed_at_the_prompt():
    assert output_of("-i", typed=PROGRAM) == ["[1 1 2 2]", "4"]


def test_a_kernel_in_a_pyc_whose_source_is_gone(tmp_path):
    source = tmp_path / "program.py"
    source.write_text(PROGRAM)
    compiled = py_compile.compile(source, tmp_path / "program.pyc", optimize=2)
    source.unlink()
    assert output_of(compiled) == ["[1 1 2 2]", "5"]


@pytest.mark.parametrize("name", ["ядро", "entry", "WARP_SZ", "vprintf", "exp", 'a "b".%0\n', ""])
def test_any_name_will_do(name):
    def function(x, 增量):
        tile = tk.load(x, (0,), (4,))
        tk.assert_(tile == 0)
        tk.store(x, (0,), tk.exp(tile) + 增量)

    function.__name__ = name
    x = np.zeros(4, np.float32)
    tk.kernel(function, lineinfo=True)[1](x, 增量=2)
    assert x.tolist() == [3] * 4


def test_carets_line_up_under_wide_characters():
    @tk.kernel
    def misspell(数组):
        print(数组, 数组.形状)

    with pytest.raises(tk.TileTypeError) as caught:
        misspell[1](np.zeros(4))
    assert str(caught.value).splitlines()[3] == " " * 16 + "^" * 9
