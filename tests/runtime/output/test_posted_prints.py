"""A kernel with wgmma prints through records, and its users see no difference."""

import numpy as np
import pytest

import tilekit as tk
from support.output import printed, run_script


@tk.kernel
def squaring(x, out, n):
    total = tk.zeros((64, 64), tk.float32)
    for k in range(2):
        tile = tk.load(x, (0, k), (64, 64))
        total = tk.mma(tile, tile, total)
    for line in range(n):
        print(f"100% of {line}:", tk.extract(total, (0, 0), (1, 2)))
    tk.store(out, (0, 0), total)


def arguments(lines):
    return np.ones((64, 128), np.float16), np.zeros((64, 64), np.float32), lines


def expected(lines):
    return "".join(f"100% of {line}: [[128.000000, 128.000000]]\n" for line in range(lines))


def test_the_kernel_calls_nothing():
    compiled = squaring.compile(*arguments(0), arch="sm_90")
    assert "wgmma" in compiled.ptx and "vprintf" not in compiled.ptx
    assert not any("serialized" in remark for remark in compiled.remarks)


def test_each_launch_prints_only_its_own_lines():
    for lines in (3, 0, 1):
        assert printed(squaring, *arguments(lines)) == expected(lines)
    with tk.capture_prints() as log:
        squaring[1](*arguments(2))
    assert log.text == expected(2)


def test_a_serialized_kernel_prints_by_itself():
    restored = tk.CompiledKernel.deserialize(squaring.compile(*arguments(2)).serialize())
    assert "vprintf" in restored.ptx
    assert printed(restored, *arguments(2)) == expected(2)


def test_the_warning_names_a_buffer_that_is_large_enough(monkeypatch):
    monkeypatch.setenv("TILEKIT_PRINT_BUFFER", "2048")
    with pytest.warns(RuntimeWarning, match="past the limit of 2048 bytes") as warnings:
        text = printed(squaring, *arguments(20))
    assert text and expected(20).startswith(text)
    needed = str(warnings[0].message).split("=")[1].split()[0]
    monkeypatch.setenv("TILEKIT_PRINT_BUFFER", needed)
    assert printed(squaring, *arguments(20)) == expected(20)


SHOW = """
    import torch

    @tk.kernel
    def show(x, out, limit):
        total = tk.zeros((64, 64), tk.float32)
        for k in range(2):
            tile = tk.load(x, (0, k), (64, 64))
            total = tk.mma(tile, tile, total)
        tk.store(out, (0, 0), total)
        print(tk.int32(tk.max(total)))
        assert limit > 0, "no limit"

    x, out = torch.ones(64, 128, device="cuda").half(), torch.ones(64, 64, device="cuda")
"""


@pytest.mark.gpu
def test_a_graph_prints_at_each_replay(tmp_path):
    pytest.importorskip("torch")
    replays = """
    show[1](x, out, 1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        show[1](x, out, 1)
    for _ in range(2):
        x += 1
        graph.replay()
    torch.cuda.synchronize()
    """
    result = run_script(tmp_path, SHOW + replays)
    assert result.stdout.split() == ["128", "512", "1152"], result.stderr


@pytest.mark.gpu
def test_lines_before_a_trap_are_kept(tmp_path):
    pytest.importorskip("torch")
    result = run_script(tmp_path, SHOW + "    show[1](x, out, 0)")
    first, second = result.stdout.splitlines()
    assert first == "128" and "no limit" in second and result.returncode
