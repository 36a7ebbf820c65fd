"""The order of the passes is checked, and the IR can be seen after each one."""

import numpy as np
import pytest

import tilekit as tk
from tilekit.errors import TileInternalError
from tilekit.passes import pipeline
from tilekit.passes.contracts import kernel_pass
from tilekit.passes.prepare.vectors import vectorize


def double(x):
    tk.store(x, (0,), tk.load(x, (0,), (64,)) * 2)


@pytest.fixture
def compile_double(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))
    return lambda: tk.kernel(double).compile(np.zeros(64, np.float32), arch="sm_90").ptx


def test_a_pass_cannot_run_too_early(monkeypatch, compile_double):
    monkeypatch.setattr(pipeline, "place_barriers", lambda kernel: None)
    with pytest.raises(TileInternalError, match="read_early runs before the barriers"):
        compile_double()


def test_a_pass_cannot_run_too_late(monkeypatch, compile_double):
    def out_of_order(kernel, arch):
        vectorize(kernel, arch)
        pipeline.solve_counters(kernel)

    monkeypatch.setattr(pipeline, "vectorize", out_of_order)
    with pytest.raises(TileInternalError, match="solve_counters runs after each memory access"):
        compile_double()


def test_the_suite_names_the_pass_that_breaks_the_ir(monkeypatch, compile_double):
    @kernel_pass()
    def guard_masks(kernel):
        kernel.body.ops.pop()

    monkeypatch.setattr(pipeline, "guard_masks", guard_masks)
    with pytest.raises(TileInternalError, match="in the pass guard_masks: .* no terminator"):
        compile_double()


def test_the_dump_shows_the_named_passes_even_from_the_cache(monkeypatch, capsys, compile_double):
    monkeypatch.setenv("TILEKIT_DUMP", "simplify,vectorize,log")
    for is_cached in (False, True):
        compile_double()
        shown = capsys.readouterr().err
        assert ("disk cache" in shown) == is_cached and shown.count(", after ") == 2
        earlier, later = shown.split("double, after vectorize")
        assert "double, after simplify" in earlier
        assert "vector=" in later and "vector=" not in earlier


def test_a_misspelt_pass_is_an_error_that_lists_the_passes(monkeypatch, compile_double):
    monkeypatch.setenv("TILEKIT_DUMP", "simplyfy")
    with pytest.raises(tk.TileError, match="(?s)names 'simplyfy'.*narrow_floats.*simplify"):
        compile_double()
