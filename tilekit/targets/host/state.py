"""The emulated GPU's state, which native routines and Python both read and write."""

from __future__ import annotations

from ctypes import Structure, c_int32, c_int64, c_uint64, c_void_p
from enum import IntEnum

SHARED_BASE = 1024  # Not zero, so that code which forgets to add the base fails.
CHUNK = 16  # The bytes that asynchronous instructions move as one.
GARBAGE = 0xFF  # Repeated, it is a NaN in every floating-point format that has one.
NAMED_BARRIERS = 16
# Room for the routines, C library calls and signal handlers that run on top of a kernel's frame.
# The odd cache line keeps the threads' frames from all falling in the same cache sets.
STACK_HEADROOM = 64 * 1024 + 64
REGISTER_SLOTS = 144  # The widest wgmma's operands fit.
COPY_QUEUE = 256  # A thread's oldest `cp.async` lands early if it has more in flight.
MBARRIER_TAG = 0x6D626172  # The second word of an initialized mbarrier. The first counts phases.

# The formats that `mma.sync` decodes by table, and how many of an element's top bits matter.
MMA_FORMATS = {
    "float16": 16,
    "bfloat16": 16,
    "tfloat32": 19,
    "float8_e4m3fn": 8,
    "float8_e5m2": 8,
    "int8": 8,
    "uint8": 8,
}


class Status(IntEnum):
    """What a thread is doing."""

    READY = 0
    MEETING = 1  # Waits for other lanes to reach the same warp-wide operation.
    WATCHING = 2  # It waits for a word of memory to change.
    PARKED = 3  # It waits for Python to wake it.
    EXITED = 4


class Event(IntEnum):
    """Why native code returned to Python. From `OUTSIDE_ARRAYS` on, it is a fault."""

    FINISHED = 0
    REQUEST = 1
    TICK = 2
    STALL = 3
    CLUSTER_EXITED = 4
    OUTSIDE_ARRAYS = 5
    OUTSIDE_SHARED = 6
    MISALIGNED = 7
    BAD_BARRIER = 8
    BAD_MBARRIER = 9
    NOT_A_MEMBER = 10
    ENDLESS_SPIN = 11
    RACE = 12
    STACK_OVERFLOW = 13
    OUTSIDE_OWN_ARRAY = 14


class Barrier(Structure):
    _fields_ = [
        ("arrived", c_int32),  # Like the hardware, it counts whole warps.
        ("expected", c_int32),  # Zero stands for every thread that has not exited.
        ("generation", c_int32),
        ("opened", c_int64),  # When the barrier last released its threads, by the logical clock.
    ]


class Touch(Structure):
    _fields_ = [("time", c_int64), ("thread", c_int32), ("site", c_int32)]


class History(Structure):
    """The last accesses to one byte of shared memory."""

    _fields_ = [("read", Touch), ("write", Touch)]


class Block(Structure):
    _fields_ = [
        ("shared", c_void_p),  # Where shared address 0 would be.
        ("histories", c_void_p),
        ("write_epochs", c_void_p),  # For each chunk, the epoch in which a thread last wrote it.
        ("epoch", c_int32),  # Each `fence.proxy.async` starts a new one.
        ("ctaid", c_int32 * 3),
        ("cluster_ctarank", c_int32),
        ("live_threads", c_int32),  # Counted in whole warps, as barriers count arrivals.
        ("tally", c_int32),  # Where `syncthreads_count` adds up.
        ("barriers", Barrier * NAMED_BARRIERS),
    ]


class Copy(Structure):
    """A `cp.async` in flight."""

    _fields_ = [
        ("source", c_void_p),  # Null for zeros.
        ("target", c_void_p),
        ("size", c_int32),
        ("group", c_int32),
    ]


class Thread(Structure):
    _fields_ = [
        ("context", c_void_p),  # Its stack pointer, while it is suspended.
        ("block", c_void_p),
        ("stack_limit", c_void_p),  # A recursion may not take its stack pointer below this.
        ("status", c_int32),
        ("site", c_int32),  # Where it last waited or made a request.
        ("tid", c_int32 * 3),
        ("laneid", c_int32),
        ("number", c_int32),  # Its place in the block, counted along all three axes.
        ("synchronized", c_int64),  # When it last synchronized with other warps.
        ("met", c_int64),  # When it last synchronized with lanes of its own warp.
        # Lanes meet when all `members` have come with the same `operation` and `key`.
        ("operation", c_void_p),
        ("members", c_int32),
        ("key", c_int32),
        ("watched", c_void_p),
        ("seen", c_int32),
        # How many polls in a row have found the same value at the same address.
        ("polls", c_int32),
        ("polled", c_void_p),
        ("polled_value", c_int64),
        ("copies", c_void_p),
        ("copies_issued", c_int32),
        ("copies_landed", c_int32),
        ("copy_groups", c_int32),
        ("registers", c_uint64 * REGISTER_SLOTS),  # Operands and results, one in each slot.
    ]


class Range(Structure):
    """The bytes of one array, or of other global memory that a launch may touch."""

    _fields_ = [
        ("start", c_int64),
        ("stop", c_int64),
        ("read_only", c_int32),
        ("padded", c_int32),  # Whether a GPU would have padding after it.
    ]


class Machine(Structure):
    """One launch. There is a single machine, and launches take turns on it."""

    _fields_ = [
        ("kernel", c_void_p),
        ("parameters", c_void_p),
        ("nctaid", c_int32 * 3),
        ("ntid", c_int32 * 3),
        ("cluster", c_int32),  # How many blocks run at once. In a cooperative launch, all do.
        ("grid_barrier", Barrier),  # It counts blocks.
        ("shared_bytes", c_int32),
        ("ranges", c_void_p),
        ("range_count", c_int32),
        ("last_range", c_int32),
        ("decoders", c_void_p * len(MMA_FORMATS)),
        # The cluster that is running. Each of its blocks is padded to whole warps.
        ("blocks", c_void_p),
        ("threads", c_void_p),
        ("padded_threads", c_int32),
        ("stacks", c_void_p),
        ("stack_bytes", c_int64),
        ("frame_bytes", c_int64),  # Where a kernel reports the size of its stack frame.
        ("current", c_void_p),
        # Suspended contexts: the caller of `resume`, the fiber that it resumes, and the scheduler.
        ("python", c_void_p),
        ("paused", c_void_p),
        ("scheduler", c_void_p),
        ("event", c_int32),
        ("report_exit", c_int32),  # Whether Python wants to hear when this cluster has exited.
        ("rounds", c_int32),
        ("iterations", c_int32),
        ("finds_races", c_int32),
        ("clock", c_int64),
        ("fault_value", c_int64),
        ("fault_detail", c_int32),
        ("fault_writes", c_int32),  # Whether the access that was outside the arrays writes.
        ("redirected", c_void_p),  # Where an access goes, if Python resumes after its fault.
    ]
