"""Launches on a GPU: libraries, streams, graphs, replays and resources."""

import gc
import itertools
import os
import threading
from typing import Annotated

import numpy as np
import pytest

import tilekit as tk
from support.launching import add_one, matmul, scale, vector
from tilekit.runtime.gpu import driver
from tilekit.runtime.launch import general as launch

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs torch with CUDA")
    return torch


@pytest.fixture(params=["tilekit", "torch", "cupy"])
def library(request):
    """Functions that copy an array to the device and back."""
    if request.param == "torch":
        torch = request.getfixturevalue("torch")
        return lambda x: torch.asarray(x, device="cuda"), lambda x: x.cpu().numpy()
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        return cupy.asarray, cupy.asnumpy
    return tk.to_device, tk.DeviceArray.copy_to_host


@pytest.fixture
def general_launches(monkeypatch):
    """A list that grows with each launch that is not a replay."""
    calls, run = [], launch.run
    monkeypatch.setattr(launch, "run", lambda *args: calls.append(None) or run(*args))
    return calls


def test_replays_take_new_addresses_and_numbers(library, general_launches):
    upload, download = library

    @tk.kernel
    def affine(x, out, terms, flip, TILE: tk.Constant[int]):
        tile = tk.load(x, (tk.bid(0),), (TILE,)) * terms[0] + terms[1]
        tk.store(out, (tk.bid(0),), tk.where(flip, -tile, tile))

    arrays = [(upload(vector() + step), upload(vector())) for step in range(8)]
    for step, (x, out) in enumerate(arrays):
        affine[4](x, out, (step / 2, -1 - step), step % 2 == 1, TILE=16)
    assert len(general_launches) == 3
    for step, (_, out) in enumerate(arrays):
        expected = ((vector() + step) * step / 2 - 1 - step) * (-1) ** step
        assert download(out).tolist() == expected.tolist()


def test_replays_rebuild_tensor_maps(library, general_launches):
    upload, download = library
    kernel, generator = tk.kernel(matmul), np.random.default_rng(0)
    inputs = generator.integers(-3, 4, (4, 2, 256, 256)).astype(np.float16)
    arrays = [(upload(a), upload(b), upload(np.zeros((256, 256), np.float32))) for a, b in inputs]
    for args in arrays:
        kernel[2, 2](*args)
    assert len(general_launches) == 2
    for (a, b), (_, _, out) in zip(inputs.astype(np.float32), arrays):
        assert np.array_equal(download(out), a @ b)


def test_replays_take_new_shapes_and_grids(library, general_launches):
    upload, download = library
    kernel = tk.kernel(add_one)
    for rows, columns in [(3, 5), (7, 9), (21, 3), (5, 41), (9, 13)]:
        x = vector(rows * columns).reshape(rows, columns)
        out = upload(np.zeros_like(x))
        kernel[tk.cdiv(rows, 4), tk.cdiv(columns, 8)](upload(x), out)
        assert np.array_equal(download(out), x + 1)
    assert len(general_launches) == 2
    kernel[0, 1](out, upload(x))
    for grid in [(-1, 1), (1, 65537), (2**24 + 1, 1)]:
        with pytest.raises(ValueError, match="must be from 0 to"):
            kernel[grid](upload(x), out)


def test_replays_fit_tensor_maps_and_persistent_grids_to_new_shapes(library, general_launches):
    upload, download = library
    kernel, generator = tk.kernel(matmul), np.random.default_rng(0)
    for m, n, k in [(128, 128, 64), (256, 384, 128), (528, 144, 80), (16, 272, 208), (48, 48, 48)]:
        a, b = (generator.integers(-3, 4, shape).astype(np.float16) for shape in [(m, k), (k, n)])
        out = upload(np.zeros((m, n), np.float32))
        kernel[tk.cdiv(m, 128), tk.cdiv(n, 128)](upload(a), upload(b), out)
        assert np.array_equal(download(out), a.astype(np.float32) @ b)
    assert len(general_launches) == 2


def test_replays_of_forall_cover_each_count(general_launches):
    @tk.simt.jit
    def mark(x):
        if tk.simt.grid(1) < x.size:
            x[tk.simt.grid(1)] += 1

    for count in (3, 5, 4097, 1025, 7):
        mark.forall(count)(x := tk.to_device(np.zeros(count, np.int32)))
        assert x.copy_to_host().tolist() == [1] * count
    assert len(general_launches) == 2


def test_a_static_extent_is_never_replayed_with_another():
    @tk.kernel
    def measure(x: Annotated[tk.Array, tk.ArrayAnnotation(static_shape_dims=(0,))]):
        tk.store(x, (0,), tk.full((1,), x.shape[0], tk.float32))

    for length in (3, 3, 3, 5, 5, 5, 7):
        measure[1](x := tk.to_device(vector(length)))
        assert x.copy_to_host()[0] == length


def test_replays_of_lists(library, general_launches):
    upload, download = library

    @tk.kernel
    def add_all(arrays, out):
        for index in range(len(arrays)):
            tk.store(out, (0,), tk.load(out, (0,), (64,)) + tk.load(arrays[index], (0,), (64,)))

    one, ten, out = (upload(np.full(64, value, np.float32)) for value in (1, 10, 0))
    for arrays in [[one, ten], [ten, ten], [one]] * 4:
        add_all[1](arrays, out)
    assert len(general_launches) == 4 and download(out)[-1] == 128
    add_all[1]([one, ten], ten)
    assert len(general_launches) == 5 and download(ten)[-1] == 22


def test_replays_notice_overlap_alignment_and_shape(torch):
    @tk.kernel
    def relay(first, second, out):
        tk.store(first, (0,), tk.full((256,), -1, tk.float32))
        tk.store(out, (0,), tk.load(second, (0,), (256,), padding_mode=tk.PaddingMode.ZERO))

    for _, start, length in itertools.product(range(3), (256, 252, 0, 257), (256, 255)):
        x, out = torch.arange(600.0, device="cuda"), torch.zeros(256, device="cuda")
        relay[1](x[:256], x[start : start + length], out)
        assert out[:length].tolist() == x[start : start + length].tolist()
        assert out[length:].tolist() == [0] * (256 - length)


def test_a_replay_notices_a_change_inside_a_closure_variable(general_launches):
    factors = [2.0]
    kernel, x = tk.kernel(lambda x: scale(x, x, factors[0])), tk.to_device(vector())
    for _ in range(4):
        kernel[4](x)
    assert len(general_launches) == 2
    factors[0] = 3.0
    kernel[4](x)
    assert x.copy_to_host()[1] == 48


def test_a_replay_on_a_thread_that_has_no_context(general_launches):
    kernel, x = tk.kernel(scale), tk.to_device(vector())
    for _ in range(2):
        kernel[4](x, x, 2.0)
    thread = threading.Thread(target=kernel[4], args=(x, x, 2.0))
    thread.start()
    thread.join()
    assert len(general_launches) == 2 and x.copy_to_host()[1] == 8


def test_host_and_device_arrays_together(library):
    upload, download = library
    kernel, middle, out = tk.kernel(scale), upload(vector()), vector()
    kernel[4](vector(), middle, 2.0)
    kernel[4](middle, out, 3.0)
    assert (download(middle)[1], out[1]) == (2, 6)


def test_device_arrays_on_the_cpu_target(monkeypatch):
    kernel, x = tk.kernel(scale), tk.to_device(vector())
    for _ in range(3):
        kernel[4](x, x, 1.0)
    monkeypatch.setenv("TILEKIT_TARGET", "cpu")
    with pytest.raises(tk.TileError, match="'x' is on a GPU|'out' is on a GPU"):
        kernel[4](x, x, 1.0)


def test_no_stream_means_the_current_stream_of_torch(torch):
    kernel, side = tk.kernel(scale), torch.cuda.Stream()
    x = torch.nn.Parameter(torch.zeros(64, device="cuda"))
    out = torch.zeros(64, device="cuda")
    torch.cuda.synchronize()
    for step in range(4):
        with torch.cuda.stream(side), torch.no_grad():
            torch.cuda._sleep(10_000_000)
            x.fill_(step)
            kernel[4](x, out, 2.0)
            assert out.tolist() == [2 * step] * 64


def test_every_spelling_of_a_stream(torch):
    cupy = pytest.importorskip("cupy")
    kernel, x = tk.kernel(scale), torch.ones(64, device="cuda")
    ours, theirs = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    handle = ours.cuda_stream
    for stream in (0, ours, handle, driver.bindings().CUstream(handle), theirs, theirs.ptr):
        torch.cuda.synchronize()
        tk.launch(stream, 4, kernel, (x, x, 2.0))
    torch.cuda.synchronize()
    assert x[0] == 64


class Interface:
    """An array that offers the CUDA array interface alone."""

    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


class Exported:
    """An array that offers DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_a_launch_waits_for_the_producer_of_a_foreign_array(torch, protocol):
    kernel, producer, consumer = tk.kernel(scale), torch.cuda.Stream(), torch.cuda.Stream()
    x, out = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
    kernel[4](x, out, 2.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(50_000_000)
        x.fill_(5)
        described = Interface(x, version=3, stream=producer.cuda_stream)
        foreign = described if protocol == "interface" else Exported(x)
        tk.launch(consumer, 4, kernel, (foreign, out, 2.0))
    consumer.synchronize()
    assert out.tolist() == [10] * 64


def test_the_cuda_array_interface():
    kernel, x = tk.kernel(scale), tk.to_device(vector())
    kernel[2](Interface(x, shape=(32,), strides=(8,)), out := vector(32), 1.0)
    assert out.tolist() == vector()[::2].tolist()
    with pytest.raises(tk.TileError, match="read-only"):
        kernel[4](x, Interface(x, data=(x.pointer, True)), 1.0)


def test_cupy_uses_our_arrays_in_place():
    cupy = pytest.importorskip("cupy")
    x = tk.to_device(vector())
    cupy.asarray(x)[:] += 1
    assert x.copy_to_host()[0] == 1


@pytest.mark.parametrize("warm_launches", [0, 3])
def test_a_torch_graph_outlives_its_kernel(torch, warm_launches):
    kernel, x, graph = tk.kernel(scale), torch.ones(64, device="cuda"), torch.cuda.CUDAGraph()
    for _ in range(warm_launches):
        kernel[4](x, x, 1.0)
    with torch.cuda.graph(graph):
        for _ in range(3):
            kernel[4](x, x, 2.0)
    del kernel
    gc.collect()
    tk.kernel(scale)[4](x, x, 1.0)  # Loading a module unloads those that were dropped.
    graph.replay()
    graph.replay()
    assert x[0] == 64


def test_a_cupy_stream_and_graph():
    cupy = pytest.importorskip("cupy")
    kernel = tk.kernel(scale)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(64, np.float32)
        stream.begin_capture()
        for _ in range(3):
            kernel[4](x, x, 2.0)
        graph = stream.end_capture()
        assert x.get()[0] == 1
        graph.launch(stream)
        assert x.get()[0] == 8


class InterfaceOnly:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class DlpackOnly:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("names_stream", [False, True])
@pytest.mark.parametrize("kind", ["tilekit", "cupy", "interface", "dlpack"])
def test_a_torch_graph_takes_the_arrays_of_other_libraries(torch, kind, names_stream):
    if kind in ("cupy", "dlpack"):
        owner = pytest.importorskip("cupy").ones(64, np.float32)
    else:
        owner = tk.to_device(np.ones(64, np.float32))
    other = {"interface": InterfaceOnly, "dlpack": DlpackOnly}.get(kind, lambda x: x)(owner)
    kernel, x, graph = tk.kernel(scale), torch.zeros(64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream() if names_stream else None
        for _ in range(3):
            tk.launch(stream, 4, kernel, (other, x, 2.0, 16))
            tk.launch(stream, 4, kernel, (x, other, 1.0, 16))
    assert not x.any()
    graph.replay()
    graph.replay()
    assert x.tolist() == [64] * 64


def test_replays_tell_autograd_of_writes_and_notice_a_freed_storage(torch, general_launches):
    kernel, x, whole = tk.kernel(scale), torch.ones(64).cuda(), torch.ones(128).cuda()
    out, before = whole[64:], (x._version, whole._version)
    for _ in range(5):
        kernel[4](x, out, 2.0, 16)
    assert len(general_launches) == 2
    assert (x._version, whole._version) == (before[0], before[1] + 5)
    whole.untyped_storage().resize_(256)
    with pytest.raises(tk.TileError, match="'out'.*no memory"):
        kernel[4](x, out, 2.0, 16)


def test_host_arrays_and_lists_cannot_be_captured(torch):
    kernel, x = tk.kernel(lambda value: None), torch.ones(64, device="cuda")
    for args, message in [((vector(),), "host arrays"), (([x],), "list of arrays")]:
        for _ in range(3):
            kernel[1](*args)
        with pytest.raises(RuntimeError, match=message), torch.cuda.graph(torch.cuda.CUDAGraph()):
            x += 1
            tk.launch(torch.cuda.current_stream(), 1, kernel, args)


def test_a_dependent_launch():
    @tk.kernel
    def bump(x):
        tk.grid_dependency_control_launch_dependents()
        tk.grid_dependency_control_wait()
        tk.store(x, (0,), tk.load(x, (0,), (64,)) + 1)

    x = tk.to_device(vector())
    for _ in range(50):
        tk.launch(None, 1, bump, (x,), programmatic_dependent_launch=True)
    assert x.copy_to_host()[0] == 50


def test_several_devices(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    kernel = tk.kernel(scale)
    first, second = (torch.ones(64, device=f"cuda:{ordinal}") for ordinal in range(2))
    for x in [first, second] * 3:
        kernel[4](x, x, 2.0)
    assert (first[0].item(), second[0].item(), torch.cuda.current_device()) == (8, 8, 0)
    with pytest.raises(ValueError, match="'x' is on GPU 0 and 'out' is on GPU 1"):
        kernel[4](first, second, 2.0)


def test_code_for_a_later_gpu_is_refused():
    if driver.current_device().capability >= 121:
        pytest.skip("needs an earlier GPU")
    compiled = tk.kernel(scale).compile(vector(), vector(), 2.0, arch="sm_121")
    with pytest.raises(tk.TileError, match="target cuda:sm_121, and cannot run"):
        compiled[4](vector(), vector(), 2.0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_cuda_has_started():
    kernel, x = tk.kernel(scale), tk.to_device(vector())
    for _ in range(3):
        kernel[4](x, x, 1.0)
    if (child := os.fork()) == 0:
        status = 1
        try:
            kernel[4](x, x, 1.0)
        except tk.TileError as error:
            status = 0 if "spawn" in str(error) else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
