import math

import pytest

from tilekit.ir.core import Value
from tilekit.ir.folding import fold
from tilekit.ir.ops.arithmetic import Binary, Bitcast, Cast, Compare, Constant, Select, Unary
from tilekit.ir.ops.tiles import Broadcast, Permute, Reshape
from tilekit.ir.types import TileType, bool_, float16, float32, int8, int32, int64, uint8, uint32


def unknown(dtype, shape=()):
    return Value(TileType(dtype, shape))


def known(number, dtype, shape=()):
    return Constant(number, TileType(dtype, shape)).result


def is_kept(op):
    return fold(op) is op


@pytest.mark.parametrize(
    ("function", "dtype", "x", "y", "expected"),
    [
        ("floordiv", int32, -7, 2, -4),
        ("ceildiv", int32, -7, 2, -3),
        ("mod", int32, -7, 2, 1),
        ("floordiv", int32, 7, 0, 0),
        ("mod", int32, 7, 0, 0),
        ("floordiv", int8, -128, -1, -128),
        ("shl", int8, 1, 8, 0),
        ("shr", int8, -5, -1, -1),
        ("shr", uint8, 255, 8, 0),
        ("pow", int8, 3, 5, -13),
        ("pow", int8, -1, -3, -1),
        ("pow", int8, 2, -1, 0),
        ("add", bool_, True, True, True),
        ("div", float32, 1.0, -0.0, -math.inf),
        ("mod", float32, 4.0, -2.0, -0.0),
        ("floordiv", float32, -7.0, 2.0, -4.0),
        ("add", float16, 2048.0, 1.0, 2048.0),
        ("min", float32, 0.0, -0.0, -0.0),
        ("max", float32, math.nan, 1.0, 1.0),
        ("max_nan", float32, 1.0, math.nan, math.nan),
    ],
    ids=str,
)
def test_binary_of_constants(function, dtype, x, y, expected):
    assert repr(fold(Binary(function, known(x, dtype), known(y, dtype))).value) == repr(expected)


@pytest.mark.parametrize(
    ("function", "dtype", "identity"),
    [
        ("add", int32, 0),
        ("mul", int32, 1),
        ("and", uint8, 255),
        ("and", bool_, True),
        ("or", bool_, False),
        ("mul", float32, 1.0),
        ("add", float32, -0.0),
    ],
    ids=str,
)
def test_identity_on_either_side(function, dtype, identity):
    x, y = unknown(dtype), known(identity, dtype)
    assert fold(Binary(function, x, y)) is x
    assert fold(Binary(function, y, x)) is x


def test_what_only_looks_like_an_identity_is_kept():
    x = unknown(float32)
    assert is_kept(Binary("add", x, known(0.0, float32)))
    assert is_kept(Binary("mul", x, known(0.0, float32)))
    assert is_kept(Binary("mul", x, known(1.0, float32), flush=True))
    assert is_kept(Binary("sub", known(0, int32), unknown(int32)))
    assert is_kept(Compare("eq", x, x))
    assert is_kept(Cast(Cast(x, float16).result, float32))


def test_results_that_depend_on_the_target_are_left_for_run_time():
    assert is_kept(Unary("sin", known(1.0, float32)))
    assert is_kept(Binary("div", known(1.0, float32), known(3.0, float32), "approx"))


def test_select_on_a_constant():
    x, y = unknown(int32), unknown(int32)
    assert fold(Select(known(True, bool_), x, y)) is x
    assert fold(Select(known(False, bool_), x, y)) is y


def test_widening_and_narrowing_back():
    x = unknown(int32)
    assert fold(Cast(Cast(x, int64).result, int32)) is x


def test_bitcast_keeps_the_payload_of_a_nan():
    assert fold(Bitcast(known(0x3F800000, uint32), float32)).value == 1.0
    assert is_kept(Bitcast(known(0x7FC00123, uint32), float32))


def test_shapes_of_a_constant():
    x = known(3, int32, (2, 1))
    for op in (Reshape(x, (2,)), Permute(x, (1, 0)), Broadcast(x, (2, 8))):
        assert fold(op).attributes == {"value": 3, "type": op.result.type}


def test_chains_of_shape_ops():
    x = unknown(int32, (2, 4, 8))
    assert fold(Reshape(Reshape(x, (64,)).result, x.shape)) is x
    assert fold(Permute(Permute(x, (1, 2, 0)).result, (2, 0, 1))) is x
    assert fold(Permute(Permute(x, (1, 2, 0)).result, (0, 2, 1))).axes == (1, 0, 2)

    scalar = unknown(int32)
    repeated = fold(Reshape(Broadcast(scalar, (8,)).result, (2, 4)))
    assert isinstance(repeated, Broadcast) and repeated.x is scalar and repeated.shape == (2, 4)
