import numpy as np
import pytest

import tilekit as tk
from tilekit import simt

SHIFT, TARGET = 1, None


def fill(out, value, start=0):
    def body(i):
        out[i] = i * value

    tk.parallel_for(start, len(out), body)


def test_each_index_runs_once():
    out = np.zeros(10_000, np.float32)
    fill(out, 3.14159)
    np.testing.assert_allclose(out, np.arange(10_000) * 3.14159, rtol=1e-6)


@pytest.mark.parametrize("start, expected", [(2, [0, 0, 2, 3]), (4, [0] * 4), (9, [0] * 4)])
def test_the_range_may_start_anywhere(start, expected):
    out = np.zeros(4)
    fill(out, 1.0, start)
    assert out.tolist() == expected


def test_new_values_and_closures_do_not_compile_again(monkeypatch, capfd):
    fill(np.zeros(16), 1.0)
    monkeypatch.setenv("TILEKIT_DUMP", "signature,tile")
    for out, value in [(np.zeros(1), 2.0), (np.zeros(34)[1:], -0.5)]:
        fill(out, value)
        assert out[-1] == (len(out) - 1) * value
    assert "parallel_for" not in capfd.readouterr().err
    fill(np.zeros(3, np.int16), 1)
    assert "parallel_for" in capfd.readouterr().err


@pytest.mark.parametrize("shift", [1, 2])
def test_globals_defaults_and_helpers_are_captured(shift, monkeypatch):
    monkeypatch.setitem(globals(), "SHIFT", shift)
    monkeypatch.setitem(globals(), "TARGET", np.zeros(3))
    pair = np.arange(3.0) * shift, 10

    def helper(i):
        return pair[0][i] * pair[1]

    def body(i, extra=100 * shift):
        TARGET[i] = helper(i) + SHIFT + extra

    tk.parallel_for(-3, 0, body)
    assert TARGET.tolist() == [shift * n for n in (101, 111, 121)]


def test_bad_arguments():
    with pytest.raises(TypeError, match="must be integers"):
        tk.parallel_for(0, 2.5, print)
    with pytest.raises(TypeError, match="must be a function"):
        tk.parallel_for(0, 2, None)


@pytest.mark.parametrize(
    "decorator", [tk.function, simt.jit(device=True), simt.jit("void(int64)", device=True)]
)
def test_a_device_function_captures_arrays_as_arguments_and_numbers_as_constants(decorator):
    def fill(out, size):
        @decorator
        def write(i):
            out[i] = simt.local.array(size, np.int8).size + i

        tk.parallel_for(0, len(out), lambda i: write(i))
        return out.tolist()

    assert fill(np.zeros(3), 4) == [4, 5, 6]
    assert fill(np.zeros(2), 4) == [4, 5]
    assert fill(np.zeros(2), 7) == [7, 8]
