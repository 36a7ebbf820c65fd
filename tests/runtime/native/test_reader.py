"""The native reader of launches needs no GPU, though only launches on one use it."""

import dataclasses
import itertools
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tilekit as tk
from tilekit.codegen.llvm import Module
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.native.cpython import load_builtins
from tilekit.runtime.native.reader import CUPY_ATTRIBUTES, Reading, define_read
from tilekit.runtime.native.recording import Recording
from tilekit.targets.host.toolchain import compile_object


@pytest.fixture(scope="module")
def read():
    module = Module()
    define_read(module)
    (read_launch,) = load_builtins(compile_object(str(module), optimize=True), ["read_launch"])

    def read(value, exact=False, readers=None, shape=(1,)):
        """The key, and the values that follow the grid's."""
        key, values = read_launch(shape, bytes([exact]), readers or {}, value)
        return key, values[8:]

    return read


def readers_for(value):
    arguments = tk.kernel(lambda value: None).read_arguments([value])
    recording = Recording({}, arguments)
    recording.add_argument("value", value, *arguments.signature, exact=False)
    return recording.readers


def test_run_time_numbers_are_values_and_constants_are_in_the_key(read):
    key, values = read((-5, (0.25,)))
    assert values == struct.pack("qd", -5, 0.25)
    assert key == read((7, (1e9,)))[0]
    constants = [1, 1.0, True, 0.0, -0.0, 17, (1,), ((1,),), (1, 1), None, "text", tk.int8]
    keys = {read(value, exact=True) for value in constants}
    assert len(keys) == len(constants) and {values for _, values in keys} == {b""}


def test_the_key_tells_apart_what_types_a_number(read):
    assert len({read(number)[0] for number in (1, 16, 2**31 + 1, 2**32, 1.0)}) == 5
    assert read(3.4e38)[0] == read(np.inf)[0] != read(3.5e38)[0] == read(-1e300)[0]
    assert read(-(2**31) + 1)[0] == read(2**31 - 1)[0] != read(-(2**31) - 1)[0]


def test_the_block_and_the_target_are_in_the_key_and_the_grid_is_not(read, monkeypatch):
    shapes = [(1,), (2,), ((1, 2),), ((3, 4),), (1, True), (1, False, 64), (1, False, 128)]
    keys = {read(1, shape=shape)[0] for shape in shapes}
    monkeypatch.setenv("TILEKIT_TARGET", "cuda:sm_86")
    assert len(keys | {read(1)[0]}) == 6


def test_dataclasses_and_numpy_numbers_are_converted(read):
    @dataclasses.dataclass(frozen=True)
    class Step:
        size: object
        count: object

    step = Step(np.float32(0.5), np.int64(3))
    assert read(step, readers=readers_for(step))[1] == struct.pack("dq", 0.5, 3)


@pytest.mark.parametrize("has_exchange_api", [True, False])
def test_tensors(read, has_exchange_api, monkeypatch):
    torch = pytest.importorskip("torch")
    if not has_exchange_api:
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
    x = torch.zeros(8, 8)
    readers = readers_for(x)
    key, values = read(x[4:], readers=readers)
    address = x[4:].data_ptr()
    assert values == struct.pack("7q", address, 4, 8, 8, 1, address, address + 128)
    assert key == read(torch.zeros(12, 24), readers=readers)[0]
    assert read(x[4:], True, readers)[0] != read(torch.zeros(12, 8), True, readers)[0]
    assert key == read(torch.zeros(4, 8, requires_grad=True), readers=readers)[0]
    others = [x[:4], x[:5], x[::2], x[:4].int(), x[:4].reshape(-1), x.view(-1)[1:33].view(4, 8)]
    assert len({read(other, readers=readers)[0] for other in others}) == len(others)
    assert read([x[:4]], readers=readers)[0] != read([x[4:]], readers=readers)[0]
    z = torch.zeros(4, dtype=torch.complex64)
    assert read(z.imag, readers=readers)[0] != read(z.conj().imag, readers=readers)[0]
    assert read(x.to_sparse(), readers=readers) == (b"", b"")
    assert readers[torch.Tensor][0] == (Reading.TORCH if has_exchange_api else Reading.SUMMARY)
    part = x[4:]
    assert read(part._neg_view(), readers=readers)[0] != key
    for size, is_whole in [(512, True), (256, True), (255, False), (0, False)]:
        x.untyped_storage().resize_(size)
        assert (read(part, readers=readers)[0] == key) == is_whole
    assert read(torch._efficientzerotensor(8, 8)[4:], readers=readers)[0] != key


def test_the_key_follows_what_a_device_array_views(read):
    torch = pytest.importorskip("torch")
    if tk.simt.is_available():
        pytest.skip("only the CPU target makes device arrays of host memory")
    values, tensor = np.zeros(8), torch.zeros(8)
    writable, of_tensor = map(tk.simt.as_cuda_array, (values, tensor))
    values.flags.writeable = False
    readers = readers_for((writable, of_tensor))
    keys = {read(x, readers=readers)[0] for x in (writable, tk.simt.as_cuda_array(values))}
    assert len(keys | {read(of_tensor, readers=readers)[0], b""}) == 4
    tensor.untyped_storage().resize_(0)
    assert read(of_tensor, readers=readers) == (b"", b"")


def read_like_cupy(read, ptr=64, device_id=0, dtype=np.int16, shape=(2, 3), strides=(6, 2)):
    data = SimpleNamespace(ptr=ptr, device_id=device_id)
    array = SimpleNamespace(data=data, dtype=np.dtype(dtype), shape=shape, strides=strides)
    return read(array, readers={SimpleNamespace: (Reading.CUPY, CUPY_ATTRIBUTES)})


def test_arrays_with_the_attributes_of_cupy(read):
    key, values = read_like_cupy(read, strides=(-6, 2))
    assert values == struct.pack("7q", 64, 2, -3, 3, 1, 58, 70)
    assert read_like_cupy(read, ptr=2**47, strides=(-6, 2))[0] == key
    for change in [{"ptr": 68}, {"ptr": 0}, {"device_id": 1}, {"dtype": np.uint16}]:
        assert read_like_cupy(read, strides=(-6, 2), **change)[0] not in (key, b"")
    assert read_like_cupy(read, strides=(7, 2)) == (b"", b"")


@pytest.mark.parametrize("declare", [tk.kernel, tk.simt.jit])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_arrays_of_one_key_have_one_signature(read, declare, dtype):
    kernel, signatures = declare(lambda array: None), {}
    sizes = [*range(35), 48, 2**15, 2**15 + 16, 2**30 - 16, 2**30, 2**30 + 16, 2**31 - 16, 2**31]
    for extent, stride in itertools.product(sizes, [-16, -1, *sizes]):
        step = stride * np.dtype(dtype).itemsize
        key, _ = read_like_cupy(read, 2**40, dtype=dtype, shape=(extent,), strides=(step,))
        view = ArrayView(2**40, getattr(tk, dtype), (extent,), (stride,))
        try:
            signature = kernel.read_arguments([view]).signature
        except OverflowError:
            signature = None
        assert signatures.setdefault(key, signature) == signature
    assert len(signatures) < len(sizes) ** 2 / 5


def test_what_cannot_be_read_gives_an_empty_key(read):
    endless = []
    endless.append(endless)
    assert read(2**64) == read((1,) * 5000) == read(endless) == (b"", b"")


def test_an_interrupt_is_not_swallowed(read):
    def interrupt(value):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read((set(), set()), readers={set: (Reading.CONVERSION, interrupt)})


def test_reading_leaks_no_references(read):
    facts = (1234, 4, (5, 6), (6, 1), None)
    readers = {dict: (Reading.SUMMARY, lambda _: facts), set: (Reading.CONVERSION, lambda _: facts)}
    before = sys.getrefcount(facts)
    for _ in range(100):
        read(({}, set(), [facts]), readers=readers)
    assert sys.getrefcount(facts) == before
