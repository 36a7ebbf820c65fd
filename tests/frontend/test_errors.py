"""Unsupported Python, limits, and where errors point."""

import sys

import pytest

import tilekit as tk
from support.tracing import agrees, front_end_ir, refused
from tilekit.frontend import limits
from tilekit.frontend.bytecode import decoding


def define(body):
    scope = {"tk": tk}
    exec("def function(n):\n" + "".join(f"    {line}\n" for line in body.splitlines()), scope)
    return scope["function"]


def inner(t):
    return 1 + t.missing


def outer(n):
    return inner(n + 1)


def test_an_error_shows_the_inlined_calls_with_carets():
    with pytest.raises(tk.TileTypeError) as caught:
        front_end_ir(tk.kernel(outer), 3)
    assert str(caught.value).splitlines() == [
        "<tile[int32, ()]> has no attribute `missing`",
        f'  File "{__file__}", line {outer.__code__.co_firstlineno + 1}, in outer',
        "    return inner(n + 1)",
        "           ^^^^^^^^^^^^",
        f'  File "{__file__}", line {inner.__code__.co_firstlineno + 1}, in inner',
        "    return 1 + t.missing",
        "               ^^^^^^^^^",
        "hint: did you mean `min`?",
    ]
    assert len(caught.traceback) < 6


def test_an_exception_from_host_code_gets_the_kernels_line():
    class Settings:
        @property
        def size(self):
            raise OSError("no such file")

    settings = Settings()
    with pytest.raises(OSError, match="no such file") as caught:
        front_end_ir(tk.kernel(lambda n: n + settings.size), 3)
    assert "n + settings.size" in caught.value.__notes__[0]


def test_a_misspelt_attribute_gets_a_suggestion():
    refused(tk.TileTypeError, "did you mean `arange`")(lambda n: tk.arrange(4))


@pytest.mark.parametrize(
    "body, words, line",
    [
        ("import os", "`import`", 2),
        ("class A: pass", "`class`", 2),
        ("global g\ng = n", "a global variable", 3),
        ("n.x = 1", "an attribute", 2),
        ("try:\n  n += 1\nexcept ValueError:\n  pass", "`except`", 4),
        ("try:\n  n += 1\nexcept:\n  pass", "`except`", 4),
        ("raise ValueError('no')", "cannot raise", 2),
        ("raise", "`raise` alone", 2),
        ("match (n,):\n  case [a]: pass", "`match`", 3),
        ("def f():\n  nonlocal n\n  n = 1\nf()", "outer `n`", 4),
        ("async def f(): pass\nf()", "`async`", 3),
        ("def f():\n  yield from (1,)\ntuple(f())", "`yield from`", 3),
    ],
)
def test_unsupported_syntax_is_named(body, words, line):
    assert refused(tk.TileSyntaxError, words)(define(body)).location.line == line


def test_unsupported_syntax_may_sit_in_a_branch_that_folds_away():
    agrees(define("if tk is None:\n  import os\nreturn n"), 4)


def test_functions_with_no_source_may_share_a_name_file_and_lines():
    agrees(define("return n + 5"), 4)
    agrees(define("return n * 5"), 4)


def test_a_kernel_cannot_return_or_yield():
    with pytest.raises(tk.TileTypeError, match="cannot return a value"):
        front_end_ir(tk.kernel(lambda n: n), 1)
    with pytest.raises(tk.TileSyntaxError, match="`yield`"):
        front_end_ir(tk.kernel(define("yield n")), 1)


def count_down(n, depth):
    return n if depth == 0 else count_down(n, depth - 1) + 1


def test_recursion_reaches_its_limit_and_leaves_pythons_alone():
    before = sys.getrecursionlimit()
    deepest = limits.MAX_CALL_DEPTH - 1
    front_end_ir(tk.kernel(lambda n: print(count_down(n, deepest))), 1)
    refused(tk.TileRecursionError, "calls nest more than")(lambda n: count_down(n, -1))
    refused(tk.TileRecursionError, "branches and loops nest")(lambda n: count_down(0, n))
    assert sys.getrecursionlimit() == before


def test_runaway_expansion_is_refused():
    def doubling(depth):
        return depth and doubling(depth - 1) + doubling(depth - 1)

    refused(tk.TileRecursionError, "inlined and unrolled")(lambda n: doubling(60))
    refused(tk.TileValueError, "cannot unroll 2000")(lambda n: [k for k in range(2000)])
    refused(tk.TileValueError, "too long to expand")(lambda n: tuple(range(10**30)))
    refused(tk.TileValueError, "items")(lambda n: (n,) * 10**12)
    refused(tk.TileValueError, "bits")(lambda n: 3**10**12)


def test_long_functions_do_not_nest():
    checks = "".join(f"assert n != {-k}\nif n == {k}:\n  n += 2\n" for k in range(1, 300))
    kernel = front_end_ir(tk.kernel(define(checks)), 3)
    assert sum(op.name == "if" for op in kernel.body.ops) == 2 * 299


def test_an_endless_loop_compiles():
    kernel = front_end_ir(tk.kernel(define("while True: pass")), 3)
    assert [op.name for op in kernel.body.ops] == ["loop", "unreachable"]


def test_a_newer_python_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "VERSION", (3, 99))
    with pytest.raises(tk.TileUnsupportedFeatureError, match="Python 3.99"):
        front_end_ir(tk.kernel(define("return")), 3)
