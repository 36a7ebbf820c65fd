import collections
import dataclasses
import enum
from typing import Annotated

import ml_dtypes
import numpy as np
import pytest

import tilekit as tk
from support.launching import scale, vector


def signature_of(function, *args):
    return tk.kernel(function).read_arguments(args).signature


def takes_constant(value: tk.Constant):
    pass


def takes_anything(value):
    pass


class Mode(enum.IntEnum):
    ADD = 1
    SUBTRACT = 2


@dataclasses.dataclass(frozen=True)
class Job:
    source: object
    window: tuple
    mode: Mode


def test_constants_that_are_equal_in_python_stay_apart():
    values = [1, 1.0, True, Mode.ADD, "1", 0.0, -0.0, 0, False, None, (1,), (1.0,), -1, -2]
    assert len({signature_of(takes_constant, value) for value in values}) == len(values)


@pytest.mark.parametrize(
    "spellings",
    [
        [tk.float32, np.float32, np.dtype("f4")],
        [tk.bfloat16, ml_dtypes.bfloat16],
        [float("nan"), float("nan"), np.float32("nan")],
        [128, np.int64(128), np.uint8(128)],
    ],
    ids=["float32", "bfloat16", "nan", "integer"],
)
def test_spellings_of_one_constant_share_a_signature(spellings):
    assert len({signature_of(takes_constant, value) for value in spellings}) == 1


def test_a_dtype_needs_no_annotation():
    torch = pytest.importorskip("torch")

    @tk.kernel
    def rounded(x, dtype):
        tk.store(x, (0,), tk.load(x, (0,), (4,)).astype(dtype).astype(tk.float32))

    x = np.full(4, 1 + 2**-12, np.float32)
    for dtype in (tk.float16, np.float16, torch.float16):
        rounded[1](x, dtype)
    assert x.tolist() == [1] * 4
    assert len(rounded.signatures) == 1


@pytest.mark.parametrize(
    "value, dtype",
    [
        (True, np.bool_),
        (-(2**31), np.int32),
        (0.1, np.float32),
        (1e300, np.float32),
        (np.int64(7), np.int32),
        (np.int64(2**40), np.int64),
        (np.float64(0.1), np.float32),
        (np.int8(-3), np.int8),
        (np.uint64(2**64 - 1), np.uint64),
        (np.float16(-0.3), np.float16),
        (ml_dtypes.bfloat16(0.3), ml_dtypes.bfloat16),
    ],
    ids=repr,
)
def test_a_number_arrives_in_its_dtype(value, dtype):
    @tk.kernel
    def put(out, value):
        tk.static_assert(value.dtype == out.dtype)
        tk.store(out, (0,), value)

    out = np.zeros(1, dtype)
    put[1](out, value)
    with np.errstate(over="ignore"):
        assert out[0] == dtype(value)


def test_a_large_integer_needs_its_annotation():
    @tk.kernel
    def put(out, small, large: tk.ScalarInt64):
        tk.store(out, (0,), large + small)

    out = np.zeros(1, np.int64)
    put[1](out, -1, -(2**62))
    assert out[0] == -(2**62) - 1
    with pytest.raises(OverflowError, match="(?s)'small'.*ScalarInt64"):
        put[1](out, 2**31, 0)
    with pytest.raises(OverflowError, match="'large'"):
        put[1](out, 0, 2**63)
    with pytest.raises(TypeError, match="expected an integer"):
        put[1](out, 0, 1.0)


def test_a_large_stride_needs_its_annotation():
    def second_stride(x: tk.IndexedWithInt64, out):
        tk.store(out, (0,), x.strides[0])

    x = np.lib.stride_tricks.as_strided(vector(4), (1, 4), (2**34, 4))
    out = np.zeros(1, np.int64)
    tk.kernel(second_stride)[1](x, out)
    assert out[0] == 2**32
    with pytest.raises(OverflowError, match="IndexedWithInt64"):
        signature_of(takes_anything, x)


def test_tuples_dataclasses_enums_and_functions():
    @tk.kernel
    def run(job, results: tuple[tk.Array, tk.Constant[int]], finish):
        out, size = results
        tile = tk.load(job.source, (job.window[0],), (size,))
        tile = tile + job.window[1] if job.mode == Mode.ADD else tile - job.window[1]
        tk.store(out, (0,), finish(tile))

    out = np.zeros(4, np.float32)
    run[1](Job(vector(), (1, 0.5), Mode.ADD), (out, 4), lambda tile: tile * 2)
    assert out.tolist() == [9, 11, 13, 15]
    run[1](Job(vector(), (2, 9.0), Mode.SUBTRACT), (out, 4), tk.abs)
    assert out.tolist() == [1, 0, 1, 2]


def test_a_list_of_arrays_that_differ_in_layout():
    @tk.kernel
    def accumulate(arrays):
        total = tk.zeros((8,), tk.float32)
        for index in range(len(arrays)):
            total += tk.load(arrays[index], (0,), (8,), padding_mode=tk.PaddingMode.ZERO)
            tk.store(arrays[index], (0,), total)

    arrays = [vector(8), vector(17)[1::2], vector(1), vector(0), vector(8)[::-1]]
    totals = np.cumsum([np.pad(array, (0, 8 - array.size)) for array in arrays], axis=0)
    accumulate[1](arrays)
    for array, total in zip(arrays, totals):
        assert array.tolist() == total[: array.size].tolist()


def test_static_extents_and_strides_are_constants():
    static = tk.ArrayAnnotation(static_shape_dims=(-1,), static_stride_dims=(0,))

    @tk.kernel
    def first_row(x: Annotated[tk.Array, static], out):
        tk.static_assert(x.strides[0] == 2 * x.shape[1])
        tk.store(out, (0, 0), tk.load(x, (0, 0), (1, x.shape[1])))

    for width in (4, 8):
        x, out = vector(4 * width).reshape(2, -1)[:, :width], np.zeros((1, width), np.float32)
        first_row[1](x, out)
        assert out.tolist() == x[:1].tolist()
    with pytest.raises(ValueError, match="static_shape_dims"):
        first_row[1](np.zeros(()), out)


def test_postponed_annotations():
    def function(x: "Undefined", size: "tk.Constant[int]"):  # noqa: F821
        pass

    def misspelt(size: "tk.Constnat[Int64]"):  # noqa: F821
        pass

    assert repr(signature_of(function, 1.0, 8)) == "(float, 8)"
    with pytest.raises(TypeError, match="cannot be evaluated"):
        signature_of(misspelt, 8)


def test_the_facts_in_a_signature():
    def described(array):
        (type,) = signature_of(takes_anything, array)
        return repr(type).removesuffix(", index=int32, group=0)")

    matrix = np.zeros((32, 40), np.float16)
    assert described(matrix) == "float16[16n, 8n](strides=[8n, 1], align=16"
    assert described(matrix[:1, 1::3]) == "float16[1, n](strides=[8n, n], align=2"
    assert described(matrix[::-1, :0]) == "float16[16n, 16m](strides=[8k, 1], align=16"


def test_only_arrays_that_overlap_share_an_alias_group():
    def three(a, b, c):
        pass

    def groups(*arrays):
        return [type.alias_group for type in signature_of(three, *arrays)]

    x = vector()
    assert groups(x[:16], x[16:32], x[32:]) == [0, 1, 2]
    assert groups(x[:17], x[32:], x[16:32]) == [0, 1, 0]
    assert groups(x[:16], x[32:], x[32:14:-1]) == [0, 0, 0]
    assert groups(x, x[8:8], x[9:10]) == [0, 1, 0]


@dataclasses.dataclass
class Mutable:
    value: int


def nested(depth):
    return (nested(depth - 1),) if depth else 1


@pytest.mark.parametrize(
    "value, message",
    [
        ({}, "'value': a kernel cannot take dict"),
        (np.zeros(2, [("names", object)]), "arrays of dtype"),
        (np.zeros(2, np.clongdouble), "arrays of dtype complex"),
        (np.zeros(2, object), "arrays of dtype object"),
        ([], "empty list"),
        ([1, 2], "item 0 is int"),
        ([vector(), vector(dtype=np.int32)], "mixes arrays of float32 and int32"),
        ([vector(), vector()[None]], "ranks 1 and 2"),
        ((1, Job({}, (), Mode.ADD)), "'value.1.source'"),
        (Mutable(1), "not frozen"),
        (collections.namedtuple("Point", "x")(1), "Point is not a plain tuple"),
        (nested(40), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_argument(value, message):
    with pytest.raises(tk.TileTypeError, match=message) as caught:
        tk.kernel(takes_anything)[1](value)
    assert isinstance(caught.value, TypeError)


def test_an_argument_that_contradicts_its_annotation():
    def pair(value: tuple[int, int]):
        pass

    def both(value: tk.Constant[tk.ScalarInt64]):
        pass

    for function, args, message in [
        (scale, (vector(), vector(), 1.0, vector()), "'TILE': expected a constant, not ndarray"),
        (pair, (1,), "expected a tuple, not int"),
        (pair, ((1, 2, 3),), "tuple of 2 items, not of 3"),
        (both, (1,), "both a constant and a number"),
    ]:
        with pytest.raises(TypeError, match=message):
            tk.kernel(function)[1](*args)
