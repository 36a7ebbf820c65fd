import ctypes
import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.host import Program
from tilekit.codegen.llvm import Reg, i32
from tilekit.errors import TileError
from tilekit.targets.host import jit

LOAD_AND_LAUNCH = """
import sys, numpy as np
from tilekit.targets.host.jit import LoadedKernel, Range
out = np.zeros(64, np.int32)
start = out.ctypes.data
kernel = LoadedKernel(sys.stdin.buffer.read())
ranges = [Range(start, start + 256)]
kernel.launch((1, 1, 1), (64, 1, 1), 256, np.int64(start).tobytes(), (), ranges)
print(out.tolist())
"""


def reverse_threads(out):
    p = Program(out)
    p.code.store(p.tid, p.own_word())
    p.threads.barrier(i32(0))
    p.write(out, [p.code.load("i32", p.own_word(p.code.binary("xor", p.tid, 63)))])
    return p


def test_object_code_runs_in_another_process():
    code = jit.compile_object(reverse_threads(np.zeros(64, np.int32)).finish())
    command = [sys.executable, "-c", LOAD_AND_LAUNCH]
    result = subprocess.run(command, input=code, capture_output=True, check=True)
    assert result.stdout.decode().strip() == str(list(range(63, -1, -1)))


def test_python_threads_compile_launch_and_drop_kernels_at_once():
    def work(_):
        reverse_threads(out := np.zeros(64, np.int32)).run(64, grid=50, shared_bytes=256)
        gc.collect(0)
        return out

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(16))), [np.arange(64)[::-1]] * 16)


def test_stacks_fit_a_large_frame():
    p = Program(out := np.zeros(64, np.int32))
    frame = p.code.alloca("[100000 x i32]")
    with p.code.count(i32(0), 400_000, 1000) as offset:
        p.code.store(p.tid, p.code.advance(frame, offset))
    p.threads.barrier(i32(0))
    p.write(out, [p.code.load("i32", frame)])
    p.run(64)
    np.testing.assert_array_equal(out, np.arange(64))


def test_a_kernel_can_use_its_own_globals_and_abandon_the_launch():
    p = Program()
    p.module.define("counts", "@counts = addrspace(1) global [2 x i32] zeroinitializer")
    count = p.code.advance(Reg("ptr addrspace(1)", "@counts"), 4)
    p.code.store(p.code.add(p.code.load("i32", count), 1), count)
    with p.when("eq", p.tid, 4):
        p.code.abandon_launch()
    kernel = jit.LoadedKernel(jit.compile_object(p.finish()))
    p.launch(kernel, grid=3)
    assert ctypes.c_int32.from_address(kernel.symbol_address("counts") + 4).value == 5


def test_a_signal_interrupts_an_endless_loop():
    def interrupt(*_):  # The timer repeats, since Python ignores exceptions in finalizers.
        raise InterruptedError

    p = Program()
    with p.code.forever():
        pass
    kernel = jit.LoadedKernel(jit.compile_object(p.finish()))
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(InterruptedError):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 1)
            p.launch(kernel)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    reverse_threads(out := np.zeros(64, np.int32)).run(64, shared_bytes=256)
    assert out[0] == 63


def test_invalid_code_is_an_error():
    with pytest.raises(TileError, match="invalid LLVM IR"):
        jit.compile_object("define void @kernel() {")


def test_long_straight_code_is_cut_into_short_blocks():
    p = Program(out := np.zeros(32, np.int32))
    total = p.tid
    for step in range(3000):
        total = p.code.add(total, step)
    p.write(out, [total])
    assert max(block.count("\n") for block in p.code.body().split(":\n")) < 300
    p.run()
    np.testing.assert_array_equal(out, np.arange(32) + sum(range(3000)))
