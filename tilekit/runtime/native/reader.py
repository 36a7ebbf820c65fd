"""Reads a launch's shape and arguments into a key and values.

The values are the numbers that a replay may change, a word each: the grid's extents, the run-time
numbers, and for each array its address, each axis's extent and stride, and its byte range. The key
holds all else that can bear on a launch: every object's type, then

    a number     itself if its argument is `exact`, and otherwise the facts that it is typed by
    an array     its dtype, device and misalignment, and its extents and strides as for numbers
    a pointer    the same without extents and strides, and its byte range is its allocation's
    a tuple      its length and its items
    a list       the same, and its arrays' values, which its table on the device holds
    other types  what `readers[type]` makes of the object, or else the object's identity
"""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tilekit.codegen.llvm import FALSE, NULL, TRUE, Module, Reg, i64, integer
from tilekit.ir.ops.memory import SMALL_ALLOCATION
from tilekit.ir.ops.thread_memory import SMALL_ARRAY
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.runtime.arguments.dlpack import Tensor
from tilekit.runtime.native.cpython import WORD, NativeFunction, begin_builtin
from tilekit.signature.facts import ROUND_NUMBER

_CAPACITY = 4096  # Words in the key, and in the values.
_ARGUMENT_TYPES = ["ptr", "i8", "ptr", "ptr", "ptr"]
# The bits of the least float64 that rounds to infinity as a float32, and those of infinity.
_FLOAT32_OVERFLOW, _INFINITY = 0x47EFFFFFF0000000, 0x7FF0000000000000


class Detail(enum.IntEnum):
    """What the key holds of the numbers in an argument. `exact` has a byte of these for each."""

    TYPE = 0  # The facts that they are typed by.
    EXACT = 1
    SIGN = 2  # Those facts, and whether an integer is 1, and whether it is positive.


class Reading(enum.IntEnum):
    """How to read a class. `readers` pairs each with the data that its comment describes."""

    TORCH = 0  # The address of a C function that fills a `DLTensor`, and `_direct_access()`.
    SUMMARY = 1  # A function from an array to its address, itemsize, shape, strides and facts.
    CONVERSION = 2  # A function from the object to another, which is read in its place.
    CUPY = 3  # `CUPY_ATTRIBUTES`.
    TORCH_POINTER = 4  # As for TORCH.
    POINTER = 5  # `summarize_pointer`.


# A summary would take twice as long as reading these one by one.
CUPY_ATTRIBUTES = ("data", "ptr", "device_id", "dtype", "itemsize", "shape", "strides")


_EXACT = integer("i8", Detail.EXACT.value)

Readers = dict[type, tuple[Reading, Any]]


def define_read(module: Module) -> None:
    """Define `read_launch(shape, exact, readers, *args)`, which gives the key and the values.

    Both are bytes, and both are empty if the arguments cannot be read.
    """
    _ObjectReader(module).define()
    code, (shape, exact, readers) = begin_builtin(module, "read_launch", 3)
    args = code.word_address(code.parameters[1], 3)
    was_read, *buffers = read_arguments(code, shape, args, exact, readers)
    code.return_if(code.has_error(), NULL)
    result = code.call("ptr", "PyTuple_New", i64(len(buffers)))
    code.return_if(code.is_null(result), NULL)
    for index, buffer in enumerate(buffers):
        code.store(code.select(was_read, code.load("i64", buffer), i64(0)), buffer)
        contents = to_bytes(code, buffer)
        code.return_if(code.is_null(contents), NULL)
        code.call("i32", "PyTuple_SetItem", result, i64(index), contents)
    code.finish(result)


def read_arguments(
    code: NativeFunction, shape: Reg, args: Reg, exact: Reg, readers: Reg
) -> tuple[Reg, Reg, Reg]:
    """Read as many objects from the array `args` as `exact` has bytes.

    Gives whether that was possible, and the buffers of the key and the values. A buffer's first
    word is the number of words that follow.
    """
    key, values = buffers = [code.alloca(f"[{1 + _CAPACITY} x i64]", WORD) for _ in range(2)]
    for buffer in buffers:
        code.store(i64(0), buffer)

    # Changing an environment variable moves its text, so the address stands for the value.
    code.module.define("target", '@target = private constant [15 x i8] c"TILEKIT_TARGET\\00"')
    _push(code, key, code.call("ptr", "getenv", Reg("ptr", "@target")))

    readable = code.variable(TRUE)

    def read(object: Reg, detail: Reg) -> None:
        was_read = code.call("i1", "read_object", object, detail, readers, key, values)
        readable.set(code.and_(readable.get(), was_read))

    _push(code, key, code.size(shape))
    with code.count(i64(0), code.size(shape)) as position:
        is_exact = code.icmp("ne", position, 0)  # The grid comes first.
        read(code.item(shape, position), code.resize(is_exact, "i8"))
    with code.count(i64(0), code.size(exact)) as position:
        detail = code.load("i8", code.advance(code.data(exact), position))
        read(code.word(args, position, "ptr"), detail)
    # The key has a word or more for each value, so it is the first to fill up.
    has_room = code.icmp("ult", code.load("i64", key), _CAPACITY)
    return code.and_(readable.get(), has_room), key, values


def to_bytes(code: NativeFunction, buffer: Reg) -> Reg:
    size = code.mul(code.load("i64", buffer), WORD)
    return code.call("ptr", "PyBytes_FromStringAndSize", code.word_address(buffer, 1), size)


def _push(code: NativeFunction, buffer: Reg, word: Reg) -> None:
    """Append a word. In a full buffer, it replaces the last."""
    length = code.load("i64", buffer)
    length = code.add(length, code.resize(code.icmp("ult", length, _CAPACITY), "i64"))
    code.store(length, buffer)
    code.store(code.bitcast(word, "i64"), code.word_address(buffer, length))


class _ObjectReader(NativeFunction):
    """`read_object`, which appends to the key and the values, and says whether it could."""

    def __init__(self, module: Module):
        super().__init__(module, "read_object", "i1", _ARGUMENT_TYPES)
        self.object, self.detail, self.readers, self.key, self.values = self.parameters
        self.exact = self.icmp("eq", self.detail, Detail.EXACT.value)

    def define(self) -> None:
        type = self.type_of(self.object)
        self.add_key(type)
        builtins = {
            "PyLong_Type": self.integer,
            "PyFloat_Type": self.real,
            "PyTuple_Type": self.sequence,
            "PyList_Type": self.arrays,
        }
        for builtin, read in builtins.items():
            with self.when(self.icmp("eq", type, self.imported(builtin))):
                self.leave(f"ret {read()}")
        entry = self.call("ptr", "PyDict_GetItem", self.readers, type)
        with self.when(self.icmp("ne", entry, NULL)):
            self.return_if(self.has_error(), FALSE)
            reading = self.call("i64", "PyLong_AsLongLong", self.item(entry, 0))
            for kind in Reading:
                read_with = getattr(self, kind.name.lower())
                with self.when(self.icmp("eq", reading, kind.value)):
                    self.leave(f"ret {read_with(self.item(entry, 1))}")
        self.add_key(self.object)
        self.finish(TRUE)

    def integer(self) -> Reg:
        overflow = self.alloca("i32")
        number = self.call("i64", "PyLong_AsLongLongAndOverflow", self.object, overflow)
        is_round = self.icmp("eq", self.and_(number, ROUND_NUMBER - 1), 0)
        is_narrow = self.icmp("ult", self.add(number, 2**31), 2**32)
        facts = self.add(self.select(is_round, i64(2), i64(0)), self.resize(is_narrow, "i64"))
        notes_sign = self.icmp("eq", self.detail, Detail.SIGN.value)
        for bit, predicate in ((4, "eq"), (8, "sge")):
            holds = self.and_(notes_sign, self.icmp(predicate, number, 1))
            facts = self.add(facts, self.select(holds, i64(bit), i64(0)))
        self.add_number(number, facts)
        return self.icmp("eq", self.load("i32", overflow), 0)

    def real(self) -> Reg:
        number = self.call("double", "PyFloat_AsDouble", self.object)
        bits = self.bitcast(number, "i64")
        excess = self.add(self.and_(bits, 2**63 - 1), -_FLOAT32_OVERFLOW)
        overflows = self.icmp("ult", excess, _INFINITY - _FLOAT32_OVERFLOW)
        self.add_number(bits, self.resize(overflows, "i64"))  # Too large for a float32.
        return TRUE

    def sequence(self) -> Reg:
        return self.read_items(self.object, 0, self.detail)

    def arrays(self) -> Reg:
        items = self.call("ptr", "PyList_AsTuple", self.object)
        self.fail_if(self.is_null(items))
        first = self.load("i64", self.values)
        was_read = self.read_items(items, 0, self.detail)
        self.release(items)
        with self.count(first, self.load("i64", self.values)) as index:
            self.add_key(self.word(self.values, self.add(index, 1)))
        return was_read

    def torch(self, functions: Reg, as_pointer: bool = False) -> Reg:
        tensor = self.alloca(f"[{ctypes.sizeof(Tensor)} x i8]", WORD)
        address = self.call("ptr", "PyLong_AsVoidPtr", self.item(functions, 0))
        self.fail_if(self.icmp("ne", self.call_pointer("i32", address, self.object, tensor), 0))

        def field(type: str, name: str) -> Reg:
            return self.load(type, self.advance(tensor, getattr(Tensor, name).offset))

        def axis_at(axis: Reg) -> tuple[Reg, Reg]:
            self.return_if(self.is_null(field("ptr", "strides")), FALSE)
            return self.word(field("ptr", "shape"), axis), self.word(field("ptr", "strides"), axis)

        self.add_key(field("i64", "device_type"))  # With the device's number, which follows it.
        self.add_key(field("i32", "code"))  # With the rest of the dtype.
        start = self.add(field("i64", "data"), field("i64", "byte_offset"))
        itemsize = self.binary("lshr", self.resize(field("i8", "bits"), "i64"), 3)
        handle = self.advance(self.object, self.bits_of(self.item(functions, 1)))
        low, high = self.storage(functions, handle, start, itemsize)
        if as_pointer:
            self.add_pointer(start, low, high)
        else:
            self.add_array(start, itemsize, self.resize(field("i32", "ndim"), "i64"), axis_at)
            # torch may have shrunk or freed the storage.
            end = self.word(self.values, self.load("i64", self.values))  # The last value so far.
            fits = self.and_(self.icmp("ne", low, 0), self.icmp("ule", end, high))
            self.add_key(self.resize(fits, "i64"))
        # The dispatch keys say what DLPack cannot, such as that a view is lazily negated.
        keys = self.advance(self.load("ptr", handle), self.bits_of(self.item(functions, 2)))
        self.add_key(self.load("i64", keys))
        return TRUE

    def torch_pointer(self, functions: Reg) -> Reg:
        return self.torch(functions, as_pointer=True)

    def storage(self, functions: Reg, handle: Reg, start: Reg, itemsize: Reg) -> tuple[Reg, Reg]:
        """The first address of a tensor's storage, and the address after it."""

        def ask(position: int) -> Reg:
            address = self.call("ptr", "PyLong_AsVoidPtr", self.item(functions, position))
            answer = self.variable(i64(0))
            status = self.call_pointer("i32", address, handle, answer.slot)
            self.return_if(self.icmp("ne", status, 0), FALSE)
            return answer.get()

        size, offset = ask(3), ask(4)
        base = self.binary("sub", start, self.mul(offset, itemsize))
        return base, self.add(base, size)

    def pointer(self, function: Reg) -> Reg:
        summary = self.apply(function)
        self.add_pointer(*(self.bits_of(self.item(summary, index)) for index in range(3)))
        was_read = self.read_items(summary, 3, _EXACT)
        self.release(summary)
        return was_read

    def summary(self, function: Reg) -> Reg:
        summary = self.apply(function)
        address, itemsize, shape, strides = (self.item(summary, index) for index in range(4))

        def axis_at(axis: Reg) -> tuple[Reg, Reg]:
            return self.bits_of(self.item(shape, axis)), self.bits_of(self.item(strides, axis))

        self.add_array(self.bits_of(address), self.bits_of(itemsize), self.size(shape), axis_at)
        was_read = self.read_items(summary, 4, _EXACT)
        self.release(summary)
        return was_read

    def conversion(self, function: Reg) -> Reg:
        converted = self.apply(function)
        was_read = self.recurse(converted, self.detail)
        self.release(converted)
        return was_read

    def cupy(self, attribute_names: Reg) -> Reg:
        names = self.unpacked(attribute_names, CUPY_ATTRIBUTES)

        @contextmanager
        def attribute(owner: Reg, name: str) -> Iterator[Reg]:
            value = self.call("ptr", "PyObject_GetAttr", owner, names[name])
            self.fail_if(self.is_null(value))
            yield value
            self.release(value)

        def number(owner: Reg, name: str) -> Reg:
            with attribute(owner, name) as value:
                return self.bits_of(value)

        with attribute(self.object, "data") as memory:
            address = number(memory, "ptr")
            self.add_key(number(memory, "device_id"))
        with attribute(self.object, "dtype") as dtype:
            self.add_key(dtype)
            itemsize = number(dtype, "itemsize")
        self.return_if(self.icmp("slt", itemsize, 1), FALSE)
        with attribute(self.object, "shape") as shape, attribute(self.object, "strides") as strides:
            remainders = self.variable(i64(0))

            def axis_at(axis: Reg) -> tuple[Reg, Reg]:
                step = self.bits_of(self.item(strides, axis))
                remainder = self.binary("srem", step, itemsize)
                remainders.set(self.binary("or", remainders.get(), remainder))
                return self.bits_of(self.item(shape, axis)), self.binary("sdiv", step, itemsize)

            self.add_array(address, itemsize, self.size(shape), axis_at)
        return self.icmp("eq", remainders.get(), 0)

    def bits_of(self, integer: Reg) -> Reg:
        return self.call("i64", "PyLong_AsUnsignedLongLongMask", integer)

    def apply(self, function: Reg) -> Reg:
        result = self.call("ptr", "PyObject_CallOneArg", function, self.object)
        self.fail_if(self.is_null(result))
        return result

    def read_items(self, items: Reg, first: int, detail: Reg) -> Reg:
        length = self.size(items)
        self.add_key(length)
        readable = self.variable(TRUE)
        with self.count(i64(first), length) as index:
            readable.set(self.and_(readable.get(), self.recurse(self.item(items, index), detail)))
        return readable.get()

    def recurse(self, object: Reg, detail: Reg) -> Reg:
        # A full key also ends the descent into something that is nested without end.
        has_room = self.icmp("ult", self.load("i64", self.key), _CAPACITY)
        was_read = self.variable(FALSE)
        with self.when(has_room):
            buffers = self.key, self.values
            was_read.set(self.call("i1", self.name, object, detail, self.readers, *buffers))
        return was_read.get()

    def fail_if(self, condition: Reg) -> None:
        """Give up, clearing an error, which the general path raises anew, but not an interrupt."""
        with self.when(condition):
            exception = self.load("ptr", self.imported("PyExc_Exception"))
            is_fault = self.call("i32", "PyErr_ExceptionMatches", exception)
            with self.when(self.icmp("ne", is_fault, 0)):
                self.call("void", "PyErr_Clear")
            self.leave(f"ret {FALSE}")

    def add_key(self, word: Reg) -> None:
        _push(self, self.key, self.resize(word, "i64") if word.type == "i32" else word)

    def add_number(self, bits: Reg, facts: Reg) -> None:
        self.add_key(self.select(self.exact, bits, facts))
        with self.when(self.icmp("eq", self.exact, FALSE)):
            _push(self, self.values, bits)

    def add_address(self, address: Reg) -> None:
        misalignment = self.and_(address, VECTOR_BYTES - 1)
        self.add_key(self.select(self.icmp("eq", address, 0), i64(-1), misalignment))
        _push(self, self.values, address)

    def add_pointer(self, address: Reg, low: Reg, high: Reg) -> None:
        """Add an array of which the kernel gets only the address, in the given allocation."""
        self.add_address(address)
        is_empty, span = self.icmp("eq", address, 0), self.binary("sub", high, low)
        self.add_key(self.resize(self.icmp("ugt", span, SMALL_ALLOCATION), "i64"))
        for bound in (low, high):
            self.add_key(self.resize(self.icmp("ult", address, bound), "i64"))
            _push(self, self.values, self.select(is_empty, i64(0), bound))

    def add_array(
        self, address: Reg, itemsize: Reg, rank: Reg, axis_at: Callable[[Reg], tuple[Reg, Reg]]
    ) -> None:
        """`axis_at` gives an axis's extent, and its stride in elements."""
        self.add_address(address)
        self.add_key(rank)
        low, high = self.variable(address), self.variable(self.add(address, itemsize))
        with self.count(i64(0), rank) as axis:
            extent, stride = axis_at(axis)
            self.add_size(extent, itemsize)
            self.add_size(stride, itemsize)
            reach = self.mul(self.mul(self.add(extent, -1), stride), itemsize)
            descends = self.icmp("slt", reach, 0)
            low.set(self.add(low.get(), self.select(descends, reach, i64(0))))
            high.set(self.add(high.get(), self.select(descends, i64(0), reach)))
        span = self.binary("sub", high.get(), low.get())
        self.add_key(self.resize(self.icmp("ugt", span, SMALL_ARRAY), "i64"))
        _push(self, self.values, low.get())
        _push(self, self.values, high.get())

    def add_size(self, size: Reg, itemsize: Reg) -> None:
        """Add an extent or stride. The key holds only the power of two that divides it."""
        is_ordinary = self.and_(self.icmp("sgt", size, 1), self.icmp("slt", size, SMALL_ARRAY))
        # A size whose count of bytes overflows an int32 may be past one of `Program.limits`.
        is_ordinary = self.and_(is_ordinary, self.icmp("slt", self.mul(size, itemsize), 2**31))
        capped = self.binary("or", size, ROUND_NUMBER)
        lowest_bit = self.and_(capped, self.binary("sub", i64(0), capped))
        # Doubled, so that it cannot be mistaken for the sizes 0 and 1, which stand for themselves.
        facts = self.select(is_ordinary, self.mul(lowest_bit, 2), size)
        self.add_key(self.select(self.exact, size, facts))
        _push(self, self.values, size)
