"""A replay tells autograd of its writes. The driver here is a stand-in, which does nothing."""

import ctypes
import dataclasses
import sys

import pytest

import tilekit as tk
from tilekit.codegen.llvm import Module
from tilekit.runtime.launch.site import pack_slots
from tilekit.runtime.native import launcher
from tilekit.runtime.native.cpython import load_builtins
from tilekit.runtime.native.dispatch import DISPATCH, Record, State, define_dispatch
from tilekit.runtime.native.reader import define_read
from tilekit.runtime.native.recording import Recording
from tilekit.runtime.native.written import written_tensors
from tilekit.targets.host.toolchain import compile_object

torch = pytest.importorskip("torch")

SUCCEED = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
CONFIG, HITS = ctypes.create_string_buffer(64), ctypes.c_int64()


@pytest.fixture(scope="module")
def replayer():
    module = Module()
    for define in (define_read, launcher.define_replay, define_dispatch):
        define(module)
    address = ctypes.cast(SUCCEED, ctypes.c_void_p).value
    imports = {f"driver.{name}": address for name in launcher._DRIVER_FUNCTIONS}
    code = compile_object(str(module), optimize=True)
    read, dispatch = load_builtins(code, ["read_launch", DISPATCH], imports)

    def replayer(args, paths, **changes):
        """A function that replays a launch of `args` which writes the arrays at `paths`."""
        kernel = tk.kernel(lambda x, out: None)
        arguments = kernel.read_arguments(args)
        recording = Recording({}, arguments)
        for name, value, type in zip(kernel.parameters, args, arguments.signature):
            recording.add_argument(name, value, type, exact=False)
        header = launcher.Header(0, 0, ctypes.addressof(CONFIG), True, 0, 0, 0)
        record = Record(**dict.fromkeys(Record._fields, ()))._replace(
            tables=launcher.Tables(pack_slots(header), *[b""] * 6),
            written=written_tensors(kernel.parameters, arguments, paths)._replace(**changes),
        )
        key, _ = read((1,), bytes(2), recording.readers, *args)
        hits = ctypes.addressof(HITS)
        state = State({key: (record,)}, bytes(2), recording.readers, {}, hits, [b""])
        return lambda *args: dispatch(state, lambda *_: pytest.fail("no replay"), 0, (1,), *args)

    return replayer


@dataclasses.dataclass(frozen=True)
class Buffers:
    pair: tuple


@pytest.mark.parametrize(
    "path, wrap",
    [("out", lambda t: t), ("out", lambda t: [t]), ("out.pair.1", lambda t: Buffers((1, t)))],
)
def test_each_replay_counts_a_write_to_its_own_tensor(replayer, path, wrap):
    x, out = torch.zeros(4), torch.zeros(4)
    replay = replayer((x, wrap(out)), {path})
    same_memory = torch.from_numpy(out.numpy())
    held = wrap(same_memory)
    references = sys.getrefcount(held)
    for _ in range(3):
        replay(x, held)
    assert (x._version, out._version, same_memory._version) == (0, 0, 3)
    assert sys.getrefcount(held) == references


def test_an_interrupt_after_the_launch_does_not_repeat_it(replayer):
    def interrupt(tensors):
        raise KeyboardInterrupt

    args = torch.zeros(4), torch.zeros(4)
    with pytest.raises(KeyboardInterrupt):
        replayer(args, {"out"}, notify=interrupt)(*args)
