import math

import pytest

from support.ir_text import parse
from tilekit.errors import Location, TileSyntaxError
from tilekit.ir import parser
from tilekit.ir.core import Kernel, Parameter, Region, Value
from tilekit.ir.ops.arithmetic import Constant
from tilekit.ir.ops.control import Yield
from tilekit.ir.ops.foreign import InlinePtx
from tilekit.ir.ops.output import Message, Print, Slot
from tilekit.ir.ops.thread_memory import ConstantArray
from tilekit.ir.printer import format_kernel
from tilekit.ir.types import TileType, float64, int32
from tilekit.options import Options


def test_the_short_form_in_the_docstring_is_printed_in_full():
    assert format_kernel(parse(parser.__doc__.split("\n\n")[1])).splitlines() == [
        "tile kernel total(",
        "  %n: int32 minimum=0",
        ") options=Options(occupancy=2) threads=128:",
        "  %0: int32 = constant value=0",
        "  %1: int32 = constant value=1",
        "  %2: int32 = for %0, %n, %1, [%0]",
        "    body(%3: int32, %4: int32):",
        "      %5: int32 = binary %4, %3 function=add",
        "      yield [%5]",
        "  yield []",
    ]


@pytest.mark.parametrize(
    "text",
    ["", "None", "float32", "nan", "0", "b", "Slot", "größe", "x[0]", "a # b", "'\"\\", "\n):\n{}"],
)
def test_a_users_text_stays_text(text):
    value = Value(TileType(int32))
    message = Message((text, Slot(value.type, text)), Location(text, text, 1))
    ops = [
        InlinePtx((value,), text, None),
        Print((), (value,), message),
        ConstantArray(text.encode()),
        Yield(),
    ]
    kernel = Kernel(text, Options(), "thread", [Parameter(text, value)], Region(ops=ops), {text: 0})
    parsed = parse(format_kernel(kernel))
    assert [parsed.name, parsed.parameters[0].name, *parsed.variables] == [text] * 3
    assert [op.attributes for op in parsed.body.ops] == [op.attributes for op in ops]


@pytest.mark.parametrize("number", [0.0, -0.0, 0.1, 1e300, -5e-324, -math.inf, math.nan, -math.nan])
def test_a_float_keeps_its_value_and_sign(number):
    ops = [Constant(number, TileType(float64)), Yield()]
    read = parse(format_kernel(Kernel("k", Options(), body=Region(ops=ops)))).body.ops[0].value
    assert (repr(read), math.copysign(1, read)) == (repr(number), math.copysign(1, number))


@pytest.mark.parametrize(
    "line, message",
    [
        ("%y = frobnicate %n", "no op called frobnicate"),
        ("%y = binary %n, %m function=add", "%m is not defined"),
        ("%y: int64 = binary %n, %n function=add", "%y has the type int32, not int64"),
        ("%y: int33 = constant value=1", "no dtype called int33"),
        ("%y = binary %n, %x function=add", "needs operands of one type"),
        ("%y = binary %n, %n", "missing .*function"),
        ("%y = iota size=4 colour=red", "colour"),
        ("%y, %z = iota size=4", "has 1 results, not 2"),
        ("block label=1", "expected the region body"),
        ("%y = reshape %n shape=(1", "found the end of the line"),
    ],
)
def test_a_mistake_is_reported_with_its_line(line, message):
    with pytest.raises(TileSyntaxError, match=message) as caught:
        parse(f"tile kernel(%n: int32, %x: float32):\n  # A comment.\n  {line}")
    assert caught.value.location.line == 3
