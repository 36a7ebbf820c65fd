import numpy as np
import pytest

import tilekit as tk
from support.devices import runs_on_gpu
from support.launching import output_of, start_python

torch = pytest.importorskip("torch")

from tilekit.interop import stored_calls  # noqa: E402
from tilekit.interop.torch import launch  # noqa: E402

DEVICE = "cuda" if runs_on_gpu() else "cpu"
# Inductor takes long to compile for a CPU, and the operator meets it only after AOTAutograd.
BACKEND = "inductor" if runs_on_gpu() else "aot_eager"


@tk.kernel
def add_scaled(x, total, factor, TILE: tk.Constant[int] = 16):
    i = tk.bid(0)
    tk.store(total, i, tk.load(total, i, TILE) + tk.load(x, i, TILE) * factor)


@tk.kernel
def copy_either_way(pair, backward: tk.Constant[int]):
    source, target = pair[::-1] if backward else pair
    tk.store(target, 0, tk.load(source, 0, 16))


def grid(args):
    return tk.cdiv(args["x"].shape[0], args["TILE"])


def numbers(length):
    return torch.arange(length, dtype=torch.float32, device=DEVICE)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=BACKEND, **options)


def test_autograd_learns_which_tensors_are_written():
    weight, x, total = numbers(16).requires_grad_(), numbers(16), numbers(16)
    with_x, with_total = (weight * x).sum(), (weight * total).sum()
    launch(1, add_scaled, (x, total, 2.0))
    assert torch.equal(total, 3 * x)
    with_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        with_total.backward()


def test_a_compiled_graph_keeps_reads_and_writes_in_order():
    def step(x, total):
        before = total + 1
        launch(grid, add_scaled, (x + 1, total[::2], 2.0))
        return before, total + 1

    x, total = numbers(20), torch.zeros(40, device=DEVICE)
    before, after = compiled(step)(x, total)
    assert torch.equal(total[::2], 2 * (x + 1)) and not total[1::2].any()
    assert torch.equal(before, torch.ones_like(total)) and torch.equal(after, total + 1)


def test_one_graph_serves_any_length_and_any_run_time_integer():
    def scaled(x, factor):
        total = torch.zeros_like(x)
        launch((tk.cdiv(x.shape[0], 16),), add_scaled, (x, total, factor))
        return total

    function = compiled(scaled, dynamic=True)
    assert torch.equal(function(numbers(20), 3), 3 * numbers(20))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(function(numbers(50), 7), 7 * numbers(50))


def test_a_graph_follows_its_kernel_its_constants_and_its_floats():
    def run(kernel, first, second, number):
        arrays = ((first, second),) if kernel is copy_either_way else (first, second)
        launch(1, kernel, (*arrays, number))

    function = compiled(run, dynamic=True)
    cases = [(copy_either_way, 0, 1, 1), (copy_either_way, 2, 2, 2)]
    cases += [(add_scaled, 0.5, 1, 2.5), (add_scaled, 1.5, 1, 3.5)]
    for kernel, number, *expected in cases:
        first, second = torch.ones(16, device=DEVICE), torch.full((16,), 2.0, device=DEVICE)
        function(kernel, first, second, number)
        assert [first[0].item(), second[0].item()] == expected


def test_one_tensor_may_be_both_read_and_written():
    def double(x):
        launch(1, add_scaled, (x, x, 1.0))
        return x + 1

    assert torch.equal(compiled(double)(numbers(16)), 2 * numbers(16) + 1)


def test_mistakes_are_reported():
    with pytest.raises(TypeError, match="expected a kernel"):
        launch(1, numbers, ())
    with pytest.raises(TypeError, match="factor"):
        launch(1, add_scaled, (numbers(4), numbers(4)))
    with pytest.raises(TypeError, match="complex64 are not supported"):
        launch(1, add_scaled, (numbers(4).cfloat(), numbers(4), 1.0))
    with pytest.raises(TypeError, match="must be a tuple"):
        launch(1, add_scaled, numbers(3))
    with pytest.raises(TypeError, match="takes tensors, not ndarray"):
        launch(1, add_scaled, (numbers(4).cpu().numpy(), numbers(4), 1.0))
    with pytest.raises(TypeError, match="grid must be an integer"):
        launch(1.5, add_scaled, (numbers(4), numbers(4), 1.0))


def test_a_graph_follows_its_dtype_constants():
    @tk.kernel
    def round_to(x, dtype: tk.Constant):
        tk.store(x, 0, dtype(tk.load(x, 0, ())).astype(x.dtype))

    function = compiled(lambda x, dtype: launch(1, round_to, (x, dtype)))
    for dtype, expected in [(tk.int32, 2), (tk.float16, 2.5)]:
        x = numbers(1) + 2.5
        function(x, dtype)
        assert x.item() == expected
    launch(1, round_to, (x, np.dtype("i4")))
    assert x.item() == 2


def test_a_kernel_may_take_any_number_of_arguments():
    @tk.kernel
    def copy(*pair):
        tk.store(pair[1], 0, tk.load(pair[0], 0, 16))

    out = torch.zeros(16, device=DEVICE)
    compiled(lambda x: launch(1, copy, (x, out)))(numbers(16))
    assert torch.equal(out, numbers(16))


@tk.kernel
def fill_then_copy(filled, source, out):
    tk.store(filled, 0, tk.full((4,), 9, filled.dtype))
    tk.store(out, 0, tk.load(source, 0, 4).astype(out.dtype))


OVERLAPS = {
    "slices": lambda x: (x[:4], x[2:]),
    "detached": lambda x: (x[2:].detach(), x[:4]),
    "another dtype": lambda x: (x, x.view(torch.int32)[1:]),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_arguments_overlap_in_a_graph_as_they_do_outside(overlap):
    def step(x):
        x, out = x + 1, torch.zeros(4, device=DEVICE)
        launch(1, fill_then_copy, (*OVERLAPS[overlap](x), out))
        return torch.cat([x, out])

    assert torch.equal(compiled(step)(numbers(8)), step(numbers(8)))


def test_one_graph_serves_any_run_time_float():
    def scaled(x, factor):
        total = torch.zeros_like(x)
        launch(1, add_scaled, (x, total, factor))
        return total

    function, x = compiled(scaled), numbers(16)
    function(x, 0.5), function(x, 1.5)
    with torch.compiler.set_stance("fail_on_recompile"):
        for factor in (0.1, -3e20):
            assert torch.equal(function(x, factor), scaled(x, factor))


def test_an_exported_program_carries_its_kernels_and_their_shared_variable(tmp_path, monkeypatch):
    kept = tk.global_memory(4, tk.float32)
    keep = tk.kernel(lambda x: tk.store(kept, 0, tk.load(x, 0, 4)) or tk.store(x, 0, 0.0))
    recall = tk.kernel(lambda x, factor: tk.store(x, 0, tk.load(kept, 0, 4) * factor))

    class Model(torch.nn.Module):
        def forward(self, x):
            x = x + 1
            launch(1, keep, (x,))
            launch(1, recall, (x, 3.0))
            return x

    program = torch.export.export(Model(), (numbers(4),))
    assert program.module()(numbers(4)).tolist() == [3, 6, 9, 12]
    torch.export.save(program, path := tmp_path / "model.pt2")
    monkeypatch.setattr(stored_calls, "_calls", {})  # As in a process that has defined nothing.
    assert torch.export.load(path).module()(numbers(4) + 1).tolist() == [6, 9, 12, 15]
    assert kept.get().tolist() == [1, 2, 3, 4]


def test_a_graph_from_another_process_does_not_run_a_kernel_of_this_one():
    launch(1, add_scaled, (x := numbers(16), x, 1.0))
    with pytest.raises(tk.TileError, match="another process"):
        torch.ops.tilekit.launch(0, [1], [x], [x], [], [1.0])


DIRECT_LAUNCHES = """
import logging, sys, warnings, torch, tilekit as tk

warnings.filterwarnings("error", "Dynamo")
logging.getLogger("torch._dynamo").addHandler(logging.StreamHandler(sys.stdout))

@tk.kernel
def bump(x, TILE: tk.Constant[int]):
    tk.store(x, 0, tk.load(x, 0, TILE) + 1)

tuned = tk.autotune([{"TILE": 16}])(bump)

@torch.compile(backend="eager")
def step(x):
    x = 2 * x
    bump[1](x, 16)
    tk.launch(None, 1, bump, (x, 16))
    tuned[1](x)
    return 2 * x

print({step(torch.ones(16, device=sys.argv[1]))[0].item() for _ in range(4)})
"""


def test_a_direct_launch_breaks_the_graph_quietly():
    # Dynamo gives each warning once in a process.
    assert output_of(start_python("-c", DIRECT_LAUNCHES, DEVICE)) == "{10.0}"


@pytest.mark.gpu
def test_a_launch_follows_the_work_on_a_side_stream():
    large = torch.ones(4096, 4096, device=DEVICE)
    launch(1, add_scaled, (numbers(16), numbers(16), 1.0))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        total = torch.zeros(16, device=DEVICE)
        launch(1, add_scaled, ((large @ large)[-1], total, 1.0))
        assert total.tolist() == [4096] * 16


@pytest.mark.gpu
def test_a_cuda_graph_replays_launches():
    x, total, graph = numbers(16), torch.zeros(16, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch(1, add_scaled, (x, total, 1.0))
        add_scaled[1](x, total, 2.0)
    for _ in range(2):
        graph.replay()
    assert torch.equal(total, 6 * x)


@tk.kernel
def transform(x, out, function, TILE: tk.Constant[int] = 16):
    tk.store(out, tk.bid(0), function(tk.load(x, tk.bid(0), TILE)))


def adding(step):
    return lambda tile: tile + step


def test_a_plain_launch_stays_in_the_graph():
    def step(x, function):
        total, out = torch.ones_like(x), torch.empty_like(x)
        add_scaled[grid](x, total, factor=2.0)
        transform[tk.cdiv(len(x), 16)](total, out, function)
        return out + 1

    function, plus_one, plus_two = compiled(step, dynamic=True), adding(1), adding(2)
    for length, added, expected in ((40, plus_one, 3), (70, plus_one, 3), (70, plus_two, 4)):
        assert torch.equal(function(numbers(length), added), 2 * numbers(length) + expected)


def test_a_tuned_launch_stays_in_the_graph():
    tuned = tk.autotune([{"TILE": 16}, {"TILE": 64}, {"TILE": 0}], key=["factor"])(add_scaled)

    def step(x):
        total = torch.ones_like(x)
        tuned[lambda args: tk.cdiv(len(args["x"]), max(args["TILE"], 1))](x, total, 2.0)
        return total

    assert torch.equal(compiled(step)(numbers(100)), 2 * numbers(100) + 1)
    assert len(tuned.result.successes) == 2


def test_a_first_launch_may_have_keywords_a_numpy_dtype_and_a_symbolic_bool():
    @tk.kernel
    def convert(x, out, doubles, dtype: tk.Constant, TILE: tk.Constant[int] = 32):
        tk.store(out, 0, (tk.load(x, 0, TILE).astype(dtype) * (1 + doubles)).astype(out.dtype))

    def step(x):
        convert[grid](x, out := torch.empty_like(x), x.shape[0] > 8, dtype=np.int32)
        return out

    function = compiled(step, dynamic=True)
    assert torch.equal(function(numbers(9) + 0.5), 2 * numbers(9))
    assert torch.equal(function(numbers(7) + 0.5), numbers(7))


def test_a_launch_that_writes_no_tensor_stays_in_the_graph():
    @tk.kernel
    def show(x):
        print(tk.load(x, 3, ()).astype(tk.int32))

    with tk.capture_prints() as prints:
        compiled(lambda x: show[1](x + 4))(numbers(4))
    assert prints.text == "7\n"


def test_a_launch_on_other_arrays_breaks_the_graph_and_still_runs():
    offsets = tk.to_device(np.ones(16, np.float32))

    def step(x):
        total = x + 1
        add_scaled[1](offsets, total, 2.0)
        return total

    torch.compiler.reset()
    assert torch.equal(torch.compile(step, backend=BACKEND)(numbers(16)), numbers(16) + 3)


@pytest.mark.gpu
def test_plain_and_tuned_launches_run_in_torchs_cuda_graphs():
    tuned = tk.autotune([{"TILE": 16}, {"TILE": 64}])(add_scaled)

    def step(x):
        total = torch.ones_like(x)
        add_scaled[grid](x, total, 2.0)
        tuned[grid](x, total, 3.0)
        return total

    function = compiled(step, mode="reduce-overhead")
    for turn in range(5):
        x = numbers(100) + turn
        assert torch.equal(function(x), 5 * x + 1)
