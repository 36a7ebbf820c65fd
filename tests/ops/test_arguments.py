import ast
import re
from pathlib import Path

import numpy as np
import pytest

import tilekit as tk
from support.launching import output_of, start_python
from tilekit import ops


def ones(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_results_are_arrays_of_the_same_library(library):
    xp = pytest.importorskip(library)
    x = xp.arange(24, dtype=np.float32).reshape(4, 6)[::-1, ::2]
    out = ops.rms_norm(x, xp.ones(3, np.float32), eps=0.0)
    assert type(out) is type(x)
    assert xp.allclose(out, x / xp.sqrt((x * x).mean(1, keepdims=True)))
    loss = ops.cross_entropy(x * 0, xp.array([0, 1, -100, 2]))
    assert float(loss) == pytest.approx(np.log(3))


def test_empty_arrays():
    assert ops.matmul(ones(0, 8), ones(8, 3)).shape == (0, 3)
    assert ops.matmul(ones(2, 0), ones(0, 3)).tolist() == [[0] * 3] * 2
    assert ops.swiglu(ones(0, 8)).shape == (0, 4)


HEADS = [ones(1, 2, 8, 16)] * 3


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ops.matmul(ones(2, 3), ones(4, 5)), "`b` must have shape (3, N), not (4, 5)"),
        (lambda: ops.matmul([[1.0]], ones(1, 1)), "`a` must be a NumPy, CuPy or torch array"),
        (lambda: ops.rms_norm(ones(2, dtype=float), ones(2)), "or float32, not float64"),
        (lambda: ops.layer_norm(ones(70000), ones(70000)), "1 to 65536 elements"),
        (lambda: ops.swiglu(ones(2, 3)), "cannot be cut in halves"),
        (lambda: ops.rotary(HEADS[0], ones(7, 8), ones(7, 8)), "must have shape (8, 8)"),
        (lambda: ops.attention(ones(1, 3, 8, 16), *HEADS[1:]), "3 heads cannot share 2"),
        (lambda: ops.attention(*HEADS, dropout=1), "less than 1"),
        (lambda: ops.attention(*HEADS, window=0), "at least 1"),
        (lambda: ops.attention(*HEADS, window=2.5), "`window` must be an integer"),
        (lambda: ops.attention(*HEADS, scale=np.inf), "positive and finite"),
        (lambda: ops.cross_entropy(ones(2, 3), ones(3, dtype=int)), "must have shape (2)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tk.TileError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("starts", [[0, 3, 7], [-1, 3, 6], [0, 5, 2], [0, 3, 2**32 + 6]])
def test_bad_starts(starts, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")  # On a GPU, the failure would end the context.
    with pytest.raises(tk.TileAssertionError, match="`starts` decreases"):
        ops.grouped_matmul(ones(6, 4), ones(2, 4, 3), np.array(starts))
    with pytest.raises(tk.TileAssertionError, match="`starts` decreases"):
        ops.attention(*[ones(6, 1, 4)] * 3, starts=np.array(starts))


@pytest.mark.parametrize(
    "page, length, message",
    [(3, 5, "a page"), (-1, 5, "a page"), (1, 9, "a length"), (1, -1, "a length")],
)
def test_bad_pages_and_lengths(page, length, message, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    cache = ones(3, 4, 1, 8)
    with pytest.raises(tk.TileAssertionError, match=message):
        ops.paged_attention(ones(1, 1, 8), cache, cache, np.array([[0, page]]), np.array([length]))


def test_any_spelling_of_a_dtype():
    operands = *ops.quantize_float8(ones(2, 4)), *ops.quantize_float8(ones(4, 2), weights=True)
    for dtype in (np.float16, np.dtype("float16"), "half", tk.float16):
        out = ops.block_scaled_matmul(*operands, dtype=dtype)
        assert out.dtype == np.float16 and (out == 4).all()


def test_numpy_needs_no_import_to_get_float8():
    code = (
        "import numpy, tilekit.ops\n"
        "print(tilekit.ops.quantize_float8(numpy.ones((0, 0), 'f4'))[0].dtype)"
    )
    assert output_of(start_python("-c", code)) == "float8_e4m3fn"


def test_only_public_names_are_used():
    used = set()
    for path in Path(ops.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "tk":
                used.add(node.attr)
    assert "mma" in used and used <= set(tk.__all__)
