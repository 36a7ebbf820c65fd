import json

import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from tilekit import simt
from tilekit.profiling import profiler


@tk.kernel
def mostly_spins(x, out, turns):
    tile = tk.load(x, tk.bid(0), 128)
    for _ in range(turns):
        tile = tk.sqrt(tile * tile + 1)  # <b> & "slow"
    tk.store(out, tk.bid(0), tile)


@pytest.fixture(scope="module")
def spinning():
    x, out = np.ones(256, np.float32), np.zeros(256, np.float32)
    result = tk.profile(
        mostly_spins, 2, (x, out), turns=1500
    )  # More events than the first log has.
    assert not out.any()
    return result


def test_the_slow_line_has_the_greatest_share(spinning):
    assert "slow" in spinning.lines[0].text and spinning.lines[0].share > 0.8
    assert sum(line.share for line in spinning.lines) == pytest.approx(1)
    assert spinning.timeline.is_complete


def test_work_is_counted_as_often_as_it_runs(spinning):
    assert (spinning.memory.total, spinning.arithmetic.total) == (2 * 1024, 256 * 1500 * 3)
    assert (spinning.memory.share_of_peak is not None) == runs_on_gpu()


def test_source_stays_text_in_the_report(spinning):
    assert '# <b> & "slow"' in str(spinning) and "measuring" in str(spinning)
    assert "# &lt;b&gt; &amp; &quot;slow&quot;" in spinning._repr_html_()


def test_a_tuned_kernel_is_measured_as_it_would_be_launched():
    tuned = tk.autotune([{"turns": 2}, {"turns": 3}])(mostly_spins)
    x, out = np.ones(256, np.float32), np.zeros(256, np.float32)
    result = tk.profile(tuned, lambda args: len(args["x"]) // 128, (x, out))
    assert result.arithmetic.total == 256 * 3 * tuned.best_config["turns"] and not out.any()


def test_a_full_log_is_reported(monkeypatch):
    monkeypatch.setattr(profiler, "_LOGS", [(1, 16)])
    result = tk.profile(
        mostly_spins, 1, (np.ones(256, np.float32), np.zeros(256, np.float32), 1500)
    )
    assert "the log filled up" in str(result)


def test_the_trace_of_a_pipeline_has_both_roles(tmp_path):
    @tk.kernel
    def gram(a, out):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(tk.num_tiles(a, 1, (64, 64))):
            tile = tk.load(a, (0, k), (64, 64))
            total = tk.mma(tile, tile.transpose(), total)
        tk.store(out, (0, 0), total)

    a, out = np.ones((64, 192), np.float16), np.zeros((64, 64), np.float32)
    if not any("TMA" in remark for remark in gram.compile(a, out).remarks):
        pytest.skip("this GPU has no producer warps")
    result = tk.profile(gram, 1, (a, out))
    assert result.arithmetic.total == 2 * 64 * 64 * 192
    assert result.memory.total == a.nbytes + out.nbytes
    assert "^ this load is pipelined by TMA" in str(result)

    result.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    warps = {each["args"]["name"]: each["tid"] for each in events if each["name"] == "thread_name"}
    assert {"consumer warp 0", "producer warp 4"} <= warps.keys()
    spans = [
        each for each in events if each["ph"] == "X" and each["tid"] == warps["producer warp 4"]
    ]
    assert sum("tk.load" in span["name"] for span in spans) >= 3
    assert all(span["dur"] >= 0 for span in spans)


def test_a_thread_kernel_counts_only_the_threads_that_work():
    @simt.jit
    def halve(x):
        if (i := simt.grid(1)) < x.size:
            x[i] /= 3

    result = tk.profile(halve, (2, 48), (np.ones(50),))
    assert (result.memory.total, result.arithmetic.total, result.resources.threads) == (800, 50, 48)
    with pytest.raises(TypeError, match=r"\(blocks, threads\)"):
        tk.profile(halve, 2, (np.ones(50),))


def test_listings_show_variables_and_source_lines():
    compiled = mostly_spins.compile(
        np.ones(4, np.float32), np.zeros(4, np.float32), 1, arch="sm_80"
    )
    for stage in ("tile", "lowered"):
        lines = compiled.listing(stage).splitlines()
        load = next(n for n, line in enumerate(lines) if " = load " in line)
        assert lines[load].startswith("  %tile.")
        assert "tk.load(x" in [line for line in lines[:load] if line.startswith("  # ")][-1]
    before_the_root = compiled.listing("ptx").partition("sqrt.rn.f32")[0]
    assert "tk.sqrt(tile" in before_the_root.rpartition("// test_profiler.py:")[2]
    with pytest.raises(ValueError, match="'sass'"):
        compiled.listing("sass")
